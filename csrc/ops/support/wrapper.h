// What the generated wrappers are made of. PyTorch generates the like for CUDA, in
// RegisterCUDA.cpp; a hand-registered kernel gets no device guard and no device check.
#pragma once

#include <ATen/core/op_registration/adaption.h>

#include "ops/support/pointwise.h"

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
inline constexpr uint64_t kComplex32 = dtype_set(at::kComplexHalf);

inline void check_dtype(const char* op, ScalarType dtype, uint64_t supported) {
  TORCH_CHECK_NOT_IMPLEMENTED(supported & dtype_set(dtype), '"', op, "\" not implemented for '",
                              dtype, "'");
}

// Makes an `out=` form from the functional one.
const Tensor& copy_result(const Tensor& out, const Tensor& result);

enum class Variant { Functional, InPlace, Out };

// The outputs of a structured op, which its meta function describes one by one.
class Outputs {
 public:
  Outputs(Variant variant, std::initializer_list<Tensor> given);

  // With `strict`, the kernel relies on those strides, and gets a stand-in if `out` has others.
  void set(int64_t index, IntArrayRef sizes, IntArrayRef strides, at::TensorOptions options,
           bool strict);
  const Tensor& for_kernel(int64_t index) const {
    return stand_ins_[index].defined() ? stand_ins_[index] : tensors_[index];
  }
  Tensor finish(int64_t index);

 private:
  static constexpr int kMost = 4;

  const Variant variant_;
  std::array<Tensor, kMost> tensors_, stand_ins_;
};

// Completes one of PyTorch's meta classes, which leave allocation to the backend.
template <class Meta>
struct Structured final : Meta {
  explicit Structured(Variant variant, std::initializer_list<Tensor> given = {})
      : outputs(variant, given) {}

  void set_output_strided(int64_t index, IntArrayRef sizes, IntArrayRef strides,
                          at::TensorOptions options) override {
    set(index, sizes, strides, options, true);
  }
  void set_output_raw_strided(int64_t index, IntArrayRef sizes, IntArrayRef strides,
                              at::TensorOptions options) override {
    set(index, sizes, strides, options, false);
  }
  const Tensor& maybe_get_output(int64_t index) override { return outputs.for_kernel(index); }

  Outputs outputs;

 private:
  void set(int64_t index, IntArrayRef sizes, IntArrayRef strides, at::TensorOptions options,
           bool strict) {
    outputs.set(index, sizes, strides, options, strict);
    if constexpr (std::derived_from<Meta, TensorIteratorBase>) {
      TensorIteratorBase::set_output_raw_strided(index, sizes, strides, options);
    }
  }
};

}  // namespace mapdev::ops
