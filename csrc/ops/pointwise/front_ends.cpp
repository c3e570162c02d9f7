// The pointwise ops that need more than a generated wrapper, and whose front end in PyTorch is
// specific to a device or makes copies that the engine has no need of.
#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/ScalarOps.h>
#include <ATen/core/Reduction.h>
#include <ATen/native/Gelu.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/kaiser_window_native.h>
#include <ATen/ops/result_type.h>

#include "ops/pointwise/functor.h"

namespace mapdev::ops {
namespace {

bool uses_tanh(std::string_view approximate) {
  return at::native::get_gelutype_enum(approximate) == at::native::GeluType::Tanh;
}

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

// Two passes, because a narrow integer must wrap before it is clamped.
Tensor add_and_rectify(const Tensor& out, const Tensor& self, const Tensor& other,
                       const at::Scalar& alpha) {
  const PointwiseIterator iter(Result::Promoted, out, {self, other});
  const ScalarType dtype = iter.common_dtype();
  const at::Scalar largest = largest_finite(dtype);
  launch_pointwise<struct Add>(iter, {scalar_as(dtype, alpha)});
  launch_functor<struct ClampScalar>(dtype, {writes(iter.output()), reads(iter.output())},
                                     {0, largest});
  return iter.output();
}

// For the ops that ignore dimensions of size 1 and promote nothing. The result is like `inputs[0]`.
template <class Functor>
Tensor apply_squeezed(at::TensorList inputs, at::ArrayRef<at::Scalar> scalars = {}) {
  const Tensor result = at::empty_like(inputs[0]);
  at::TensorIteratorConfig config;
  config.resize_outputs(false).add_owned_output(result.squeeze());
  for (const Tensor& input : inputs) config.add_owned_const_input(input.squeeze());
  launch_pointwise<Functor>(config.build(), scalars);
  return result;
}

Tensor weighted(const Tensor& values, const std::optional<Tensor>& weight) {
  return weight && weight->defined() ? values.mul_(*weight) : values;
}

}  // namespace

void add(TensorIteratorBase& iter, const Tensor&, const Tensor&, const at::Scalar& alpha,
         const Tensor&) {
  launch_pointwise<struct Add>(iter, {scalar_as(iter.common_dtype(), alpha)});
}

void sub(TensorIteratorBase& iter, const Tensor&, const Tensor&, const at::Scalar& alpha,
         const Tensor&) {
  launch_pointwise<struct Sub>(iter, {scalar_as(iter.common_dtype(), alpha)});
}

Tensor _add_relu(const Tensor& self, const Tensor& other, const at::Scalar& alpha) {
  return add_and_rectify(Tensor(), self, other, alpha);
}

Tensor _add_relu(const Tensor& self, const at::Scalar& other, const at::Scalar& alpha) {
  return add_and_rectify(Tensor(), self, at::native::wrapped_scalar_tensor(other), alpha);
}

Tensor& _add_relu_(Tensor& self, const Tensor& other, const at::Scalar& alpha) {
  add_and_rectify(self, self, other, alpha);
  return self;
}

Tensor& _add_relu_(Tensor& self, const at::Scalar& other, const at::Scalar& alpha) {
  return ops::_add_relu_(self, at::native::wrapped_scalar_tensor(other), alpha);
}

Tensor& _add_relu_out(const Tensor& self, const Tensor& other, const at::Scalar& alpha,
                      Tensor& out) {
  add_and_rectify(out, self, other, alpha);
  return out;
}

void nextafter(TensorIteratorBase& iter, const Tensor&, const Tensor&, const Tensor&) {
  const ScalarType dtype = iter.common_dtype();
  launch_pointwise<struct Nextafter>(iter, {dtype == at::kHalf, dtype == at::kBFloat16});
}

// uint64 is computed as int64, in which half of its values would look negative.
void signbit(TensorIteratorBase& iter, const Tensor& self, const Tensor& out) {
  if (self.scalar_type() == at::kUInt64) return void(out.zero_());
  launch_pointwise<struct Signbit>(iter);
}

// PyTorch's function calls our stub, as do the overloads that are not listed.
Tensor kaiser_window(int64_t length, bool periodic, double beta, std::optional<ScalarType> dtype,
                     std::optional<at::Layout> layout, std::optional<at::Device> device,
                     std::optional<bool> pin_memory) {
  return at::native::kaiser_window(length, periodic, beta, dtype, layout, device, pin_memory);
}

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
  fill_masked(self, self, mask, value);
  return self;
}

