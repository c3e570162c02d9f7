#pragma once

#include <cstdint>

namespace mapdev::kernels {

// Normalises each row of `length` elements. Without a mean, this is RMS normalisation.
// Operands: out, mean, rstd, input, weight, bias. The mean, weight and bias may be absent.
struct LayerNorm {
  int64_t length;
  double eps;
};

// Operands: grad_input, grad_weight, grad_bias, grad_output, input, mean, rstd, weight.
// Any result may be absent, and so may the mean and the weight.
struct LayerNormBackward {
  int64_t length;
};

}  // namespace mapdev::kernels
