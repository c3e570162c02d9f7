// Functors whose result is one of their arguments: choices, extrema and clamps.
#pragma once

#include "kernels/engine/math.h"

namespace mapdev::kernels {

struct Where {
  template <class V>
  V operator()(V condition, V if_true, V if_false) const {
    return where(condition != 0, if_true, if_false);
  }
};

struct Maximum {
  template <class V>
  V operator()(V a, V b) const {
    return maximum(a, b);
  }
};

struct Minimum {
  template <class V>
  V operator()(V a, V b) const {
    return minimum(a, b);
  }
};

struct Fmax {
  template <class V>
  V operator()(V a, V b) const {
    return where((a > b) | isnan(b), a, b);
  }
};

struct Fmin {
  template <class V>
  V operator()(V a, V b) const {
    return where((a < b) | isnan(b), a, b);
  }
};

struct Clamp {
  template <class V>
  V operator()(V x, V low, V high) const {
    return minimum(maximum(x, low), high);
  }
};

// The bounds of these three are never NaN: PyTorch's front end fills the result instead.

struct ClampMin {
  Scalar low;

  template <class V>
  V operator()(V x) const {
    return where(x < low, low, x);
  }
};

struct ClampMax {
  Scalar high;

  template <class V>
  V operator()(V x) const {
    return where(x > high, high, x);
  }
};

struct ClampScalar {
  Scalar low, high;

  template <class V>
  V operator()(V x) const {
    return ClampMax{high}(ClampMin{low}(x));
  }
};

struct Heaviside {
  template <class V>
  V operator()(V x, V at_zero) const {
    return where(x == 0, at_zero, where(x > 0, 1, 0));
  }
};

struct Copysign {
  template <class V>
  V operator()(V magnitude, V sign) const {
    return copysign(magnitude, sign);
  }
};

struct NanToNum {
  double nan, above, below;

  template <class T>
  Vec<T> operator()(Vec<T> x) const {
    if constexpr (Complex<T>) {
      using Part = Vec<RealOf<T>>;
      return T((*this)(Part(x[0].real()))[0], (*this)(Part(x[0].imag()))[0]);
    } else {
      using Limits = std::numeric_limits<T>;
      return where(isnan(x), nan,
                   where(x > Limits::max(), above, where(x < Limits::lowest(), below, x)));
    }
  }
};

}  // namespace mapdev::kernels
