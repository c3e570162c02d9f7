#pragma once

#include "abi/dtype.h"

namespace mapdev::kernels {

// out = alpha * a @ b + beta * addend, on matrices or on batches of them.
// Operands: out, a, b, addend. The addend broadcasts, and is absent when beta is zero.
struct Gemm {
  Scalar alpha, beta;
};

}  // namespace mapdev::kernels
