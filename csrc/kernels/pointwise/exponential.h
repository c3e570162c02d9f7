// Powers, roots, exponentials and logarithms, and the special functions that are in daily use.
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
    return log2(x);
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

struct Erf {
  template <class V>
  V operator()(V x) const {
    return erf(x);
  }
};

struct Erfc {
  template <class V>
  V operator()(V x) const {
    return erfc(x);
  }
};

struct Erfinv {
  // Winitzki's closed form gives two digits, and each step of Halley's method triples them.
  template <class T>
  Vec<T> operator()(Vec<T> y) const {
    using V = Vec<T>;
    constexpr double kShape = 0.147;
    const V a = abs(y), w = log1p(-a * a);
    const V t = 2 / (std::numbers::pi * kShape) + w * 0.5;
    V x = sqrt(sqrt(t * t - w / kShape) - t);
    for (int step = 0; step < (std::same_as<T, float> ? 2 : 3); ++step) {
      const V excess = where(a < 0.5, erf(x) - a, (1 - a) - erfc(x));
      const V newton = excess * exp(x * x) / (2 * std::numbers::inv_sqrtpi);
      x = x - newton / (1 + x * newton);
    }
    return copysign(where(a == 1, kInfinity<T>, x), y);
  }
};

struct Lgamma {
  template <class V>
  V operator()(V x) const {
    return lgamma(x);
  }
};

// The derivative of lgamma.
struct Digamma {
  template <std::floating_point T>
  T operator()(T argument) const {
    using std::numbers::pi;
    double x = argument, sum = 0;
    if (x == 0) return -1 / x;
    if (x < 0) {
      if (x == std::trunc(x)) return kNaN<T>;
      sum = -pi / std::tan(pi * (x - std::round(x)));
      x = 1 - x;
    }
    // The asymptotic series is good to double precision from 10 upward.
    for (; x < 10; ++x) sum -= 1 / x;
    double series = 0;
    for (const double term :
         {1 / 12., -691 / 32760., 1 / 132., -1 / 240., 1 / 252., -1 / 120., 1 / 12.}) {
      series = (series + term) / (x * x);
    }
    return sum + std::log(x) - 0.5 / x - series;
  }
};

}  // namespace mapdev::kernels
