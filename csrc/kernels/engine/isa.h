// All that differs between instruction sets: the register file, and the few operations that
// GCC's vector extension cannot spell. Every other kernel file is generic in vector width.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>

#if defined(MAPDEV_AVX512) || defined(MAPDEV_AVX2)
#include <immintrin.h>
#elif defined(MAPDEV_NEON)
#include <arm_neon.h>
#include <sys/auxv.h>
#endif

namespace mapdev::kernels::isa {

// Each SLEEF macro names SLEEF's version of a function for a full register.
#if defined(MAPDEV_AVX512)
inline constexpr int kBytes = 64, kRegisters = 32;
#define MAPDEV_SLEEF_FLOAT(name, ulps) Sleef_##name##f16_##ulps
#define MAPDEV_SLEEF_DOUBLE(name, ulps) Sleef_##name##d8_##ulps
#elif defined(MAPDEV_AVX2)
inline constexpr int kBytes = 32, kRegisters = 16;
#define MAPDEV_SLEEF_FLOAT(name, ulps) Sleef_##name##f8_##ulps
#define MAPDEV_SLEEF_DOUBLE(name, ulps) Sleef_##name##d4_##ulps
#elif defined(MAPDEV_NEON)
inline constexpr int kBytes = 16, kRegisters = 32;
#define MAPDEV_SLEEF_FLOAT(name, ulps) Sleef_##name##f4_##ulps
#define MAPDEV_SLEEF_DOUBLE(name, ulps) Sleef_##name##d2_##ulps
#else
inline constexpr int kBytes = 16, kRegisters = 16;
#endif

template <class T>
struct RegisterOf {
  using Type [[gnu::vector_size(kBytes)]] = T;
};

using Floats = RegisterOf<float>::Type;
using Doubles = RegisterOf<double>::Type;
using Ints = RegisterOf<int32_t>::Type;
using Words = RegisterOf<uint64_t>::Type;
using IntPairs = RegisterOf<int16_t>::Type;

// The portable reference, lane by lane. The overloads below take precedence where they exist.

template <class R>
R fma(R a, R b, R c) {
  return a * b + c;
}

// The full product of the low 32 bits of each 64-bit lane.
template <class R>
R multiply_low_halves(R a, R b) {
  return (a & 0xFFFFFFFF) * (b & 0xFFFFFFFF);
}

template <class R, class F>
R each_lane(R x, F function) {
  for (unsigned lane = 0; lane < sizeof(R) / sizeof(x[0]); ++lane) x[lane] = function(x[lane]);
  return x;
}

template <class R>
R sqrt(R x) {
  return each_lane(x, [](auto lane) { return std::sqrt(lane); });
}

template <class R>
R floor(R x) {
  return each_lane(x, [](auto lane) { return std::floor(lane); });
}

// To the nearest whole number, ties to even.
template <class R>
R round(R x) {
  return each_lane(x, [](auto lane) { return std::nearbyint(lane); });
}

// The first `count` lanes from memory, and the others from `rest`.
template <class T, class R>
R load_first(const T* source, int64_t count, R rest) {
  constexpr int kLanes = sizeof(R) / sizeof(T);
  T lanes[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = lane < count ? source[lane] : rest[lane];
  std::memcpy(&rest, lanes, sizeof rest);
  return rest;
}

template <class T, class R>
void store_first(T* target, int64_t count, R values) {
  for (int lane = 0; lane < count; ++lane) target[lane] = values[lane];
}

inline constexpr int kFloats = kBytes / sizeof(float);
template <int Count>
using FloatRegisters = std::array<Floats, Count / kFloats>;

// Sixteen numbers, from which each half of 16 bytes picks one. The 32 results come in an order of
// the instruction set's own.
struct NibbleTable {
  FloatRegisters<16> values;

  FloatRegisters<32> operator()(const uint8_t* codes) const;
};

// Each lane sums its four bytes of `codes`, which are below 16, times its four signed bytes of
// `digits`. There is room for 8 calls of add(). `Native` is as for dot_integers().
template <bool Native>
struct CodeDots {
  Ints sums = {};

  void add(Ints codes, Ints digits);
  Ints total() const;
};

#if !defined(MAPDEV_AVX512) && !defined(MAPDEV_AVX2)
inline FloatRegisters<32> NibbleTable::operator()(const uint8_t* codes) const {
  float numbers[16], picked[32];
  std::memcpy(numbers, &values, sizeof numbers);
  for (int i = 0; i < 32; ++i) picked[i] = numbers[codes[i / 2] >> i % 2 * 4 & 15];
  return __builtin_bit_cast(FloatRegisters<32>, picked);
}

using Shorts [[gnu::vector_size(kBytes / 2)]] = uint16_t;

inline Ints load_signed_bytes(const void* source) {
  const auto* const bytes = static_cast<const int8_t*>(source);
  return Ints{bytes[0], bytes[1], bytes[2], bytes[3]};
}

// A bfloat16 is the upper half of a float.
inline Floats load_bfloats(const void* source) {
  Shorts halves;
  std::memcpy(&halves, source, sizeof halves);
  return Floats(__builtin_convertvector(halves, Ints) << 16);
}

inline void store_upper_halves(void* target, Ints words) {
  const Shorts halves = __builtin_convertvector(words >> 16, Shorts);
  std::memcpy(target, &halves, sizeof halves);
}
inline void store_upper_halves(void* target, Ints first, Ints second) {
  store_upper_halves(target, first);
  store_upper_halves(static_cast<char*>(target) + sizeof(Shorts), second);
}
#else
// Without it GCC computes all terms of a sum before it adds any, and runs out of registers.
inline void keep_order(Ints& sums) { asm("" : "+v"(sums)); }
#endif

#if defined(MAPDEV_AVX512)

inline Floats load_first(const float* source, int64_t count, Floats rest) {
  return _mm512_mask_loadu_ps(rest, (1 << std::max<int64_t>(count, 0)) - 1, source);
}
inline Doubles load_first(const double* source, int64_t count, Doubles rest) {
  return _mm512_mask_loadu_pd(rest, (1 << std::max<int64_t>(count, 0)) - 1, source);
}

inline void store_first(float* target, int64_t count, Floats values) {
  _mm512_mask_storeu_ps(target, (1 << std::max<int64_t>(count, 0)) - 1, values);
}
inline void store_first(double* target, int64_t count, Doubles values) {
  _mm512_mask_storeu_pd(target, (1 << std::max<int64_t>(count, 0)) - 1, values);
}

inline Ints load_signed_bytes(const void* source) {
  return Ints(_mm512_cvtepi8_epi32(_mm_loadu_si128(static_cast<const __m128i*>(source))));
}
inline Floats load_bfloats(const void* source) {
  const __m256i halves = _mm256_loadu_si256(static_cast<const __m256i*>(source));
  return Floats(Ints(_mm512_cvtepu16_epi32(halves)) << 16);
}
inline void store_upper_halves(void* target, Ints words) {
  _mm256_storeu_si256(static_cast<__m256i*>(target), _mm512_cvtepi32_epi16(__m512i(words >> 16)));
}
inline void store_upper_halves(void* target, Ints first, Ints second) {
  const __m512i packed = _mm512_packs_epi32(__m512i(first >> 16), __m512i(second >> 16));
  _mm512_storeu_si512(target, _mm512_permutexvar_epi64(__m512i{0, 2, 4, 6, 1, 3, 5, 7}, packed));
}

inline FloatRegisters<32> NibbleTable::operator()(const uint8_t* codes) const {
  const __m512i bytes =
      _mm512_cvtepu8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(codes)));
  return {_mm512_permutexvar_ps(bytes, values[0]),
          _mm512_permutexvar_ps(_mm512_srli_epi32(bytes, 4), values[0])};
}

