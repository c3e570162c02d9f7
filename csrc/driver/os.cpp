// The Linux implementation.
#include "driver/os.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <cfenv>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <stdexcept>
#include <tuple>
#include <vector>

namespace mapdev::driver::os {
namespace {

constexpr int kReservation = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

std::optional<size_t> read_number(const std::string& path) {
  size_t number = 0;
  if (std::ifstream(path) >> number) return number;
  return std::nullopt;
}

std::string (*explain_fault)(const void* address);
struct sigaction earlier_fault_action;

// A later handler, such as Python's faulthandler, passes a fault on by raising the signal again.
// That has no address, but the thread's registers still name its last fault.
const void* fault_address(const siginfo_t& info, [[maybe_unused]] const ucontext_t& context) {
  if (info.si_code != SI_TKILL) return info.si_code > 0 ? info.si_addr : nullptr;
#if defined(__x86_64__)
  return reinterpret_cast<void*>(context.uc_mcontext.gregs[REG_CR2]);
#elif defined(__aarch64__)
  return reinterpret_cast<void*>(context.uc_mcontext.fault_address);
#else
  return nullptr;
#endif
}

void on_fault(int signal, siginfo_t* info, void* context) {
  const std::string text = explain_fault(fault_address(*info, *static_cast<ucontext_t*>(context)));
  if (!text.empty()) std::ignore = write(STDERR_FILENO, text.data(), text.size());

  const struct sigaction& earlier = earlier_fault_action;
  if (earlier.sa_handler == SIG_DFL || earlier.sa_handler == SIG_IGN) {
    // A real fault happens again when we return.
    sigaction(signal, &earlier, nullptr);
    if (info->si_code <= 0) raise(signal);
  } else if (earlier.sa_flags & SA_SIGINFO) {
    earlier.sa_sigaction(signal, info, context);
  } else {
    earlier.sa_handler(signal);
  }
}

}  // namespace

std::byte* reserve(size_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_NONE, kReservation, -1, 0);
  return start == MAP_FAILED ? nullptr : static_cast<std::byte*>(start);
}

void release(std::byte* start, size_t bytes) { munmap(start, bytes); }

bool commit(std::byte* start, size_t bytes, bool has_huge_pages) {
  if (mprotect(start, bytes, PROT_READ | PROT_WRITE) != 0) return false;
  madvise(start, bytes, has_huge_pages ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  // Otherwise each DataLoader worker would make every device page copy-on-write.
  madvise(start, bytes, MADV_DONTFORK);
  return true;
}

void decommit(std::byte* start, size_t bytes) {
  mmap(start, bytes, PROT_NONE, kReservation | MAP_FIXED, -1, 0);
}

void discard(std::byte* start, size_t bytes) {
  const size_t page = sysconf(_SC_PAGESIZE), lead = -reinterpret_cast<uintptr_t>(start) % page;
  if (bytes > lead) madvise(start + lead, (bytes - lead) / page * page, MADV_DONTNEED);
}

size_t untouched_bytes(std::byte* start, size_t bytes) {
  const size_t page = sysconf(_SC_PAGESIZE);
  std::vector<unsigned char> states(bytes / page);
  mincore(start, bytes, states.data());
  return page * std::ranges::count_if(states, [](unsigned char state) { return state % 2 == 0; });
}

size_t physical_memory() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

size_t l2_cache_bytes() {
  const auto kibibytes = read_number("/sys/devices/system/cpu/cpu0/cache/index2/size");
  // A larger one is shared by several cores.
  return std::clamp<size_t>(kibibytes.value_or(512), 256, 2048) * 1024;
}

std::optional<size_t> address_space_left() {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return std::nullopt;
  const size_t used = read_number("/proc/self/statm").value_or(0) * sysconf(_SC_PAGESIZE);
  return limit.rlim_cur - std::min<size_t>(used, limit.rlim_cur);
}

void explain_faults(std::string (*explain)(const void*)) {
  explain_fault = explain;
  sigaction(SIGSEGV, nullptr, &earlier_fault_action);
  // The earlier handler is called with the mask and the stack that it asked for.
  struct sigaction action = earlier_fault_action;
  action.sa_sigaction = on_fault;
  action.sa_flags |= SA_SIGINFO;
  sigaction(SIGSEGV, &action, nullptr);
}

void on_fork_in_child(void (*handler)()) { pthread_atfork(nullptr, nullptr, handler); }

void around_fork(void (*before)(), void (*after)()) { pthread_atfork(before, after, after); }

void become_worker(const std::string& name) {
  pthread_setname_np(pthread_self(), name.substr(0, 15).c_str());

  sigset_t signals;
  sigfillset(&signals);
  for (int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) sigdelset(&signals, fault);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  // A thread inherits flush-to-zero from its creator, and results must not depend on who that was.
  std::fesetenv(FE_DFL_ENV);
}

std::string module_path(const std::string& name) {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&module_path), &self);
  const std::string driver = self.dli_fname;
  return driver.substr(0, driver.rfind('/') + 1) + name + ".so";
}

bool file_exists(const std::string& path) { return access(path.c_str(), R_OK) == 0; }

void* load_symbol(const std::string& path, const char* symbol) {
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* address = handle ? dlsym(handle, symbol) : nullptr;
  if (!address)
    throw std::runtime_error(std::string("mapdev cannot load its kernels: ") + dlerror());
  return address;
}

}  // namespace mapdev::driver::os
