// Activation functions and their gradients.
#pragma once

#include "kernels/engine/math.h"

namespace mapdev::kernels {

struct Relu {
  template <class V>
  V operator()(V x) const {
    return where(x < 0, 0, x);
  }
};

struct Softplus {
  double beta, threshold;

  // Past the threshold exp() would overflow, and the result is x to within rounding.
  template <class V>
  V operator()(V x) const {
    const V scaled = x * beta;
    return where(scaled > threshold, x, log1p(exp(scaled)) / beta);
  }
};

}  // namespace mapdev::kernels