// Each lane of `a` and `b` holds kIntegerTerms narrow integers, whose dot product is added to
// `sums`. `Native` takes an instruction that only some processors of the build have.
inline constexpr int kIntegerTerms = 2;
template <bool Native>
Ints dot_integers(Ints a, Ints b, Ints sums) {
  if (!Native) return sums + Ints(_mm512_madd_epi16(__m512i(a), __m512i(b)));
  asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  return sums;
}
inline bool has_native_integer_dot() { return __builtin_cpu_supports("avx512vnni"); }

template <bool Native>
void CodeDots<Native>::add(Ints codes, Ints digits) {
  if constexpr (Native) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(codes), "v"(digits));
  } else {
    sums = Ints(IntPairs(sums) + IntPairs(_mm512_maddubs_epi16(__m512i(codes), __m512i(digits))));
    keep_order(sums);
  }
}
template <bool Native>
Ints CodeDots<Native>::total() const {
  return Native ? sums : Ints(_mm512_madd_epi16(__m512i(sums), _mm512_set1_epi16(1)));
}

// x * 2^n, for any whole n.
#define MAPDEV_SCALE_INSTRUCTION
inline Floats scale(Floats x, Floats n) { return _mm512_scalef_ps(x, n); }

// Each lane of `a` and `b` is a pair of bfloat16 numbers, whose dot product is added to `sums`.
// It is assembly because only some processors of this build have the instruction.
#define MAPDEV_PAIR_INSTRUCTION
inline Floats dot_pairs(Floats a, Floats b, Floats sums) {
  asm volatile("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  return sums;
}
// AMD's take as long for it as for one FMA. Intel's gain nothing over two.
inline bool has_fast_dot_pairs() {
  return __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd");
}

inline Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
inline Doubles fma(Doubles a, Doubles b, Doubles c) { return _mm512_fmadd_pd(a, b, c); }
inline Floats sqrt(Floats x) { return _mm512_sqrt_ps(x); }
inline Doubles sqrt(Doubles x) { return _mm512_sqrt_pd(x); }
inline Floats floor(Floats x) { return _mm512_floor_ps(x); }
inline Doubles floor(Doubles x) { return _mm512_floor_pd(x); }
inline Floats round(Floats x) { return _mm512_roundscale_ps(x, _MM_FROUND_NO_EXC); }
inline Doubles round(Doubles x) { return _mm512_roundscale_pd(x, _MM_FROUND_NO_EXC); }
inline Words multiply_low_halves(Words a, Words b) {
  return Words(_mm512_mul_epu32(__m512i(a), __m512i(b)));
}

#define MAPDEV_HALF_INSTRUCTIONS
inline Floats load_halves(const void* source) {
  return _mm512_cvtph_ps(_mm256_loadu_si256(static_cast<const __m256i*>(source)));
}
inline void store_halves(void* target, Floats x) {
  _mm256_storeu_si256(static_cast<__m256i*>(target), _mm512_cvtps_ph(x, _MM_FROUND_NO_EXC));
}

#elif defined(MAPDEV_AVX2)

inline Floats load_first(const float* source, int64_t count, Floats rest) {
  const Ints wanted = Ints{0, 1, 2, 3, 4, 5, 6, 7} < static_cast<int32_t>(count);
  return wanted ? _mm256_maskload_ps(source, __m256i(wanted)) : rest;
}
inline Doubles load_first(const double* source, int64_t count, Doubles rest) {
  const __m256i wanted = __m256i{0, 1, 2, 3} < count;
  return wanted ? _mm256_maskload_pd(source, wanted) : rest;
}

inline Ints load_signed_bytes(const void* source) {
  return Ints(_mm256_cvtepi8_epi32(_mm_loadl_epi64(static_cast<const __m128i*>(source))));
}
inline Floats load_bfloats(const void* source) {
  return Floats(Ints(_mm256_cvtepu16_epi32(_mm_loadu_si128(static_cast<const __m128i*>(source))))
                << 16);
}
inline void store_upper_halves(void* target, Ints words) {
  const auto upper = __m256i(words >> 16);
  const __m128i low = _mm256_castsi256_si128(upper), high = _mm256_extracti128_si256(upper, 1);
  _mm_storeu_si128(static_cast<__m128i*>(target), _mm_packs_epi32(low, high));
}
inline void store_upper_halves(void* target, Ints first, Ints second) {
  const __m256i packed = _mm256_packs_epi32(__m256i(first >> 16), __m256i(second >> 16));
  _mm256_storeu_si256(static_cast<__m256i*>(target), _mm256_permute4x64_epi64(packed, 0b11011000));
}

inline FloatRegisters<32> NibbleTable::operator()(const uint8_t* codes) const {
  const auto pick = [&](Ints indices) -> Floats {
    return _mm256_blendv_ps(_mm256_permutevar8x32_ps(values[0], __m256i(indices)),
                            _mm256_permutevar8x32_ps(values[1], __m256i(indices)),
                            Floats(indices << 28));
  };
  const auto widen = [](const uint8_t* eight) {
    return Ints(_mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(eight))));
  };
  const Ints first = widen(codes), second = widen(codes + 8);
  return {pick(first), pick(first >> 4), pick(second), pick(second >> 4)};
}

