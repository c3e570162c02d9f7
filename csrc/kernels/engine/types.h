// The C++ types behind each DType. This is the kernels' only view of PyTorch's headers: c10's
// half, float8 and complex numbers, and its rules for casting between them.
#pragma once

#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>
#include <c10/util/TypeCast.h>
#include <c10/util/complex.h>
#include <torch/headeronly/core/ScalarType.h>

#include <concepts>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "abi/dtype.h"

namespace mapdev::kernels {

using c10::BFloat16;
using c10::Half;
using ComplexFloat = c10::complex<float>;
using ComplexDouble = c10::complex<double>;

// Whether the installed PyTorch has such a dtype.
template <DType dtype>
inline constexpr bool kExists = int(dtype) < int(c10::ScalarType::Undefined);

template <class T>
concept Complex = c10::is_complex<T>::value;

template <class T>
using RealOf = typename c10::scalar_value_type<T>::type;

// The cast that Tensor.to performs.
template <class To, class From>
To cast(From value) {
  return c10::convert<To>(value);
}

// For explicit instantiations, which no template can write.
#define MAPDEV_FOR_EACH_COMPUTE_TYPE(X) \
  X(int32_t) X(int64_t) X(float) X(double) X(ComplexFloat) X(ComplexDouble)

// The DType of a compute type.
template <class T>
inline constexpr DType kDType = std::same_as<T, int32_t>        ? DType::Int32
                                : std::same_as<T, int64_t>      ? DType::Int64
                                : std::same_as<T, float>        ? DType::Float
                                : std::same_as<T, double>       ? DType::Double
                                : std::same_as<T, ComplexFloat> ? DType::ComplexFloat
                                                                : DType::ComplexDouble;

template <class T>
T value_of(const Scalar& scalar) {
  if constexpr (Complex<T>) {
    return T(scalar.real, scalar.imag);
  } else if constexpr (std::integral<T>) {
    return static_cast<T>(scalar.integer);
  } else {
    return static_cast<T>(scalar.real);
  }
}

[[noreturn]] inline void unsupported(DType dtype) {
  throw std::invalid_argument(std::string("the kernel cannot compute in ") +
                              c10::toString(static_cast<c10::ScalarType>(dtype)));
}

// Calls `body.operator()<T>()` with the compute type of `dtype`, which must be among `Types`:
//   dispatch<float, double>(x.dtype, [&]<class T> { ... });
template <class... Types, class Body>
void dispatch(DType dtype, Body&& body) {
  const DType wanted = compute_type(dtype);
  if (!((wanted == kDType<Types> && (body.template operator()<Types>(), true)) || ...)) {
    unsupported(dtype);
  }
}

template <class Body>
void dispatch_floating(DType dtype, Body&& body) {
  dispatch<float, double>(dtype, body);
}

template <class Body>
void dispatch_real(DType dtype, Body&& body) {
  dispatch<float, double, int32_t, int64_t>(dtype, body);
}

template <class Body>
void dispatch_all(DType dtype, Body&& body) {
  dispatch<float, double, int32_t, int64_t, ComplexFloat, ComplexDouble>(dtype, body);
}

// An element that is moved but never looked at.
template <int Size>
struct [[gnu::may_alias]] Bits {
  std::byte bytes[Size];
};

// For kernels that only move data: five instantiations serve every dtype.
template <class Body>
void dispatch_size(int item_size, Body&& body) {
  switch (item_size) {
    case 1: return body.template operator()<Bits<1>>();
    case 2: return body.template operator()<Bits<2>>();
    case 4: return body.template operator()<Bits<4>>();
    case 8: return body.template operator()<Bits<8>>();
    default: return body.template operator()<Bits<16>>();
  }
}

}  // namespace mapdev::kernels
