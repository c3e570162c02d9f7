// Connectionist temporal classification. Its lengths set the shape of a result, so, as on CUDA, the
// overloads that take them as tensors first bring them to the host.
#include <ATen/OpMathType.h>
#include <ATen/ops/from_blob.h>

#include "kernels/nn/loss.h"
#include "ops/nn/checks.h"

namespace mapdev::ops {
namespace {

using namespace nn;

// What both passes work out from the lengths, once they are checked.
struct CtcLayout {
  Tensor extents;
  at::DimVector alpha_sizes;

  CtcLayout(const Tensor& log_probs, const Tensor& targets, IntArrayRef input_lengths,
            IntArrayRef target_lengths, int64_t blank) {
    TORCH_CHECK(log_probs.numel() > 0, "log_probs tensor must not be empty");
    TORCH_CHECK(log_probs.dim() == 3, "Expected 3-dimensional tensor, but got ", log_probs.dim(),
                "-dimensional tensor for argument #1 'log_probs'");
    TORCH_CHECK(targets.dim() == 1 || targets.dim() == 2, "Expected 1 to 2 dimensions, but got ",
                targets.dim(), "-dimensional tensor for argument #2 'targets'");
    TORCH_CHECK(targets.scalar_type() == at::kLong || targets.scalar_type() == at::kInt,
                "Expected tensor for argument #2 'targets' to have scalar type Int or Long; but ",
                "got ", targets.scalar_type(), " instead");
    const int64_t steps = log_probs.size(0), samples = log_probs.size(1);
    TORCH_CHECK(blank >= 0 && blank < log_probs.size(2), "blank must be in label range");
    TORCH_CHECK(std::ssize(input_lengths) == samples, "input_lengths must be of size batch_size");
    TORCH_CHECK(std::ssize(target_lengths) == samples, "target_lengths must be of size batch_size");

    const bool is_padded = targets.dim() == 2;
    std::vector<int64_t> rows;
    int64_t start = 0, longest = 0;
    for (int64_t sample = 0; sample < samples; ++sample) {
      const int64_t inputs = input_lengths[sample], labels = target_lengths[sample];
      TORCH_CHECK(inputs >= 0, "Expected input_lengths to have value at least 0, but got value ",
                  inputs);
      TORCH_CHECK(inputs <= steps, "Expected input_lengths to have value at most ", steps,
                  ", but got value ", inputs);
      TORCH_CHECK(labels >= 0, "Expected target_lengths to have value at least 0, but got value ",
                  labels);
      TORCH_CHECK(labels <= targets.size(-1), "Expected tensor to have size at least ", labels,
                  " at dimension ", targets.dim() - 1, ", but got size ", targets.size(-1),
                  " for argument #2 'targets'");
      rows.insert(rows.end(), {inputs, labels, start});
      start += is_padded ? targets.size(1) : labels;
      longest = std::max(longest, labels);
    }
    const int64_t expected = is_padded ? samples : start;
    TORCH_CHECK(targets.size(0) == expected, "Expected tensor to have size ", expected,
                " at dimension 0, but got size ", targets.size(0), " for argument #2 'targets'");

    extents = allocate({samples, 3}, at::kLong);
    extents.copy_(at::from_blob(rows.data(), {samples, 3}, at::kLong), /*non_blocking=*/true);
    alpha_sizes = {samples, steps, 2 * longest + 1};
  }
};

}  // namespace

std::tuple<Tensor, Tensor> _ctc_loss(const Tensor& log_probs, const Tensor& targets,
                                     IntArrayRef input_lengths, IntArrayRef target_lengths,
                                     int64_t blank, bool /*zero_infinity*/) {
  const CtcLayout layout(log_probs, targets, input_lengths, target_lengths, blank);
  const Tensor loss = allocate({log_probs.size(1)}, log_probs.scalar_type());
  const Tensor log_alpha = allocate(layout.alpha_sizes, at::toOpMathType(log_probs.scalar_type()));
  launch(kernels::CtcLoss{blank}, {reads(log_probs), reads(targets), reads(layout.extents),
                                   writes(log_alpha), writes(loss)});
  return {loss, log_alpha};
}

// The kernel takes the loss from log_alpha, where a half type has not rounded it.
Tensor _ctc_loss_backward(const Tensor& grad, const Tensor& log_probs, const Tensor& targets,
                          IntArrayRef input_lengths, IntArrayRef target_lengths,
                          const Tensor& /*loss*/, const Tensor& log_alpha, int64_t blank,
                          bool zero_infinity) {
  const CtcLayout layout(log_probs, targets, input_lengths, target_lengths, blank);
  const ScalarType dtype = log_probs.scalar_type();
  expect_like("grad", grad, {log_probs.size(1)}, dtype);
  expect_like("log_alpha", log_alpha, layout.alpha_sizes, at::toOpMathType(dtype));
  const Tensor grad_log_probs = allocate(log_probs.sizes(), dtype);
  launch(kernels::CtcLossBackward{blank, zero_infinity},
         {reads(log_probs), reads(targets), reads(layout.extents), reads(log_alpha.contiguous()),
          reads(grad), writes(grad_log_probs)});
  return grad_log_probs;
}

}  // namespace mapdev::ops
