// What the generated wrappers are made of. PyTorch generates the like for CUDA, in
// RegisterCUDA.cpp; a hand-registered kernel gets no device guard and no device check.
#pragma once

#include <ATen/core/op_registration/adaption.h>

#include "ops/support/shortcut.h"

namespace mapdev::ops {

// The index of the first mapdev device among the arguments, or -1 for the current one.
inline c10::DeviceIndex device_among(const Tensor& tensor) {
  return tensor.is_privateuseone() ? tensor.device().index() : -1;
}

inline c10::DeviceIndex device_among(at::Device device) {
  return device.is_privateuseone() ? device.index() : -1;
}

template <class T>
c10::DeviceIndex device_among(const std::optional<T>& value) {
  return value ? device_among(*value) : -1;
}

c10::DeviceIndex device_among(const at::ITensorListRef& tensors);
c10::DeviceIndex device_among(const c10::List<std::optional<Tensor>>& tensors);

template <class First, class Second, class... Rest>
c10::DeviceIndex device_among(const First& first, const Second& second, const Rest&... rest) {
  const c10::DeviceIndex index = device_among(first);
  return index != -1 ? index : device_among(second, rest...);
}

// `dtypes` in ops.yaml, as a bit for each ScalarType.
template <class... Types>
constexpr uint64_t dtype_set(Types... types) {
  return ((uint64_t{1} << static_cast<int>(types)) | ...);
}

inline constexpr uint64_t kBool = dtype_set(at::kBool);
inline constexpr uint64_t kIntegral =
    dtype_set(at::kByte, at::kChar, at::kShort, at::kInt, at::kLong);
inline constexpr uint64_t kFloating = dtype_set(at::kHalf, at::kBFloat16, at::kFloat, at::kDouble);
inline constexpr uint64_t kComplex = dtype_set(at::kComplexFloat, at::kComplexDouble);
inline constexpr uint64_t kUnsigned = dtype_set(at::kUInt16, at::kUInt32, at::kUInt64);
inline constexpr uint64_t kFloat8 =
    dtype_set(at::kFloat8_e5m2, at::kFloat8_e4m3fn, at::kFloat8_e5m2fnuz, at::kFloat8_e4m3fnuz,
              at::kFloat8_e8m0fnu);
inline constexpr uint64_t kComplex32 = dtype_set(MAPDEV_COMPLEX32_TYPES);

inline void check_dtype(const char* op, ScalarType dtype, uint64_t supported) {
  TORCH_CHECK_NOT_IMPLEMENTED(supported & dtype_set(dtype), '"', op, "\" not implemented for '",
                              dtype, "'");
}

}  // namespace mapdev::ops
