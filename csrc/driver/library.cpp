#include "driver/library.h"

#include <stdexcept>

#include "abi/library.h"
#include "driver/os.h"
#include "driver/settings.h"
#include "driver/thread_pool.h"

namespace mapdev::driver {
namespace {

std::string library_name(const std::string& isa) { return "libmapdev_kernels_" + isa; }

std::vector<std::string> supported_isas() {
  std::vector<std::string> isas;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    isas.push_back("avx512");
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) isas.push_back("avx2");
#elif defined(__aarch64__)
  isas.push_back("neon");
#endif
  isas.push_back("generic");
  return isas;
}

}  // namespace

std::vector<std::string> usable_isas() {
  std::vector<std::string> isas = supported_isas();
  std::erase_if(isas, [](const auto& isa) { return !os::library_exists(library_name(isa)); });
  return isas;
}

const std::string& selected_isa() {
  static const std::string& isa = *new std::string([] {
    const std::vector<std::string> usable = usable_isas();
    if (usable.empty()) {
      throw std::runtime_error("mapdevice has no kernels for this processor: build it again here");
    }
    return read_choice("MAPDEV_ISA", usable).value_or(usable.front());
  }());
  return isa;
}

const Kernel& find_kernel(std::string_view name) {
  static const std::span<const Kernel> kernels = [] {
    void* open = os::load_symbol(library_name(selected_isa()), kOpenLibrarySymbol);
    return reinterpret_cast<OpenLibrary>(open)(Services{parallel_for, parallel_width});
  }();
  for (const Kernel& kernel : kernels) {
    if (kernel.name == name) return kernel;
  }
  throw std::logic_error("no entry of ops.yaml names the kernel " + std::string(name));
}

}  // namespace mapdev::driver
