// Numbers that are stored as short codes, with a scale for each block of them.
#pragma once

#include <cstdint>

namespace mapdev::kernels {

// The format of bitsandbytes. A block's scale is its largest magnitude, and a code is an index into
// a table of float32 values from -1 to 1. A table of 16 puts two codes in a byte, the first in the
// high half. Codes, scales and tables are dense.

// Operands: codes, scales, numbers, table.
struct QuantizeBlocks {
  int64_t block;
};

// Operands: numbers, codes, scales, table.
struct DequantizeBlocks {
  int64_t block;
};

// An optimizer's step, whose states may be in that format, in blocks of kBlock.
// Operands: parameter, gradient, norm, and then the values, the scales and the table of each of up
// to three states. A state in float32 has only the first.
struct BlockwiseStep {
  enum Rule { Momentum, Rmsprop, Adagrad, Lion, Adam, Ademamix };
  static constexpr int64_t kBlock = 256;

  Rule rule;
  double lr, beta1, beta2, beta3, alpha, eps, weight_decay, gradient_scale;
  int64_t step;
  bool skips_zeros;
  // If there is a `norm`, it is the square of the update's, which is cut down to this.
  double largest_norm;
  // Then it changes nothing, and writes each block's part of that square to `norm`.
  bool only_measures = false;
};

}  // namespace mapdev::kernels
