#include "ops/support/outputs.h"

#include <ATen/native/Resize.h>

namespace mapdev::ops {
namespace {

void check_out(const Tensor& out, ScalarType dtype, at::Device device) {
  TORCH_CHECK(out.scalar_type() == dtype, "Expected out tensor to have dtype ",
              c10::scalarTypeToTypeMeta(dtype), ", but got ", out.dtype(), " instead");
  TORCH_CHECK(out.device() == device, "Expected out tensor to have device ", device, ", but got ",
              out.device(), " instead");
}

}  // namespace

const Tensor& copy_result(const Tensor& out, const Tensor& result) {
  check_out(out, result.scalar_type(), result.device());
  if (at::native::resize_output(out, result.sizes()) && result.is_non_overlapping_and_dense()) {
    out.as_strided_(result.sizes(), result.strides());
  }
  return out.copy_(result);
}

Outputs::Outputs(Variant variant, std::initializer_list<Tensor> given) : variant_(variant) {
  TORCH_INTERNAL_ASSERT(given.size() <= kMost);
  std::ranges::copy(given, tensors_.begin());
}

void Outputs::set(int64_t index, IntArrayRef sizes, IntArrayRef strides, at::TensorOptions options,
                  bool strict) {
  const ScalarType dtype = options.dtype().toScalarType();
  Tensor& out = tensors_.at(index);
  switch (variant_) {
    case Variant::Functional:
      out = strides.empty() ? allocate(sizes, dtype, options.memory_format_opt())
                            : allocate_strided(sizes, strides, dtype);
      return;
    case Variant::InPlace:
      TORCH_CHECK(out.scalar_type() == dtype, "Bad in-place call: input tensor dtype ", out.dtype(),
                  " and output tensor dtype ", options.dtype(), " should match");
      TORCH_CHECK(out.sizes() == sizes, "Bad in-place call: input tensor size ", out.sizes(),
                  " and output tensor size ", sizes, " should match");
      break;
    case Variant::Out:
      check_out(out, dtype, options.device());
      // An `out` that already had the right size keeps its strides.
      if (!at::native::resize_output(out, sizes)) break;
      if (!strides.empty()) {
        out.as_strided_(sizes, strides);
      } else if (options.memory_format_opt()) {
        out.unsafeGetTensorImpl()->empty_tensor_restride(*options.memory_format_opt());
      }
      break;
  }
  if (strict && out.strides() != strides) {
    stand_ins_[index] = allocate_strided(sizes, strides, dtype);
  }
}

Tensor Outputs::finish(int64_t index) {
  if (stand_ins_[index].defined()) tensors_[index].copy_(stand_ins_[index]);
  return std::move(tensors_[index]);
}

}  // namespace mapdev::ops
