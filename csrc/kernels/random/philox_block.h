// The hash of Philox4x32-10, for a register of counters.
#pragma once

#include <cstdint>

#include "kernels/engine/isa.h"

namespace mapdev::kernels {

// Each lane holds one word in its low half. The high half has room for a product, and is ignored.
struct PhiloxBlock {
  isa::Words x0{}, x1{}, x2{}, x3{};

  void round(uint32_t key0, uint32_t key1) {
    const isa::Words left = isa::multiply_low_halves(x0, isa::Words{} + 0xD2511F53);
    const isa::Words right = isa::multiply_low_halves(x2, isa::Words{} + 0xCD9E8D57);
    *this = {(right >> 32) ^ (x1 ^ key0), right, (left >> 32) ^ (x3 ^ key1), left};
  }
};

// The rounds of one hash depend on each other, so two hashes are under way at once.
[[gnu::always_inline]] inline void hash_blocks(uint64_t seed, PhiloxBlock& a, PhiloxBlock& b) {
  uint32_t key0 = seed, key1 = seed >> 32;
#pragma GCC unroll 10
  for (int round = 0; round < 10; ++round, key0 += 0x9E3779B9, key1 += 0xBB67AE85) {
    a.round(key0, key1);
    b.round(key0, key1);
  }
}

}  // namespace mapdev::kernels
