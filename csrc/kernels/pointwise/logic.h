// Comparisons and other tests, and the logical and bitwise operators.
#pragma once

#include "kernels/engine/math.h"

namespace mapdev::kernels {

struct Eq {
  template <class T>
  Mask<T> operator()(Vec<T> a, Vec<T> b) const {
    return a == b;
  }
};

struct Ne {
  template <class T>
  Mask<T> operator()(Vec<T> a, Vec<T> b) const {
    return a != b;
  }
};

struct Lt {
  template <class T>
  Mask<T> operator()(Vec<T> a, Vec<T> b) const {
    return a < b;
  }
};

struct Le {
  template <class T>
  Mask<T> operator()(Vec<T> a, Vec<T> b) const {
    return a <= b;
  }
};

struct Gt {
  template <class T>
  Mask<T> operator()(Vec<T> a, Vec<T> b) const {
    return a > b;
  }
};

struct Ge {
  template <class T>
  Mask<T> operator()(Vec<T> a, Vec<T> b) const {
    return a >= b;
  }
};

struct IsNan {
  template <class T>
  Mask<T> operator()(Vec<T> x) const {
    return isnan(x);
  }
};

struct IsPosInf {
  template <class T>
  Mask<T> operator()(Vec<T> x) const {
    return x > std::numeric_limits<T>::max();
  }
};

struct IsNegInf {
  template <class T>
  Mask<T> operator()(Vec<T> x) const {
    return x < std::numeric_limits<T>::lowest();
  }
};

struct Signbit {
  template <class T>
  Mask<T> operator()(Vec<T> x) const {
    if constexpr (std::floating_point<T>) x = copysign(Vec<T>(1), x);
    return x < 0;
  }
};

struct LogicalNot {
  template <class T>
  Mask<T> operator()(Vec<T> x) const {
    return x == 0;
  }
};

struct LogicalAnd {
  template <class T>
  Mask<T> operator()(Vec<T> a, Vec<T> b) const {
    return (a != 0) & (b != 0);
  }
};

struct LogicalOr {
  template <class T>
  Mask<T> operator()(Vec<T> a, Vec<T> b) const {
    return (a != 0) | (b != 0);
  }
};

struct LogicalXor {
  template <class T>
  Mask<T> operator()(Vec<T> a, Vec<T> b) const {
    return (a != 0) ^ (b != 0);
  }
};

struct BitwiseNot {
  Scalar used_bits;  // A bool uses only the lowest of its byte.

  template <class V>
  V operator()(V x) const {
    return x ^ used_bits;
  }
};

struct BitwiseAnd {
  template <class V>
  V operator()(V a, V b) const {
    return a & b;
  }
};

struct BitwiseOr {
  template <class V>
  V operator()(V a, V b) const {
    return a | b;
  }
};

struct BitwiseXor {
  template <class V>
  V operator()(V a, V b) const {
    return a ^ b;
  }
};

// A count that is negative or too large shifts every bit out. That also holds for the narrow
// integers, once the result is cut down to their width.

struct ShiftLeft {
  template <class T>
  Vec<T> operator()(Vec<T> x, Vec<T> count) const {
    constexpr int kLast = 8 * sizeof(T) - 1;
    return where((count < 0) | (count > kLast), 0, x << (count & kLast));
  }
};

struct ShiftRight {
  template <class T>
  Vec<T> operator()(Vec<T> x, Vec<T> count) const {
    constexpr int kLast = 8 * sizeof(T) - 1;
    return x >> where((count < 0) | (count > kLast), kLast, count);
  }
};

}  // namespace mapdev::kernels