Tensor& masked_fill_(Tensor& self, const Tensor& mask, const at::Scalar& value) {
  return ops::masked_fill_(self, mask, host_scalar(value, self.scalar_type()));
}

void gelu(TensorIteratorBase& iter, const Tensor&, std::string_view approximate, const Tensor&) {
  if (uses_tanh(approximate)) return launch_pointwise<struct GeluTanh>(iter);
  launch_pointwise<struct Gelu>(iter);
}

void gelu_backward(TensorIteratorBase& iter, const Tensor&, const Tensor&,
                   std::string_view approximate, const Tensor&) {
  if (uses_tanh(approximate)) return launch_pointwise<struct GeluTanhBackward>(iter);
  launch_pointwise<struct GeluBackward>(iter);
}

std::tuple<Tensor, Tensor> log_sigmoid_forward(const Tensor& self) {
  const ScalarType dtype = self.scalar_type();
  const Tensor out = allocate(self.sizes(), dtype), buffer = allocate(self.sizes(), dtype);
  launch_functor<struct LogSigmoid>(dtype, {writes(out), writes(buffer), reads(self)});
  return {out, buffer};
}

Tensor log_sigmoid_backward(const Tensor& grad, const Tensor& self, const Tensor&) {
  const PointwiseIterator iter(Result::Promoted, Tensor(), {grad, self});
  launch_pointwise<struct LogSigmoidBackward>(iter);
  return iter.output();
}

// The iterator is of no use: it borrowed the two halves, and they died with the meta function.
void glu(TensorIteratorBase&, const Tensor& self, int64_t dim, const Tensor& out) {
  const std::vector<Tensor> halves = self.chunk(2, dim);
  launch_functor<struct Glu>(self.scalar_type(), {writes(out), reads(halves[0]), reads(halves[1])});
}

Tensor glu_backward(const Tensor& grad, const Tensor& self, int64_t dim) {
  TORCH_CHECK(self.dim() > 0, "glu does not support 0-dimensional tensors");
  TORCH_CHECK(self.size(dim) % 2 == 0, "Halving dimension must be even, but dimension ",
              at::maybe_wrap_dim(dim, self.dim()), " is size ", self.size(dim));
  const Tensor result = allocate(self.sizes(), self.scalar_type());
  const std::vector<Tensor> outputs = result.chunk(2, dim), inputs = self.chunk(2, dim);
  launch_pointwise<struct GluBackward>(at::TensorIteratorConfig()
                                           .resize_outputs(false)
                                           .add_output(outputs[0])
                                           .add_output(outputs[1])
                                           .add_const_input(grad)
                                           .add_const_input(inputs[0])
                                           .add_const_input(inputs[1])
                                           .build());
  return result;
}

Tensor binary_cross_entropy(const Tensor& self, const Tensor& target,
                            const std::optional<Tensor>& weight, int64_t reduction) {
  const Tensor loss = weighted(apply_squeezed<struct BinaryCrossEntropy>({self, target}), weight);
  if (reduction == at::Reduction::None) return loss;
  return reduction == at::Reduction::Mean ? loss.mean() : loss.sum();
}

Tensor binary_cross_entropy_backward(const Tensor& grad, const Tensor& self, const Tensor& target,
                                     const std::optional<Tensor>& weight, int64_t reduction) {
  const double norm = reduction == at::Reduction::Mean ? 1.0 / self.numel() : 1.0;
  return weighted(apply_squeezed<struct BinaryCrossEntropyBackward>({self, target, grad}, {norm}),
                  weight);
}

}  // namespace mapdev::ops
