// What passes between a module of kernels and whoever loads it. Its CUDA counterpart is a CUmodule.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "abi/addresses.h"
#include "abi/launch.h"

namespace mapdev {

using ChunkFunction = void (*)(void* context, int64_t chunk);

// A kernel's own arrangement of an operand that it only reads, such as a weight in panels.
struct Packing {
  const std::byte *begin, *end;  // Of the operand.
  std::array<int64_t, 11> key;   // All else that the arrangement depends on.
  size_t bytes;

  bool operator==(const Packing&) const = default;
};

using PackFunction = void (*)(void* context, void* copy);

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
  // Whether the host can give so much more. It reads the system's counters, so it is slow.
  bool (*has_host_room)(size_t bytes);
  // The copy that `pack` has filled, now or in an earlier launch. It lasts until this one ends.
  // Null if the driver keeps none: see driver/packed_copies.h.
  const void* (*find_packed)(const Packing& packing, PackFunction pack, void* context);
};

// The one symbol that a module exports.
using OpenModule = std::span<const Kernel> (*)(const Services&);
inline constexpr const char* kOpenModuleSymbol = "mapdev_open_module";

}  // namespace mapdev