// A table of the upper halves of its numbers. Two shuffles of bytes pick all 32.
#define MAPDEV_BFLOAT_TABLE
class BfloatTable {
 public:
  BfloatTable() = default;
  explicit BfloatTable(const FloatRegisters<16>& values) {
    // In each half of a register: the low bytes of 0 to 3 and 8 to 11, and then their high bytes.
    const __m256i sorted = _mm256_shuffle_epi8(
        _mm256_blend_epi16(_mm256_srli_epi32(__m256i(values[0]), 16), __m256i(values[1]), 0xAA),
        _mm256_broadcastsi128_si256(
            _mm_setr_epi8(0, 4, 8, 12, 2, 6, 10, 14, 1, 5, 9, 13, 3, 7, 11, 15)));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(bytes_),
                        _mm256_permutevar8x32_epi32(sorted, __m256i(Ints{0, 4, 1, 5, 2, 6, 3, 7})));
  }

  FloatRegisters<32> operator()(const uint8_t* codes) const {
    const auto twice = [](const uint8_t* sixteen) {
      return _mm256_broadcastsi128_si256(
          _mm_loadu_si128(reinterpret_cast<const __m128i*>(sixteen)));
    };
    const auto indices = __m256i(Ints(twice(codes)) >> Ints{0, 0, 0, 0, 4, 4, 4, 4} & 0x0F0F0F0F);
    const __m256i low = _mm256_shuffle_epi8(twice(bytes_), indices);
    const __m256i high = _mm256_shuffle_epi8(twice(bytes_ + 16), indices);
    const auto first = Ints(_mm256_unpacklo_epi8(low, high));
    const auto second = Ints(_mm256_unpackhi_epi8(low, high));
    return {Floats(first << 16), Floats(first & ~0xFFFF), Floats(second << 16),
            Floats(second & ~0xFFFF)};
  }

 private:
  uint8_t bytes_[32];  // The low ones, then the high ones.
};

