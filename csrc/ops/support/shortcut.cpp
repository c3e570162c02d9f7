#include "ops/support/shortcut.h"

#include <ATen/MemoryOverlap.h>

namespace mapdev::ops {
namespace {

void launch_into(const Tensor& out, const Kernel& kernel, Shortcut::Inputs inputs,
                 at::ArrayRef<at::Scalar> scalars) {
  c10::SmallVector<Operand, 4> operands{writes(out)};
  for (const Tensor& input : inputs) operands.push_back(reads(input));
  const PointwiseArgs args = pointwise_args(inputs.begin()->get().scalar_type(), scalars);
  launch(kernel, std::as_bytes(std::span(&args, 1)), Operands(operands.data(), operands.size()));
}

}  // namespace

bool Shortcut::is_open(Inputs inputs) const {
  const Tensor& first = *inputs.begin();
  if (!first.is_privateuseone() || first.numel() == 0) return false;
  for (const Tensor& input : inputs) {
    if (!input.defined() || !input.is_contiguous()) return false;
    if (input.is_same(first)) continue;
    if (input.dtype() != first.dtype() || input.device() != first.device()) return false;
    if (input.sizes() != first.sizes()) return false;
  }
  return results_[int(first.scalar_type())].load().has_value();
}

void Shortcut::learn(Inputs inputs, const TensorIteratorBase& iter) {
  // A promotion teaches nothing, since the default float type can change.
  const ScalarType dtype = iter.common_dtype();
  if (std::ranges::any_of(inputs, [&](const Tensor& it) { return it.dtype() != dtype; })) return;
  results_[int(dtype)].store(iter.tensor_base(0).scalar_type(), std::memory_order_relaxed);
}

Tensor Shortcut::run(const Kernel& kernel, Inputs inputs, at::ArrayRef<at::Scalar> scalars) const {
  const Tensor& first = *inputs.begin();
  Tensor out = allocate(first.sizes(), *results_[int(first.scalar_type())].load());
  launch_into(out, kernel, inputs, scalars);
  return out;
}

void Shortcut::run_in_place(const Kernel& kernel, Inputs inputs,
                            at::ArrayRef<at::Scalar> scalars) const {
  const Tensor& self = *inputs.begin();
  for (const Tensor& input : inputs) at::assert_no_partial_overlap(self, input);
  launch_into(self, kernel, inputs, scalars);
}

}  // namespace mapdev::ops
