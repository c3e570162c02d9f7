// The operators of arithmetic.
#pragma once

#include "kernels/engine/math.h"

namespace mapdev::kernels {

struct Add {
  Scalar alpha;

  template <class V>
  V operator()(V a, V b) const {
    return fma(b, V(alpha), a);
  }
};

struct Mul {
  static constexpr bool kWideScalars = true;

  template <class V>
  V operator()(V a, V b) const {
    return a * b;
  }
};

}  // namespace mapdev::kernels
