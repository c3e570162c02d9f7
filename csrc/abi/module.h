// What passes between a module of kernels and whoever loads it. Its CUDA counterpart is a CUmodule.
#pragma once

#include <cstdint>
#include <span>

#include "abi/addresses.h"
#include "abi/launch.h"

namespace mapdev {

using ChunkFunction = void (*)(void* context, int64_t chunk);

// The only things that kernels get from the driver.
struct Services {
  // Calls `function` once for each chunk in [0, chunks), on any threads, and waits for them all.
  void (*parallel_for)(int64_t chunks, ChunkFunction function, void* context);
  // How many threads a parallel_for from this thread may use: 1 inside another.
  int (*parallel_width)();
  // Of one core. Like the width, it may steer how work is cut up, but must change no result.
  int64_t l2_cache_bytes;
  // The device memory or pinned memory around an address. Its size is 0 if there is none.
  Region (*find_region)(uint64_t address);
  // The address by which the program knows an operand's bytes.
  uint64_t (*address_of)(const std::byte* bytes);
  // How much more memory the host can give. It reads the system's counters, so it is slow.
  size_t (*host_room)();
};

// The one symbol that a module exports.
using OpenModule = std::span<const Kernel> (*)(const Services&);
inline constexpr const char* kOpenModuleSymbol = "mapdev_open_module";

}  // namespace mapdev
