// Spares the commonest pointwise calls their TensorIterator, which takes longer to build than a
// small kernel takes to run.
//
// Inputs that are contiguous, and alike in shape, dtype and device, leave nothing to broadcast or
// to promote. What the op's checks say of them depends on the dtype alone, so one call that took
// the long way speaks for all later ones.
#pragma once

#include "ops/support/pointwise.h"

namespace mapdev::ops {

// Each wrapper has its own.
class Shortcut {
 public:
  using Inputs = std::initializer_list<std::reference_wrapper<const Tensor>>;

  bool is_open(Inputs inputs) const;
  // Takes note of a call that has passed the checks.
  void learn(Inputs inputs, const TensorIteratorBase& iter);

  Tensor run(const Kernel& kernel, Inputs inputs, at::ArrayRef<at::Scalar> scalars) const;
  void run_in_place(const Kernel& kernel, Inputs inputs, at::ArrayRef<at::Scalar> scalars) const;

 private:
  // The result's dtype, for each dtype of the inputs.
  std::atomic<std::optional<ScalarType>> results_[c10::NumScalarTypes];
};

// The `alpha` that suits every dtype. 1.0 and True do not.
inline bool is_plain_one(const at::Scalar& alpha) {
  return alpha.type() == at::kLong && alpha.toLong() == 1;
}

}  // namespace mapdev::ops
