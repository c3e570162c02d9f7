// The negative log-likelihood of scores of shape (N, C, ...) for targets of shape (N, ...).
#pragma once

#include <cstdint>

namespace mapdev::kernels {

// Numbered as at::Reduction is.
enum class LossReduction : uint8_t { None, Mean, Sum };

// Operands: out, total_weight, scores, target, weight. The weight may be absent.
struct NllLoss {
  LossReduction reduction;
  int64_t ignore_index;
};

// Writes only the element of each target, so `grad_input` must hold zeros.
// Operands: grad_input, grad_output, target, weight, total_weight.
struct NllLossBackward {
  LossReduction reduction;
  int64_t ignore_index;
};

}  // namespace mapdev::kernels
