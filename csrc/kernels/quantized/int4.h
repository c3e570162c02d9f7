// out = a @ weight', for a weight of 4-bit integers. Neither they nor the activations are rounded.
#pragma once

#include <cstdint>

namespace mapdev::kernels {

// The codes are in CUDA's tiles, and q stands for (q - 8) * scale + zero.
// Operands: out, a, the dense tiles, and dense [depth / group, columns, 2] of scales and zeros.
struct Int4Product {
  int64_t group;
};

}  // namespace mapdev::kernels
