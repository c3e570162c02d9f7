// Batch normalisation in CUDA's four steps, which SyncBatchNorm calls one by one. The input has
// the shape (N, C, ...), and every other operand but the gradients and `out` has C elements.
#pragma once

#include <cstdint>

namespace mapdev::kernels {

// The batch's statistics, which also move the running ones. If the input is absent, the running
// ones are the result.
// Operands: mean, invstd, variance, input, running_mean, running_var. Any may be absent but `mean`.
struct BatchNormStats {
  double momentum, eps;
};

// Operands: out, input, mean, invstd, weight, bias. The last two may be absent.
struct BatchNorm {};

// The sums of dy and of dy * (x - mean), and the gradients that follow from them.
// Operands: sum_dy, sum_dy_xmu, grad_weight, grad_bias, grad_output, input, mean, invstd.
// Any result may be absent.
struct BatchNormReduce {};

// Operands: grad_input, grad_output, input, mean, invstd, weight, sum_dy, sum_dy_xmu, counts.
// The sums are absent if the statistics were constants. `counts` adds up to the number of elements
// behind each sum, and is absent if those are this input's alone.
struct BatchNormBackward {};

}  // namespace mapdev::kernels
