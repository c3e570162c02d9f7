// The fused optimizer steps, and the two kernels behind GradScaler.
//
// A step's first three operands are single numbers: the learning rate, grad_scale and found_inf.
// The last two may be absent. Then comes a group for each parameter: the parameter, its gradient
// and its state. Gradients are divided by grad_scale in place; if found_inf is 1, nothing changes.
#pragma once

#include <cstdint>

namespace mapdev::kernels {

// State: exp_avg, exp_avg_sq, max_exp_avg_sq (absent without AMSGrad), the step's number.
struct Adam {
  double beta1, beta2, weight_decay, eps;
  bool maximize;
  bool decouples_decay;  // AdamW.
};

// State: the momentum buffer (absent without momentum).
struct Sgd {
  double weight_decay, momentum, dampening;
  bool nesterov, maximize, is_first_step;
};

// State: the sum of squared gradients, the step's number.
struct Adagrad {
  double lr_decay, weight_decay, eps;
  bool maximize;
};

// Operands: found_inf, inv_scale, then the gradients. found_inf is set to 1 or left alone.
struct Unscale {};

// Operands: scale, growth_tracker, found_inf.
struct UpdateScale {
  double growth_factor, backoff_factor;
  int64_t growth_interval;
};

}  // namespace mapdev::kernels
