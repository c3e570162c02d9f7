// out = a @ weight', for a weight of 4-bit codes. The activations are never rounded.
#pragma once

#include <cstdint>

namespace mapdev::kernels {

// The codes are in the format of blocks.h, and what they stand for is rounded to the dtype of `a`.
// A block is a multiple of 32 and divides the depth.
// Operands: out, a, codes, scales, table, bias. The bias may be absent.
struct BlockwiseProduct {
  int64_t block;
};

}  // namespace mapdev::kernels
