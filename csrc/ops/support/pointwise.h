// Launches a pointwise functor on the operands of a TensorIterator, which has already broadcast
// them, promoted their types and allocated the outputs.
#pragma once

#include "abi/pointwise.h"
#include "ops/support/outputs.h"

namespace mapdev::ops {

// The dtype of an op's result: `result` in ops.yaml.
enum class Result {
  Promoted,  // That of the inputs, promoted.
  Float,     // The same, but integers become the default float type.
  Bool,
};

// For ops that have no meta function to build their iterator. `out` may be undefined.
// It borrows the inputs.
struct PointwiseIterator final : Structured<TensorIteratorBase> {
  PointwiseIterator(Result result, const Tensor& out,
                    std::initializer_list<std::reference_wrapper<const Tensor>> inputs);
};

// `scalars` become the functor's fields, in order.
PointwiseArgs pointwise_args(ScalarType dtype, at::ArrayRef<at::Scalar> scalars);

void launch_pointwise(const Kernel& kernel, const TensorIteratorBase& iter,
                      at::ArrayRef<at::Scalar> scalars = {});

// A functor is named, not included, so that editing one rebuilds no front end:
//   launch_pointwise<struct Add>(iter, {alpha});
template <class Functor>
void launch_pointwise(const TensorIteratorBase& iter, at::ArrayRef<at::Scalar> scalars = {}) {
  launch_pointwise(kernel_for<Functor>(), iter, scalars);
}

}  // namespace mapdev::ops
