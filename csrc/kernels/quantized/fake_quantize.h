// Quantisation-aware training: values are rounded to an integer grid, but stay floating point.
//
// The number x has the code round(x / scale) + zero_point, clamped to the grid. The scale and the
// zero point broadcast to x, so the same kernels serve a whole tensor and each of its channels.
#pragma once

#include <cstdint>

namespace mapdev::kernels {

struct Grid {
  int64_t min, max;
};

// Operands: out, mask, x, scale, zero_point, enabled. The mask is false where x was clamped. If
// `enabled` is given and below 1, x passes unchanged. A floating zero point is added before
// rounding.
struct FakeQuantize {
  Grid grid;
  bool checks_zero_point = false;
};

// The straight-through gradients of each element, for a scale and a zero point that are learned.
// Operands: grad_x, grad_scale, grad_zero_point (all shaped like x), grad, x, scale, zero_point.
struct FakeQuantizeBackward {
  Grid grid;
  double grad_factor;
};

// Moves each channel's running range toward that of a batch, and fits a grid to it.
// Operands: running_min, running_max, scale, zero_point, the batch's min and max, and two single
// numbers that switch on the moving and the fitting.
struct Observe {
  Grid grid;
  float averaging_constant;
  bool is_symmetric;
};

}  // namespace mapdev::kernels
