// [9 blocks]
// The driver gives memory in large segments. We cut each into blocks of one size.
#pragma once

#include <algorithm>
#include <bit>
#include <set>
#include <vector>

#include "driver.h"

namespace backend {

// Sizes are rounded up, so that a freed block is likely to suit a later request.
inline size_t block_size_for(size_t bytes) {
  if (bytes < MAPDRV_GRANULE) return std::bit_ceil(std::max<size_t>(bytes, 512));
  return (bytes + MAPDRV_GRANULE - 1) / MAPDRV_GRANULE * MAPDRV_GRANULE;
}

struct Block {
  void* address;
  size_t size;
  bool is_live = false;             // A tensor has it.
  std::set<mapdrv_stream> readers;  // The streams that record_stream has named.
  std::vector<mapdrv_mark> uses;    // Where those stood when the tensor died.

  bool is_free() const { return !is_live && std::ranges::all_of(uses, mapdrv_mark_is_reached); }
};

struct Segment {
  void* address;
  size_t size;
  std::vector<Block> blocks;
};

// Segments are kept on shelves, and a request looks at one shelf only. A stream runs in order, so
// it may reuse its own blocks while their kernels are still queued. No other stream may.
struct Shelf {
  mapdrv_stream stream;
  size_t block_size;
  // [13 pools]
  mapdrv_capture capture;  // A graph keeps the addresses that it was captured with. 0 for none.
  // [end]

  auto operator<=>(const Shelf&) const = default;
};

}  // namespace backend
