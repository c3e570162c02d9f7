// The functions for which generated code leaves Inductor's own: they are slow there, or they crash.
#pragma once

#include <torch/csrc/inductor/cpp_prefix.h>

#include <bit>
#include <numbers>

#include "kernels/engine/math.h"
#include "kernels/random/philox_block.h"

namespace mapdev::fused {

// A bare `/` would kill the process with SIGFPE, for a divisor of 0 and for INT_MIN / -1.
template <std::integral T, std::integral U>
std::common_type_t<T, U> divide_truncating(T dividend, U divisor) {
  TORCH_CHECK(divisor != 0, "ZeroDivisionError");
  return std::is_signed_v<U> && divisor == U(-1) ? -dividend : dividend / divisor;
}

#if INDUCTOR_USE_VECTOR_TYPES()

// The lanes from `count` on lie past the end of the row.
template <class V>
V divide_truncating(const V& dividend, const V& divisor, int count) {
  typename V::value_type dividends[V::size()], divisors[V::size()];
  dividend.store(dividends);
  divisor.store(divisors);
  for (int i = 0; i < count; ++i) dividends[i] = divide_truncating(dividends[i], divisors[i]);
  return V::loadu(dividends);
}

using Floats = at::vec::Vectorized<float>;

template <class To, class From>
To same_bits(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  return *reinterpret_cast<const To*>(&from);
}

// Applies one of the eager kernels' polynomials, which are several times as fast as SLEEF.
template <auto function>
[[gnu::always_inline]] inline Floats apply(const Floats& x) {
  return same_bits<Floats>(function(same_bits<kernels::Vec<float>>(x)));
}

template <auto function, int N>
[[gnu::always_inline]] inline auto apply(at::vec::VectorizedN<float, N> x) {
  for (int i = 0; i < N; ++i) x[i] = apply<function>(x[i]);
  return x;
}

#define MAPDEV_FROM_EAGER(name)                                          \
  [[gnu::always_inline]] inline auto name(const auto& x) {               \
    return apply<[](kernels::Vec<float> v) { return kernels::name(v); }>(x); \
  }
MAPDEV_FROM_EAGER(erf)
MAPDEV_FROM_EAGER(exp)
MAPDEV_FROM_EAGER(sigmoid)
MAPDEV_FROM_EAGER(tanh)
#undef MAPDEV_FROM_EAGER

// Inductor draws each lane's number with a scalar engine. These give the same numbers, a register
// at a time, so a loop's scalar tail and a recomputation in the backward pass agree with them.
inline std::array<Floats, 2> uniform_pair(uint32_t seed, at::vec::Vectorized<int32_t> offsets) {
  using kernels::isa::Words;
  const Words counters = same_bits<Words>(offsets);
  kernels::PhiloxBlock even{counters}, odd{counters >> 32};
  kernels::hash_blocks(seed, even, odd);
  const auto uniform = [](Words low, Words high) {
    const Words bits = ((low & 0xFFFFFFFF) | high << 32) & 0x7FFFFFFF'7FFFFFFF;
    return at::vec::convert<float>(same_bits<at::vec::Vectorized<int32_t>>(bits)) *
           Floats(uint32_to_uniform_float(1));
  };
  return {uniform(even.x0, odd.x0), uniform(even.x1, odd.x1)};
}

inline Floats rand(uint32_t seed, at::vec::Vectorized<int32_t> offsets) {
  return uniform_pair(seed, offsets)[0];
}

// The Box-Muller transform.
inline Floats randn(uint32_t seed, at::vec::Vectorized<int32_t> offsets) {
  const auto [first, second] = uniform_pair(seed, offsets);
  const Floats radius = (Floats(-2) * (Floats(1) - first).log()).sqrt();
  return radius * (Floats(2 * std::numbers::pi_v<float>) * (Floats(1) - second)).cos();
}

template <auto function, int N>
at::vec::VectorizedN<float, N> draw(uint32_t seed, const at::vec::VectorizedN<int32_t, N>& offsets) {
  at::vec::VectorizedN<float, N> numbers;
  for (int i = 0; i < N; ++i) numbers[i] = function(seed, offsets[i]);
  return numbers;
}

template <auto function>
Floats draw(uint32_t seed, at::vec::Vectorized<int32_t> offsets) {
  return function(seed, offsets);
}

#endif

}  // namespace mapdev::fused
