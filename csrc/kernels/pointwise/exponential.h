// Powers, roots, exponentials and logarithms.
#pragma once

#include <numbers>

#include "kernels/engine/math.h"

namespace mapdev::kernels {

struct Sqrt {
  template <class V>
  V operator()(V x) const {
    return sqrt(x);
  }
};

struct Rsqrt {
  template <class V>
  V operator()(V x) const {
    return 1 / sqrt(x);
  }
};

struct Pow {
  template <std::integral T>
  T operator()(T base, T exponent) const {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    T power = 1;
    for (std::make_unsigned_t<T> bits = exponent; bits != 0; bits >>= 1, base *= base) {
      if (bits & 1) power *= base;
    }
    return power;
  }
  template <class V>
    requires FloatVec<V> || ComplexVec<V>
  V operator()(V base, V exponent) const {
    return pow(base, exponent);
  }
};

struct PowScalar {
  Scalar exponent;

  // These branches go the same way every time, so they cost little.
  template <class V>
  V operator()(V x) const {
    const double real = exponent.imag == 0 ? exponent.real : kNaN<double>;
    if (real == 3) return x * x * x;
    if constexpr (IntegerVec<V>) {
      return map(Pow(), x, V(exponent));
    } else {
      if (real == 0.5) return sqrt(x);
      if (real == -0.5) return 1 / sqrt(x);
      if (real == -1) return 1 / x;
      if (real == -2) return 1 / (x * x);
      return pow(x, V(exponent));
    }
  }
};

struct Exp {
  template <class V>
  V operator()(V x) const {
    return exp(x);
  }
};

struct Exp2 {
  template <class V>
  V operator()(V x) const {
    if constexpr (ComplexVec<V>) {
      return std::exp(x[0] * std::numbers::ln2_v<RealOf<typename V::Element>>);
    } else {
      return exp2(x);
    }
  }
};

struct Expm1 {
  template <class V>
  V operator()(V x) const {
    return expm1(x);
  }
};

struct Log {
  template <class V>
  V operator()(V x) const {
    return log(x);
  }
};

struct Log2 {
  template <class V>
  V operator()(V x) const {
    if constexpr (ComplexVec<V>) {
      // A real divisor, so that an infinite real part leaves the imaginary one alone.
      return std::log(x[0]) / std::numbers::ln2_v<RealOf<typename V::Element>>;
    } else {
      return log2(x);
    }
  }
};

struct Log10 {
  template <class V>
  V operator()(V x) const {
    return log10(x);
  }
};

struct Log1P {
  template <class V>
  V operator()(V x) const {
    return log1p(x);
  }
};

struct Xlogy {
  template <class V>
  V operator()(V x, V y) const {
    return where((x == 0) & !isnan(y), 0, x * log(y));
  }
};

// The larger term is factored out, so that nothing overflows. Equal infinities have no difference.
struct Logaddexp {
  template <FloatVec V>
  V operator()(V a, V b) const {
    return maximum(a, b) + log1p(exp(where(a == b, 0, -abs(a - b))));
  }
  template <Complex T>
  T operator()(T a, T b) const {
    if (a != a || b != b) return {kNaN<RealOf<T>>, kNaN<RealOf<T>>};
    if (a.real() < b.real()) std::swap(a, b);
    if (a.real() != b.real() || std::isfinite(a.real())) return a + std::log1p(std::exp(b - a));
    return a.real() < 0 ? b : std::log(std::exp(a) + std::exp(b));
  }
};

struct Logaddexp2 {
  template <class V>
  V operator()(V a, V b) const {
    return maximum(a, b) + log1p(exp2(where(a == b, 0, -abs(a - b)))) * std::numbers::log2e;
  }
};

// Without an `eps` to keep x away from 0 and 1, PyTorch passes a negative one.
struct Logit {
  double eps;

  template <class V>
  V operator()(V x) const {
    const V low = eps, high = 1 - low;
    if (eps >= 0) x = where(x < low, low, where(x > high, high, x));
    return log(x / (1 - x));
  }
};

struct LogitBackward {
  double eps;

  template <class V>
  V operator()(V grad, V x) const {
    const V low = std::max(eps, 0.0), outside = eps < 0 ? kNaN<double> : 0;
    return where((x < low) | (x > 1 - low), outside, grad / (x * (1 - x)));
  }
};

}  // namespace mapdev::kernels
