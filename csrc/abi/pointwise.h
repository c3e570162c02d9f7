// The arguments that all pointwise kernels share.
#pragma once

#include <array>

#include "abi/dtype.h"

namespace mapdev {

// A launch holds one of these for each group of operands: one group for a plain op, many for a
// foreach op. A group is its outputs, then its inputs, which broadcast to the first output.
struct PointwiseArgs {
  static constexpr int kMaxScalars = 4;

  DType dtype;                              // The promoted type of the inputs.
  std::array<Scalar, kMaxScalars> scalars;  // The functor's fields, in order.
};

}  // namespace mapdev
