// The losses of classification: the negative log-likelihood, and the two hinge losses.
#include "kernels/nn/loss.h"

#include <ATen/MemoryOverlap.h>
#include <ATen/core/Reduction.h>
#include <ATen/native/LossMulti.h>

#include "ops/nn/checks.h"

namespace mapdev::ops {
namespace {

using namespace nn;
using kernels::Hinge;
using kernels::LossReduction;

LossReduction loss_reduction(int64_t mode) {
  TORCH_CHECK(mode >= 0 && mode < at::Reduction::END, mode, " is not a valid reduction");
  return static_cast<LossReduction>(mode);
}

// The arguments of a loss, with a batch dimension even if the caller's had none.
struct NllArguments {
  Tensor scores, target;
  LossReduction reduction;

  NllArguments(const Tensor& self, const Tensor& labels, const Tensor& weight, int64_t mode)
      : scores(self), target(labels), reduction(loss_reduction(mode)) {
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

Hinge multiclass_hinge(const Tensor& self, const Tensor& target, const at::Scalar& p,
                       const at::Scalar& margin, const OptionalTensor& weight, int64_t reduction) {
  TORCH_CHECK(p.toInt() == 1 || p.toInt() == 2, "only p == 1 and p == 2 supported");
  Hinge hinge{.reduction = loss_reduction(reduction),
              .multilabel = false,
              .squared = p.toInt() == 2,
              .margin = margin.toDouble()};
  at::native::multi_margin_loss_shape_check(hinge.samples, hinge.classes, self.dim(), self, target,
                                            weight);
  expect_dtype(target, at::kLong);
  expect_dtype(or_undefined(weight), self.scalar_type());
  return hinge;
}

Hinge multilabel_hinge(const Tensor& self, const Tensor& target, int64_t reduction) {
  Hinge hinge{.reduction = loss_reduction(reduction), .multilabel = true};
  at::native::multilabel_margin_loss_shape_check(hinge.samples, hinge.classes, self.dim(), self,
                                                 target);
  expect_dtype(target, at::kLong);
  return hinge;
}

Tensor hinge_loss(const Hinge& hinge, const Tensor& self, const Tensor& target,
                  const OptionalTensor& weight, const Tensor& is_target = {}) {
  const bool is_batch = target.dim() > (hinge.multilabel ? 1 : 0);
  const Tensor out = is_batch && hinge.reduction == LossReduction::None
                         ? allocate({hinge.samples}, self.scalar_type())
                         : allocate({}, self.scalar_type());
  launch(kernels::MarginLoss{hinge},
         {reads(self), reads(target), reads(weight), writes(out), writes(is_target)});
  return out;
}

Tensor hinge_gradient(const Hinge& hinge, const Tensor& grad_output, const Tensor& self,
                      const Tensor& target, const OptionalTensor& weight) {
  const int64_t losses = hinge.reduction == LossReduction::None ? hinge.samples : 1;
  TORCH_CHECK(grad_output.numel() == losses, "Expected grad_output to have ", losses,
              " elements, but got one of size ", grad_output.sizes());
  expect_dtype(grad_output, self.scalar_type());
  const Tensor grad_input = allocate(self.sizes(), self.scalar_type());
  launch(kernels::MarginLossBackward{hinge},
         {reads(self), reads(target), reads(weight), reads(grad_output), writes(grad_input)});
  return grad_input;
}

}  // namespace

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

Tensor multi_margin_loss(const Tensor& self, const Tensor& target, const at::Scalar& p,
                         const at::Scalar& margin, const OptionalTensor& weight,
                         int64_t reduction) {
  return hinge_loss(multiclass_hinge(self, target, p, margin, weight, reduction), self, target,
                    weight);
}

Tensor multi_margin_loss_backward(const Tensor& grad_output, const Tensor& self,
                                  const Tensor& target, const at::Scalar& p,
                                  const at::Scalar& margin, const OptionalTensor& weight,
                                  int64_t reduction) {
  return hinge_gradient(multiclass_hinge(self, target, p, margin, weight, reduction), grad_output,
                        self, target, weight);
}

std::tuple<Tensor, Tensor> multilabel_margin_loss_forward(const Tensor& self, const Tensor& target,
                                                          int64_t reduction) {
  const Hinge hinge = multilabel_hinge(self, target, reduction);
  const Tensor is_target = allocate(target.sizes(), self.scalar_type());
  return {hinge_loss(hinge, self, target, {}, is_target), is_target};
}

// Reading the targets tells the kernel all that `is_target` would.
Tensor multilabel_margin_loss_backward(const Tensor& grad_output, const Tensor& self,
                                       const Tensor& target, int64_t reduction,
                                       const Tensor& is_target) {
  expect_like("is_target", is_target, target.sizes(), self.scalar_type());
  return hinge_gradient(multilabel_hinge(self, target, reduction), grad_output, self, target, {});
}

}  // namespace mapdev::ops
