#include "driver/module.h"

#include <map>
#include <mutex>
#include <stdexcept>

#include "abi/module.h"
#include "driver/driver.h"
#include "driver/os.h"
#include "driver/packed_copies.h"
#include "driver/pinned.h"
#include "driver/thread_pool.h"

namespace mapdev::driver {
namespace {

std::string path_for(const std::string& isa) { return os::module_path("libmapdev_kernels_" + isa); }

std::vector<const char*> supported_isas() {
  std::vector<const char*> isas;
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

uint64_t address_of(const std::byte* bytes) {
  return memory().holds(bytes) ? uint64_t(memory().untranslate(bytes)) : uint64_t(bytes);
}

Region find_region(uint64_t address) {
  if (const auto part = memory().mapped_part(DevicePtr{address})) {
    return {uint64_t(part->first), part->second, memory().translate(part->first)};
  }
  const Range pinned = pinned_buffer_of(reinterpret_cast<std::byte*>(address)).value_or(Range());
  return {uint64_t(pinned.begin), uint64_t(pinned.size()), pinned.begin};
}

}  // namespace

const std::vector<const char*>& usable_isas() {
  static const auto& usable = *[] {
    auto* isas = new std::vector(supported_isas());
    std::erase_if(*isas, [](const char* isa) { return !os::file_exists(path_for(isa)); });
    isas->push_back(nullptr);
    return isas;
  }();
  return usable;
}

const char* find_isa(const char* name) {
  for (const char* isa : usable_isas()) {
    if (isa && (!name || std::string_view(name) == isa)) return isa;
  }
  if (name) throw std::invalid_argument(std::string("No kernels for ") + name + " can run here.");
  throw std::runtime_error("mapdevice has no kernels for this processor: build it again here");
}

const Module& Module::built_in() {
  static const Module& module = load(path_for(find_isa(chosen_isa())));
  return module;
}

const Module& Module::load(const std::string& path) {
  static std::mutex mutex;
  static auto& modules = *new std::map<std::string, Module>;  // Never destroyed: see driver.h.
  Module module(path);
  const std::lock_guard lock(mutex);
  return modules.try_emplace(path, std::move(module)).first->second;
}

Module::Module(const std::string& path) : path_(path) {
  const auto open = reinterpret_cast<OpenModule>(os::load_symbol(path, kOpenModuleSymbol));
  kernels_ =
      open({parallel_for, parallel_width, static_cast<int64_t>(os::l2_cache_bytes()), find_region,
            address_of, [](size_t bytes) { return memory().has_host_room(bytes); },
            UsingPackedCopies::find});
}

const Kernel& Module::kernel(std::string_view name) const {
  for (const Kernel& kernel : kernels_) {
    if (kernel.name == name) return kernel;
  }
  throw std::runtime_error(path_ + " has no kernel " + std::string(name));
}

}  // namespace mapdev::driver
