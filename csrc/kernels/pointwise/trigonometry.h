// The circular and hyperbolic functions, and polar coordinates.
#pragma once

#include <array>
#include <numbers>

#include "kernels/engine/math.h"

namespace mapdev::kernels {

struct Sin {
  template <class V>
  V operator()(V x) const {
    return sin(x);
  }
};

struct Cos {
  template <class V>
  V operator()(V x) const {
    return cos(x);
  }
};

struct Tan {
  template <class V>
  V operator()(V x) const {
    return tan(x);
  }
};

struct Asin {
  template <class V>
  V operator()(V x) const {
    return asin(x);
  }
};

struct Acos {
  template <class V>
  V operator()(V x) const {
    return acos(x);
  }
};

struct Atan {
  template <class V>
  V operator()(V x) const {
    return atan(x);
  }
};

struct Atan2 {
  template <class V>
  V operator()(V y, V x) const {
    return atan2(y, x);
  }
};

struct Hypot {
  template <class V>
  V operator()(V x, V y) const {
    return hypot(x, y);
  }
};

struct Angle {
  template <class T>
  Vec<T> operator()(Vec<T> x) const {
    if constexpr (Complex<T>) {
      return std::arg(x[0]);
    } else {
      return where(isnan(x), x, where(x < 0, std::numbers::pi, 0));
    }
  }
};

// Returns the real and imaginary parts.
struct Polar {
  template <class V>
  std::array<V, 2> operator()(V radius, V angle) const {
    return {radius * cos(angle), radius * sin(angle)};
  }
};

struct Cosh {
  // exp(|x|) overflows a little before its half does, so that is made from its square root.
  template <FloatVec V>
  V operator()(V x) const {
    const V root = exp(abs(x) * 0.5);
    const V half = root * 0.5 * root;
    return half + 0.25 / half;
  }
  template <Complex T>
  T operator()(T z) const {
    return std::cosh(z);
  }
};

struct Sinh {
  // A difference of exponentials would cancel near 0, and this product does not.
  template <FloatVec V>
  V operator()(V x) const {
    return tanh(x) * Cosh()(x);
  }
  template <Complex T>
  T operator()(T z) const {
    return std::sinh(z);
  }
};

struct Tanh {
  template <class V>
  V operator()(V x) const {
    return tanh(x);
  }
};

struct Asinh {
  template <class V>
  V operator()(V x) const {
    return map([](auto lane) { return std::asinh(lane); }, x);
  }
};

struct Acosh {
  template <class V>
  V operator()(V x) const {
    return map([](auto lane) { return std::acosh(lane); }, x);
  }
};

struct Atanh {
  template <class V>
  V operator()(V x) const {
    return map([](auto lane) { return std::atanh(lane); }, x);
  }
};

}  // namespace mapdev::kernels
