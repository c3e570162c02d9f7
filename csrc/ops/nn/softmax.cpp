// The two halves of cross-entropy: softmax in its several forms, and the negative log-likelihood.
#include "kernels/nn/softmax.h"

#include <ATen/MemoryOverlap.h>
#include <ATen/core/Reduction.h>

#include "kernels/nn/nll_loss.h"
#include "ops/nn/checks.h"

namespace mapdev::ops {
namespace {

using namespace nn;
using kernels::LossReduction;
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

// The arguments of a loss, with a batch dimension even if the caller's had none.
struct NllArguments {
  Tensor scores, target;
  LossReduction reduction;

  NllArguments(const Tensor& self, const Tensor& labels, const Tensor& weight, int64_t mode)
      : scores(self), target(labels), reduction(static_cast<LossReduction>(mode)) {
    TORCH_CHECK(mode >= 0 && mode < at::Reduction::END, mode, " is not a valid reduction");
    TORCH_CHECK(target.scalar_type() == at::kLong || target.scalar_type() == at::kByte,
                "expected target dtype to be Long or Byte, but got ", target.scalar_type());
    if (self.dim() == 1) {
      TORCH_CHECK_VALUE(target.numel() == 1, "For 1D input, 1D target must have size 1, but got ",
                        "target size: ", target.numel());
      scores = self.unsqueeze(0);
      target = labels.view({1});
      if (reduction == LossReduction::None) reduction = LossReduction::Sum;
    }
    TORCH_CHECK(target.dim() == scores.dim() - 1 && target.size(0) == scores.size(0) &&
                    target.sizes().slice(1) == scores.sizes().slice(2),
                "size mismatch (got input: ", self.sizes(), ", target: ", labels.sizes(), ")");
    TORCH_CHECK(!weight.defined() || weight.numel() == scores.size(1),
                "weight tensor should be defined either for all or no classes");
    expect_dtype(weight, self.scalar_type());
  }
};

void launch_nll_loss(const NllArguments& loss, const Tensor& weight, int64_t ignore_index,
                     const Tensor& out, const Tensor& total_weight) {
  at::assert_no_internal_overlap(out);
  launch(
      kernels::NllLoss{loss.reduction, ignore_index},
      {writes(out), writes(total_weight), reads(loss.scores), reads(loss.target), reads(weight)});
}

// The scores of `loss` are the gradient to write.
void launch_nll_loss_backward(const NllArguments& loss, const Tensor& grad_output,
                              const Tensor& weight, int64_t ignore_index,
                              const Tensor& total_weight) {
  const ScalarType dtype = loss.scores.scalar_type();
  if (loss.reduction == LossReduction::None) {
    expect_like("grad_output", grad_output, loss.target.sizes(), dtype);
  } else {
    TORCH_CHECK(grad_output.dim() <= 1 && grad_output.numel() == 1,
                "Expected a single element grad_output tensor, but got: ", grad_output.sizes());
    expect_dtype(grad_output, dtype);
  }
  TORCH_CHECK(total_weight.numel() == 1, "expected total_weight to be a single element tensor, ",
              "got: ", total_weight.sizes(), " (", total_weight.numel(), " elements)");
  at::assert_no_internal_overlap(loss.scores);
  loss.scores.zero_();
  launch(kernels::NllLossBackward{loss.reduction, ignore_index},
         {scatters(loss.scores), reads(grad_output), reads(loss.target), reads(weight),
          reads(total_weight)});
}

void check_spatial_loss(const Tensor& self, const Tensor& target) {
  TORCH_CHECK(target.dim() == 3, "only batches of spatial targets supported (3D tensors) but got ",
              "targets of dimension: ", target.dim());
  TORCH_CHECK(self.dim() == 4, "only batches of spatial inputs supported (4D tensors), but got ",
              "input of dimension: ", self.dim());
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

void nll_loss_forward(const Tensor& self, const Tensor& target, at::OptionalTensorRef weight,
                      int64_t reduction, int64_t ignore_index, const Tensor& out,
                      const Tensor& total_weight) {
  launch_nll_loss({self, target, *weight, reduction}, *weight, ignore_index, out, total_weight);
}

void nll_loss_backward(const Tensor& grad_output, const Tensor&, const Tensor& target,
                       at::OptionalTensorRef weight, int64_t reduction, int64_t ignore_index,
                       const Tensor& total_weight, const Tensor& grad_input) {
  launch_nll_loss_backward({grad_input, target, *weight, reduction}, grad_output, *weight,
                           ignore_index, total_weight);
}

std::tuple<Tensor, Tensor> nll_loss2d_forward(const Tensor& self, const Tensor& target,
                                              const OptionalTensor& weight, int64_t reduction,
                                              int64_t ignore_index) {
  check_spatial_loss(self, target);
  const NllArguments loss(self, target, or_undefined(weight), reduction);
  const bool reduces = loss.reduction != LossReduction::None;
  const Tensor out = allocate(reduces ? IntArrayRef() : target.sizes(), self.scalar_type());
  const Tensor total_weight = allocate({}, self.scalar_type());
  launch_nll_loss(loss, or_undefined(weight), ignore_index, out, total_weight);
  return {out, total_weight};
}

Tensor nll_loss2d_backward(const Tensor& grad_output, const Tensor& self, const Tensor& target,
                           const OptionalTensor& weight, int64_t reduction, int64_t ignore_index,
                           const Tensor& total_weight) {
  check_spatial_loss(self, target);
  const Tensor grad_input = allocate(self.sizes(), self.scalar_type());
  launch_nll_loss_backward({grad_input, target, or_undefined(weight), reduction}, grad_output,
                           or_undefined(weight), ignore_index, total_weight);
  return grad_input;
}

}  // namespace mapdev::ops
