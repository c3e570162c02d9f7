// The classical orthogonal polynomials. Each takes a point and a degree, and follows a recurrence
// in the tensors' own type, so that it overflows where the CPU does.
#pragma once

#include <stdexcept>
#include <utility>

#include "kernels/engine/math.h"

namespace mapdev::kernels {

// A degree is rounded toward zero. One that is negative, NaN or infinite makes the polynomial 0.
inline int64_t to_degree(double n) { return n > -1 && n < 0x1p63 ? static_cast<int64_t>(n) : -1; }

// The polynomial of `degree`, where that of 0 is 1, that of 1 is `linear`, and that of k + 1 is
// `next(k, that of k, that of k - 1)`.
template <class T, class Next>
T recur(int64_t degree, T linear, Next next) {
  if (degree <= 0) return degree == 0;
  T previous = 1, current = linear;
  for (int64_t k = 1; k < degree && !std::isnan(current); ++k) {
    // A running kernel cannot be interrupted, and a stray degree could keep this one for years.
    if (k == 100'000'000) throw std::domain_error("a polynomial's degree is over 100,000,000");
    previous = std::exchange(current, next(T(k), current, previous));
  }
  return current;
}

// The four kinds differ only in the polynomial of degree 1, which is Slope * x + Offset.
template <int Slope, int Offset>
struct Chebyshev {
  template <std::floating_point T>
  [[gnu::noinline]] T operator()(T x, T n) const {
    const int64_t degree = to_degree(n);
    if (degree <= 8 || !(std::abs(x) <= 1)) {
      return recur<T>(degree, Slope * x + Offset, [x](T, T p, T q) { return 2 * x * p - q; });
    }
    // Within [-1, 1] the recurrence has a closed form. Parity keeps its angle small near -1.
    const double sign = x < 0 ? -1 : 1, angle = std::acos(sign * x);
    const double second_kind = angle == 0 ? degree : std::sin(degree * angle) / std::sin(angle);
    const double value =
        std::cos(degree * angle) + sign * ((Slope - 1.0) * x + Offset) * second_kind;
    return degree % 2 == 0 ? value : sign * value;
  }
};

struct ChebyshevT : Chebyshev<1, 0> {};
struct ChebyshevU : Chebyshev<2, 0> {};
struct ChebyshevV : Chebyshev<2, -1> {};
struct ChebyshevW : Chebyshev<2, 1> {};

// Moves a polynomial from [-1, 1] to [0, 1].
template <class Polynomial>
struct Shifted {
  template <std::floating_point T>
  T operator()(T x, T n) const {
    return Polynomial()(2 * x - 1, n);
  }
};

struct ShiftedT : Shifted<ChebyshevT> {};
struct ShiftedU : Shifted<ChebyshevU> {};
struct ShiftedV : Shifted<ChebyshevV> {};
struct ShiftedW : Shifted<ChebyshevW> {};

// The physicists' polynomials have a Scale of 2, and the probabilists' of 1.
template <int Scale>
struct Hermite {
  template <std::floating_point T>
  T operator()(T x, T n) const {
    // PyTorch gives up at these degrees, by which all but a few values have overflowed.
    const int64_t degree = to_degree(n);
    if (degree > (std::same_as<T, float> ? 128 : 512)) return kNaN<T>;
    return recur<T>(degree, Scale * x, [x](T k, T p, T q) { return Scale * (x * p - k * q); });
  }
};

struct HermiteH : Hermite<2> {};
struct HermiteHe : Hermite<1> {};

struct Laguerre {
  template <std::floating_point T>
  T operator()(T x, T n) const {
    const int64_t degree = to_degree(n);
    if (x == 0) return degree >= 0;
    return recur<T>(degree, 1 - x,
                    [x](T k, T p, T q) { return ((2 * k + (1 - x)) * p - k * q) / (k + 1); });
  }
};

struct Legendre {
  template <std::floating_point T>
  T operator()(T x, T n) const {
    const int64_t degree = to_degree(n);
    if (std::abs(x) == 1 && degree >= 0) return degree % 2 == 0 ? 1 : x;
    return recur<T>(degree, x,
                    [x](T k, T p, T q) { return ((2 * k + 1) * x * p - k * q) / (k + 1); });
  }
};

}  // namespace mapdev::kernels
