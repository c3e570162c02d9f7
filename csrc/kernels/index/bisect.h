// Binary search for a tile of values at once.
#pragma once

#include <algorithm>

#include "kernels/engine/tile.h"

namespace mapdev::kernels {

// Bisects for all the values in step, so that no probe waits for the one before. The probes are the
// CPU's, which makes the answers agree even where NaN breaks the sequence's order.
template <class T>
void bisect(const T* sequence, int64_t size, const T* values, int64_t count, bool right,
            int64_t* starts) {
  Tile<int64_t> tile;
  int64_t* lengths = tile;
  std::fill_n(starts, count, 0);
  std::fill_n(lengths, count, size);
  for (int64_t longest = size; longest > 0; longest /= 2) {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t half = lengths[i] >> 1;
      const T probe = sequence[std::min(starts[i] + half, size - 1)];
      const bool before = (probe > values[i]) | (!right & (probe == values[i]));
      const int64_t beyond = -static_cast<int64_t>(!before & (lengths[i] > 0));
      starts[i] += (half + 1) & beyond;
      lengths[i] = (lengths[i] + beyond) >> 1;
    }
  }
}

}  // namespace mapdev::kernels
