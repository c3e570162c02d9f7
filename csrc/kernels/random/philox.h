// Philox4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3": cuRAND's
// generator. A launch owns an endless stream of 32-bit words, and any thread can compute any part.
// Words 4n to 4n + 3 are the hash of the counter whose halves are `offset / 4` and n.
#pragma once

#include <algorithm>
#include <cstdint>

#include "abi/random.h"
#include "kernels/engine/parallel.h"
#include "kernels/engine/tile.h"

namespace mapdev::kernels {

// Each of these gives the items [first, first + count) of the stream. `first` is a multiple of 4,
// `count` is at most kTile, and the rest of the tile may be overwritten.

void random_words(PhiloxState state, int64_t first, int64_t count, Tile<uint32_t>& tile);
// Two words each, the first as the low half.
void random_words(PhiloxState state, int64_t first, int64_t count, Tile<uint64_t>& tile);
// Uniform in the open interval (0, 1), so a logarithm is neither zero nor infinite.
void random_units(PhiloxState state, int64_t first, int64_t count, Tile<float>& tile);
void random_units(PhiloxState state, int64_t first, int64_t count, Tile<double>& tile);

// A number in [0, range), where a range of 0 means 2^64. No value's chance is off by 2^-64 or more.
inline uint64_t scale_word(uint64_t word, uint64_t range) {
  return range == 0 ? word : static_cast<uint64_t>(static_cast<__uint128_t>(word) * range >> 64);
}

// Calls `body(first, count)` for each tile of [0, size), on any threads.
template <class Body>
void for_each_random_tile(int64_t size, Body body) {
  parallel_for(size, 4 * kTile, [&](int64_t begin, int64_t end) {
    for (; begin < end; begin += kTile) body(begin, std::min(kTile, end - begin));
  });
}

}  // namespace mapdev::kernels
