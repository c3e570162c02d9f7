// Softmax in its several forms: plain, logarithmic, safe and masked.
#include "kernels/nn/softmax.h"

#include <ATen/MemoryOverlap.h>

#include "ops/nn/checks.h"

namespace mapdev::ops {
namespace {

using namespace nn;
using kernels::SoftmaxKind;

void check_softmax_output(const Tensor& out, const Tensor& input) {
  TORCH_CHECK_NOT_IMPLEMENTED(input.is_floating_point() && input.element_size() > 1,
                              "\"softmax\" not implemented for '", input.scalar_type(), "'");
  at::assert_no_internal_overlap(out);
  at::assert_no_partial_overlap(out, input);
}

void launch_softmax(SoftmaxKind kind, const Tensor& self, int64_t dim, const Tensor& out) {
  const int wrapped = c10::maybe_wrap_dim(dim, self.dim());
  if (self.numel() == 0) return;
  check_softmax_output(out, self);
  launch(kernels::Softmax{wrapped, kind}, {writes(out), reads(self)});
}

void check_half_to_float(const Tensor& self, bool half_to_float) {
  TORCH_CHECK(!half_to_float || self.scalar_type() == at::kHalf,
              "conversion is supported for Half type only");
}

void launch_softmax_backward(SoftmaxKind kind, const Tensor& grad_output, const Tensor& output,
                             int64_t dim, const Tensor& grad_input) {
  expect_like("output", output, grad_output.sizes(), grad_output.scalar_type());
  const int wrapped = c10::maybe_wrap_dim(dim, output.dim());
  if (output.numel() == 0) return;
  check_softmax_output(grad_input, grad_output);
  check_softmax_output(grad_input, output);
  launch(kernels::SoftmaxBackward{wrapped, kind},
         {writes(grad_input), reads(grad_output), reads(output)});
}

// The mask in a shape that broadcasts to the input. Attention has two kinds of matrix for scores of
// shape (B, heads, L, L): one of queries by keys, and one of samples by keys.
Tensor broadcastable_mask(const Tensor& mask, const Tensor& input, std::optional<int64_t> type) {
  TORCH_CHECK(mask.scalar_type() == at::kBool, "Mask should be a boolean tensor");
  if (mask.dim() != 2 || input.dim() != 4 || type.value_or(2) == 2) {
    TORCH_CHECK(mask.sizes() == input.sizes(),
                "For mask_type == 2 mask shape should match input shape");
    return mask;
  }
  TORCH_CHECK(type == 0 || type == 1, "Mask Type should be 0 (src_mask) or 1 ",
              "(src_key_padding_mask), or 2 (default_mask)");
  if (type == 0) {
    TORCH_CHECK(mask.sizes() == input.sizes().slice(2),
                "For mask_type == 0 mask shape should be (L, L)");
    return mask;
  }
  TORCH_CHECK(mask.size(0) == input.size(0) && mask.size(1) == input.size(3),
              "For mask_type == 1 mask shape should be (B, L)");
  return mask.unsqueeze(1).unsqueeze(1);
}

}  // namespace

void _softmax(const Tensor& self, int64_t dim, bool half_to_float, const Tensor& out) {
  check_half_to_float(self, half_to_float);
  launch_softmax(SoftmaxKind::Plain, self, dim, out);
}

void _log_softmax(const Tensor& self, int64_t dim, bool half_to_float, const Tensor& out) {
  check_half_to_float(self, half_to_float);
  launch_softmax(SoftmaxKind::Log, self, dim, out);
}

Tensor _safe_softmax(const Tensor& self, int64_t dim, std::optional<ScalarType> dtype) {
  const Tensor input = dtype ? self.to(*dtype) : self;
  const Tensor out = allocate(input.sizes(), input.scalar_type());
  launch_softmax(SoftmaxKind::Safe, input, dim, out);
  return out;
}

void _softmax_backward_data(const Tensor& grad_output, const Tensor& output, int64_t dim,
                            ScalarType, const Tensor& grad_input) {
  launch_softmax_backward(SoftmaxKind::Plain, grad_output, output, dim, grad_input);
}

void _log_softmax_backward_data(const Tensor& grad_output, const Tensor& output, int64_t dim,
                                ScalarType, const Tensor& grad_input) {
  launch_softmax_backward(SoftmaxKind::Log, grad_output, output, dim, grad_input);
}

Tensor _masked_softmax(const Tensor& self, const Tensor& mask, std::optional<int64_t> dim,
                       std::optional<int64_t> mask_type) {
  const Tensor hidden = broadcastable_mask(mask, self, mask_type);
  return self.masked_fill(hidden, -INFINITY).softmax(dim.value_or(-1));
}

// A slice that is hidden throughout has an output of NaN, and yet a gradient of zero.
Tensor _masked_softmax_backward(const Tensor& grad_output, const Tensor& output, const Tensor& mask,
                                std::optional<int64_t> dim) {
  TORCH_CHECK(mask.sizes() == grad_output.sizes(), "Mask shape should match grad shape");
  TORCH_CHECK(mask.scalar_type() == at::kBool, "Mask should be a boolean tensor");
  const Tensor grad_input = allocate(mask.sizes(), grad_output.scalar_type());
  launch_softmax_backward(SoftmaxKind::Plain, grad_output.masked_fill(mask, 0),
                          output.masked_fill(mask, 0), dim.value_or(-1), grad_input);
  return grad_input.masked_fill_(mask, 0);
}

}  // namespace mapdev::ops
