// Functors that look at how a floating-point number is stored.
#pragma once

#include <array>

#include "kernels/engine/math.h"

namespace mapdev::kernels {

// Returns the mantissa and the exponent.
struct Frexp {
  template <std::floating_point T>
  std::array<T, 2> operator()(T x) const {
    int exponent = 0;
    const T mantissa = std::frexp(x, &exponent);
    return {mantissa, T(exponent)};
  }
};

struct Ldexp {
  // The bound fits an int, and is enough to take any number to zero or infinity.
  template <std::floating_point T>
  T operator()(T x, T exponent) const {
    return std::ldexp(x, static_cast<int>(std::clamp<T>(exponent, -4096, 4096)));
  }
};

struct Nextafter {
  bool is_half, is_bfloat16;  // These arrive as floats, but have neighbours of their own.

  template <std::floating_point T>
  T operator()(T from, T to) const {
    if (!std::islessgreater(from, to)) return std::isnan(from) ? from : to;
    if (is_half) return step<Half, uint16_t>(from, to);
    if (is_bfloat16) return step<BFloat16, uint16_t>(from, to);
    return step<T, std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>(from, to);
  }

  // Numbers of one sign lie in the order of their bits.
  template <class Stored, class Word, class T>
  static T step(T from, T to) {
    const Word bits = std::bit_cast<Word>(Stored(from == 0 ? std::copysign(T(0), to) : from));
    const bool grows = from == 0 || (to > from) == (from > 0);
    return std::bit_cast<Stored>(Word(grows ? bits + 1 : bits - 1));
  }
};

}  // namespace mapdev::kernels
