// The operators of arithmetic, and what is made of a few of them.
#pragma once

#include "kernels/engine/math.h"

namespace mapdev::kernels {

struct Zero {
  template <class V>
  V operator()(V) const {
    return 0;
  }
};

struct Neg {
  template <class V>
  V operator()(V x) const {
    return -x;
  }
};

// hypot() is slow, and is needed only where the squares leave the range of a double.
template <Complex T>
RealOf<T> magnitude(T z) {
  const double real = z.real(), imag = z.imag(), norm = real * real + imag * imag;
  return norm > 1e-290 && norm < kInfinity<double> ? std::sqrt(norm) : std::abs(z);
}

struct Abs {
  template <class V>
  V operator()(V x) const {
    if constexpr (ComplexVec<V>) {
      return magnitude(x[0]);
    } else {
      return abs(x);
    }
  }
};

struct Sign {
  template <class V>
  V operator()(V x) const {
    if constexpr (ComplexVec<V>) {
      return where(x == 0, 0, x[0] / magnitude(x[0]));
    } else {
      return where(x > 0, 1, where(x < 0, -1, 0));
    }
  }
};

struct Conj {
  template <class V>
  V operator()(V x) const {
    return conj(x);
  }
};

struct Add {
  Scalar alpha;

  template <class V>
  V operator()(V a, V b) const {
    return fma(b, V(alpha), a);
  }
};

struct Sub {
  Scalar alpha;

  template <class V>
  V operator()(V a, V b) const {
    return fma(b, -V(alpha), a);
  }
};

struct Mul {
  static constexpr bool kWideScalars = true;

  template <class V>
  V operator()(V a, V b) const {
    return a * b;
  }
};

struct Div {
  static constexpr bool kWideScalars = true;

  template <class V>
  V operator()(V a, V b) const {
    return a / b;
  }
};

struct Reciprocal {
  template <class V>
  V operator()(V x) const {
    return 1 / x;
  }
};

struct Addcmul {
  Scalar value;

  template <class V>
  V operator()(V x, V a, V b) const {
    return fma(a * value, b, x);
  }
};

struct Addcdiv {
  Scalar value;

  template <class V>
  V operator()(V x, V a, V b) const {
    return x + a * value / b;
  }
};

struct Lerp {
  // Stepping from the nearer end makes the result exact at both.
  template <class T>
  Vec<T> operator()(Vec<T> start, Vec<T> end, Vec<T> weight) const {
    Mask<T> is_small;
    if constexpr (Complex<T>) {
      is_small = {std::norm(weight[0]) < 0.25};
    } else {
      is_small = abs(weight) < 0.5;
    }
    return fma(where(is_small, weight, weight - 1), end - start, where(is_small, start, end));
  }
};

struct LerpScalar {
  Scalar weight;

  template <class V>
  V operator()(V start, V end) const {
    return Lerp()(start, end, V(weight));
  }
};

}  // namespace mapdev::kernels
