#include "ops/support/front_end.h"

#include <ATen/Dispatch_v2.h>
#include <ATen/EmptyTensor.h>

namespace mapdev::ops {
namespace {

constexpr c10::DispatchKeySet kKeys(c10::DispatchKey::PrivateUse1);

}  // namespace

Scalar to_scalar(const at::Scalar& value) {
  if (value.isBoolean()) return Scalar::of(value.toBool());
  if (value.type() == at::kUInt64) {
    return {value.toDouble(), 0, static_cast<int64_t>(value.toUInt64())};
  }
  if (value.isIntegral(/*includeBool=*/false)) return Scalar::of(value.toLong());
  const c10::complex<double> z = value.toComplexDouble();
  return {z.real(), z.imag(), std::abs(z.real()) < 0x1p63 ? static_cast<int64_t>(z.real()) : 0};
}

Tensor host_scalar(const at::Scalar& value, ScalarType dtype) {
  Tensor tensor = at::detail::empty_cpu({}, dtype);
  AT_DISPATCH_V2(dtype, "host_scalar",
                 AT_WRAP([&] { *tensor.mutable_data_ptr<scalar_t>() = value.to<scalar_t>(); }),
                 AT_EXPAND(AT_ALL_TYPES_AND_COMPLEX), AT_EXPAND(AT_BAREBONES_UNSIGNED_TYPES),
                 AT_EXPAND(AT_FLOAT8_TYPES), at::kBool, at::kHalf, at::kBFloat16,
                 AT_EXPAND(MAPDEV_COMPLEX32_TYPES));
  return tensor;
}

DenseOutput::DenseOutput(const Tensor& out, at::MemoryFormat format)
    : out_(out),
      dense_(out.is_contiguous(format) ? out : allocate(out.sizes(), out.scalar_type(), format)) {}

void DenseOutput::finish() const {
  if (!dense_.is_same(out_)) out_.copy_(dense_);
}

Tensor allocate(IntArrayRef sizes, ScalarType dtype, std::optional<at::MemoryFormat> format) {
  return at::detail::empty_generic(sizes, c10::GetAllocator(runtime::kDeviceType), kKeys, dtype,
                                   format);
}

Tensor allocate_strided(IntArrayRef sizes, IntArrayRef strides, ScalarType dtype) {
  return at::detail::empty_strided_generic(sizes, strides, c10::GetAllocator(runtime::kDeviceType),
                                           kKeys, dtype);
}

}  // namespace mapdev::ops
