// The basic reducers and those of the norms, which distances use too. engine.h says what one is.
#pragma once

#include "kernels/engine/math.h"

namespace mapdev::kernels {

// Most reducers are one of these three with another lift() or finish().

template <class V>
struct Adding {
  V identity() const { return 0; }
  V lift(V x) const { return x; }
  V merge(V a, V b) const { return a + b; }
};

template <class V>
struct Multiplying {
  V identity() const { return 1; }
  V lift(V x) const { return x; }
  V merge(V a, V b) const { return a * b; }
};

template <class V, bool kLargest>
struct Comparing {
  using Limits = std::numeric_limits<typename V::Element>;

  V identity() const {
    if (Limits::has_infinity) return kLargest ? -Limits::infinity() : Limits::infinity();
    return kLargest ? Limits::min() : Limits::max();
  }
  V lift(V x) const { return x; }
  // The choice is one instruction and passes on a NaN in `b`. A mask of all ones is itself a NaN.
  V merge(V a, V b) const {
    using Word = typename Mask<typename V::Element>::Native;
    const auto x = a.native, y = b.native;
    const auto chosen = kLargest ? (y < x ? x : y) : (x < y ? x : y);
    return std::bit_cast<V>(std::bit_cast<Word>(chosen) | isnan(a).native);
  }
};

template <class V>
struct AddingMagnitudes : Adding<V> {
  V lift(V x) const { return abs(x); }
};

template <class V>
struct AddingSquares : Adding<V> {
  bool take_root = true;

  V lift(V x) const { return x * x; }
  V finish(V sum, V) const { return take_root ? sqrt(sum) : sum; }
};

template <class V>
struct AddingPowers : Adding<V> {
  double order;
  bool take_root = true;

  V lift(V x) const { return pow(abs(x), V(order)); }
  V finish(V sum, V) const { return take_root ? pow(sum, V(1 / order)) : sum; }
};

template <class V, bool kLargest>
struct ComparingMagnitudes : Comparing<V, kLargest> {
  V identity() const { return kLargest ? 0 : Comparing<V, kLargest>::identity(); }
  V lift(V x) const { return abs(x); }
};

// Calls `body` with the reducer of the sum of |x|^order, or of its root.
template <class V, class Body>
void with_power_sum(double order, bool take_root, Body body) {
  if (order == 1) return body(AddingMagnitudes<V>());
  if (order == 2) return body(AddingSquares<V>{{}, take_root});
  body(AddingPowers<V>{{}, order, take_root});
}

}  // namespace mapdev::kernels
