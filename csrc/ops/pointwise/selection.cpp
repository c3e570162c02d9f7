// where and masked_fill, without the copies that PyTorch's own front ends make.
#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/ops/result_type.h>

#include "ops/pointwise/functor.h"

namespace mapdev::ops {
namespace {

// Unlike other pointwise ops, `where` takes any number of CPU scalars. The launch checks devices.
Tensor choose(const Tensor& out, const Tensor& condition, const Tensor& self, const Tensor& other) {
  if (condition.scalar_type() == at::kByte) {
    TORCH_WARN_ONCE("where received a uint8 condition tensor. This behavior is deprecated and ",
                    "will be removed in a future version of PyTorch. Use a boolean condition ",
                    "instead.");
    return choose(out, condition.to(at::kBool), self, other);
  }
  TORCH_CHECK(condition.scalar_type() == at::kBool,
              "where expected condition to be a boolean tensor, but got a tensor with dtype ",
              condition.scalar_type());
  const ScalarType dtype = at::result_type(self, other);
  TORCH_CHECK(!out.defined() || out.scalar_type() == dtype, "Expected out type to be ", dtype,
              " but got ", out.scalar_type());
  const at::Device device(runtime::kDeviceType, runtime::current_device());
  const auto iter = at::TensorIteratorConfig()
                        .check_all_same_dtype(false)
                        .check_all_same_device(false)
                        .declare_static_dtype_and_device(dtype, device)
                        .add_output(out)
                        .add_const_input(condition)
                        .add_const_input(self)
                        .add_const_input(other)
                        .build();
  launch_functor<struct Where>(
      dtype, {writes(iter.output()), reads(condition), gathers(self), gathers(other)});
  return iter.output();
}

void fill_masked(const Tensor& out, const Tensor& self, const Tensor& mask, const Tensor& value) {
  TORCH_CHECK(mask.scalar_type() == at::kBool,
              "masked_fill_ only supports boolean masks, but got mask with dtype ", mask.dtype());
  TORCH_CHECK(value.dim() == 0,
              "masked_fill_ only supports a 0-dimensional value tensor, but got tensor with ",
              value.dim(), " dimension(s).");
  TORCH_CHECK(!value.is_complex() || out.is_complex(), "value cannot be converted to type ",
              out.dtype(), " without overflow");
  TORCH_CHECK(at::is_expandable_to(mask.sizes(), out.sizes()), "output with shape ", out.sizes(),
              " doesn't match the broadcast shape ",
              at::infer_size_dimvector(out.sizes(), mask.sizes()));
  at::assert_no_partial_overlap(out, mask);
  // The copies of an element in an expanded tensor are filled together, if any one is masked.
  for (int64_t dim = 0; dim < out.dim(); ++dim) {
    if (out.stride(dim) != 0 || out.size(dim) <= 1 || out.numel() == 0) continue;
    const Tensor single = out.narrow(dim, 0, 1);
    return fill_masked(single, single, mask.expand(out.sizes()).any(dim, true), value);
  }
  // What the mask spares is only passed on, so `self` may be unwritten.
  launch_functor<struct Where>(out.scalar_type(),
                               {writes(out), reads(mask), reads(value), copies(self)});
}

}  // namespace

Tensor where(const Tensor& condition, const Tensor& self, const Tensor& other) {
  return choose(Tensor(), condition, self, other);
}

Tensor& where_out(const Tensor& condition, const Tensor& self, const Tensor& other, Tensor& out) {
  choose(out, condition, self, other);
  return out;
}

Tensor masked_fill(const Tensor& self, const Tensor& mask, const Tensor& value) {
  const Tensor out =
      allocate(at::infer_size_dimvector(mask.sizes(), self.sizes()), self.scalar_type());
  fill_masked(out, self, mask, value);
  return out;
}

Tensor masked_fill(const Tensor& self, const Tensor& mask, const at::Scalar& value) {
  return ops::masked_fill(self, mask, host_scalar(value, self.scalar_type()));
}

Tensor& masked_fill_(Tensor& self, const Tensor& mask, const Tensor& value) {
  if (at::has_internal_overlap(self) == at::MemOverlap::Yes) {
    TORCH_WARN(
        "Use of masked_fill_ on expanded tensors is deprecated. Please clone() the tensor "
        "before performing this operation.");
  }
  fill_masked(self, self, mask, value);
  return self;
}

Tensor& masked_fill_(Tensor& self, const Tensor& mask, const at::Scalar& value) {
  return ops::masked_fill_(self, mask, host_scalar(value, self.scalar_type()));
}

}  // namespace mapdev::ops