inline constexpr int kIntegerTerms = 2;
template <bool Native>
Ints dot_integers(Ints a, Ints b, Ints sums) {
  return sums + Ints(_mm256_madd_epi16(__m256i(a), __m256i(b)));
}
constexpr bool has_native_integer_dot() { return false; }

template <bool Native>
void CodeDots<Native>::add(Ints codes, Ints digits) {
  sums = Ints(IntPairs(sums) + IntPairs(_mm256_maddubs_epi16(__m256i(codes), __m256i(digits))));
  keep_order(sums);
}
template <bool Native>
Ints CodeDots<Native>::total() const {
  return Ints(_mm256_madd_epi16(__m256i(sums), _mm256_set1_epi16(1)));
}

inline Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
inline Doubles fma(Doubles a, Doubles b, Doubles c) { return _mm256_fmadd_pd(a, b, c); }
inline Floats sqrt(Floats x) { return _mm256_sqrt_ps(x); }
inline Doubles sqrt(Doubles x) { return _mm256_sqrt_pd(x); }
inline Floats floor(Floats x) { return _mm256_floor_ps(x); }
inline Doubles floor(Doubles x) { return _mm256_floor_pd(x); }
inline Floats round(Floats x) { return _mm256_round_ps(x, _MM_FROUND_NO_EXC); }
inline Doubles round(Doubles x) { return _mm256_round_pd(x, _MM_FROUND_NO_EXC); }
inline Words multiply_low_halves(Words a, Words b) {
  return Words(_mm256_mul_epu32(__m256i(a), __m256i(b)));
}

