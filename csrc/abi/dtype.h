// Element types, and the number that crosses the queue as an op's scalar argument.
#pragma once

#include <cstdint>

namespace mapdev {

// Numbered as c10::ScalarType is, so a type without a name here still travels and can be copied.
enum class DType : int8_t {
  UInt8 = 0,
  Int8 = 1,
  Int16 = 2,
  Int32 = 3,
  Int64 = 4,
  Half = 5,
  Float = 6,
  Double = 7,
  ComplexHalf = 8,
  ComplexFloat = 9,
  ComplexDouble = 10,
  Bool = 11,
  BFloat16 = 15,
  Float8_e5m2 = 23,
  Float8_e4m3fn = 24,
  Float8_e5m2fnuz = 25,
  Float8_e4m3fnuz = 26,
  UInt16 = 27,
  UInt32 = 28,
  UInt64 = 29,
  Float8_e8m0fnu = 44,
  ComplexBFloat16 = 46,
};

// The type in which arithmetic on a stored type is done. There are six, which keeps the build
// small and makes half types accumulate in float.
constexpr DType compute_type(DType stored) {
  using enum DType;
  switch (stored) {
    case Bool:
    case UInt8:
    case Int8:
    case Int16:
    case UInt16:
    case Int32: return Int32;
    case UInt32:
    case UInt64:
    case Int64: return Int64;
    case Double: return Double;
    case ComplexHalf:
    case ComplexBFloat16:
    case ComplexFloat: return ComplexFloat;
    case ComplexDouble: return ComplexDouble;
    default: return Float;
  }
}

// One value in every form, because a double cannot hold all 64-bit integers.
struct Scalar {
  double real = 0;
  double imag = 0;
  int64_t integer = 0;

  static constexpr Scalar of(int64_t value) { return {static_cast<double>(value), 0, value}; }
  constexpr bool is_zero() const { return real == 0 && imag == 0; }
};

}  // namespace mapdev
