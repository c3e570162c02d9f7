// The input has the shape (N, C, ...) and is not empty. The statistics have N * groups elements,
// and the parameters C.
#pragma once

#include <cstdint>

namespace mapdev::kernels {

// Operands: out, mean, rstd, input, weight, bias. The last two may be absent.
struct GroupNorm {
  int64_t groups;
  double eps;
};

// Operands: grad_input, grad_weight, grad_bias, grad_output, input, mean, rstd, weight.
// Any result may be absent, and so may the weight.
struct GroupNormBackward {
  int64_t groups;
};

}  // namespace mapdev::kernels
