// Where a kernel's random numbers come from.
#pragma once

#include <cstdint>

namespace mapdev {

// Philox is a keyed hash of a 128-bit counter. `seed` is the key, `offset / 4` is the counter's low
// half, and a kernel makes the high half from an element's position. So the numbers depend neither
// on the thread that draws them nor on when it does.
struct PhiloxState {
  uint64_t seed;
  uint64_t offset;
};

}  // namespace mapdev
