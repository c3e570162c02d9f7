// Moves half-precision numbers straight into registers of float, and back. It is for loops in
// which a detour through a tile would show.
#pragma once

#include "kernels/engine/vec.h"

namespace mapdev::kernels {

// One register's worth of `Stored`, as its compute type.
template <class T>
Vec<T> load_widened(const T* source) {
  return Vec<T>::load(source);
}

inline Vec<float> load_widened(const BFloat16* source) { return isa::load_bfloats(source); }

inline Vec<float> load_widened(const Half* source) {
#ifdef MAPDEV_HALF_INSTRUCTIONS
  return isa::load_halves(source);
#else
  float lanes[Vec<float>::kLanes];
  std::copy_n(source, std::size(lanes), lanes);
  return Vec<float>::load(lanes);
#endif
}

// At most `count` elements, then zeros.
template <class Stored>
auto load_widened(const Stored* source, int64_t count) {
  using V = decltype(load_widened(source));
  if (count >= V::kLanes) [[likely]] {
    return load_widened(source);
  }
  if constexpr (std::same_as<Stored, typename V::Element>) {
    return V::load(source, count);
  } else {
    Stored lanes[V::kLanes] = {};
    std::copy_n(source, count, lanes);
    return load_widened(lanes);
  }
}

// The nearest bfloat16, ties to even, in the upper half of each lane.
inline isa::Ints round_to_bfloats(Vec<float> x) {
  const auto bits = std::bit_cast<Vec<int32_t>>(x);
  const Mask<int32_t> is_number{(x == x).native};
  return where(is_number, bits + 0x7FFF + (bits >> 16 & 1), 0x7FC00000).native;
}

inline void store_narrowed(BFloat16* target, Vec<float> x) {
  isa::store_upper_halves(target, round_to_bfloats(x));
}

inline void store_narrowed(Half* target, Vec<float> x) {
#ifdef MAPDEV_HALF_INSTRUCTIONS
  isa::store_halves(target, x.native);
#else
  for (int lane = 0; lane < Vec<float>::kLanes; ++lane) target[lane] = x[lane];
#endif
}

// Calls `body<Stored>()` if load_widened can make T of `dtype`, and returns whether it did.
template <class T, class Body>
bool try_dispatch_widened(DType dtype, Body body) {
  if (dtype == kDType<T>) return body.template operator()<T>(), true;
  if constexpr (std::same_as<T, float>) {
    if (dtype == DType::BFloat16) return body.template operator()<BFloat16>(), true;
    if (dtype == DType::Half) return body.template operator()<Half>(), true;
  }
  return false;
}

}  // namespace mapdev::kernels
