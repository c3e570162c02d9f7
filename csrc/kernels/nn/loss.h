// The losses that are not pointwise.
#pragma once

#include <cstdint>

namespace mapdev::kernels {

// Numbered as at::Reduction is.
enum class LossReduction : uint8_t { None, Mean, Sum };

// The negative log-likelihood of scores of shape (N, C, ...) for targets of shape (N, ...).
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

// How far the score of each target class falls short of leading every other class by `margin`.
struct Hinge {
  LossReduction reduction;
  int64_t samples, classes;
  // A sample then has a row of `classes` targets, which ends at the first -1, and otherwise one.
  bool multilabel;
  bool squared = false;
  double margin = 1;
};

// Operands: scores, target, weight, out, is_target. The weight and is_target may be absent.
struct MarginLoss {
  Hinge hinge;
};

// Operands: scores, target, weight, grad_output, grad_input.
struct MarginLossBackward {
  Hinge hinge;
};

// Connectionist temporal classification, for log_probs of shape (T, N, C). `extents` has a row of
// three for each sample, which the front end has checked: the length of its input, that of its
// target, and where that target starts among the flattened `targets`.
// Operands: log_probs, targets, extents, log_alpha, loss.
// log_alpha is contiguous, of the compute type, and (N, T, 2 * longest target + 1).
struct CtcLoss {
  int64_t blank;
};

// Operands: log_probs, targets, extents, log_alpha, grad_loss, grad_log_probs.
struct CtcLossBackward {
  int64_t blank;
  bool zero_infinity;
};

}  // namespace mapdev::kernels