#define MAPDEV_HALF_INSTRUCTIONS
inline Floats load_halves(const void* source) {
  return _mm256_cvtph_ps(_mm_loadu_si128(static_cast<const __m128i*>(source)));
}
inline void store_halves(void* target, Floats x) {
  _mm_storeu_si128(static_cast<__m128i*>(target), _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

#elif defined(MAPDEV_NEON)

inline constexpr int kIntegerTerms = 4;
template <bool Native>
Ints dot_integers(Ints a, Ints b, Ints sums) {
  if (Native) {
    asm(".arch armv8.2-a+dotprod\nsdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b));
    return sums;
  }
  const int16x8_t low = vmull_s8(vget_low_s8(int8x16_t(a)), vget_low_s8(int8x16_t(b)));
  const int16x8_t high = vmull_high_s8(int8x16_t(a), int8x16_t(b));
  return sums + Ints(vpaddq_s32(vpaddlq_s16(low), vpaddlq_s16(high)));
}
inline bool has_native_integer_dot() { return getauxval(AT_HWCAP) & HWCAP_ASIMDDP; }

template <bool Native>
void CodeDots<Native>::add(Ints codes, Ints digits) {
  sums = dot_integers<Native>(codes, digits, sums);
}
template <bool Native>
Ints CodeDots<Native>::total() const {
  return sums;
}

inline Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
inline Doubles fma(Doubles a, Doubles b, Doubles c) { return vfmaq_f64(c, a, b); }
inline Floats sqrt(Floats x) { return vsqrtq_f32(x); }
inline Doubles sqrt(Doubles x) { return vsqrtq_f64(x); }
inline Floats floor(Floats x) { return vrndmq_f32(x); }
inline Doubles floor(Doubles x) { return vrndmq_f64(x); }
inline Floats round(Floats x) { return vrndnq_f32(x); }
inline Doubles round(Doubles x) { return vrndnq_f64(x); }

#define MAPDEV_HALF_INSTRUCTIONS
inline Floats load_halves(const void* source) {
  return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(static_cast<const uint16_t*>(source))));
}
inline void store_halves(void* target, Floats x) {
  vst1_u16(static_cast<uint16_t*>(target), vreinterpret_u16_f16(vcvt_f16_f32(x)));
}

#else

inline constexpr int kIntegerTerms = 2;
template <bool Native>
Ints dot_integers(Ints a, Ints b, Ints sums) {
  return sums + (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16);
}
constexpr bool has_native_integer_dot() { return false; }

template <bool Native>
void CodeDots<Native>::add(Ints codes, Ints digits) {
  const IntPairs a = IntPairs(codes), b = IntPairs(digits);
  sums = Ints(IntPairs(sums) + (a & 0xFF) * (b << 8 >> 8) + (a >> 8) * (b >> 8));
}
template <bool Native>
Ints CodeDots<Native>::total() const {
  return (sums << 16 >> 16) + (sums >> 16);
}

#endif

#ifndef MAPDEV_BFLOAT_TABLE
struct BfloatTable : NibbleTable {
  BfloatTable() = default;
  explicit BfloatTable(FloatRegisters<16> numbers) {
    for (size_t i = 0; i < numbers.size(); ++i) values[i] = Floats(Ints(numbers[i]) & ~0xFFFF);
  }
};
#endif

}  // namespace mapdev::kernels::isa
