// Allocates, checks or resizes an op's outputs, as its meta function describes them.
#pragma once

#include <ATen/TensorIterator.h>

#include "ops/support/front_end.h"

namespace mapdev::ops {

using at::TensorIteratorBase;

// Makes an `out=` form from the functional one.
const Tensor& copy_result(const Tensor& out, const Tensor& result);

enum class Variant { Functional, InPlace, Out };

// The outputs of a structured op, which its meta function describes one by one.
class Outputs {
 public:
  Outputs(Variant variant, std::initializer_list<Tensor> given);

  // With `strict`, the kernel relies on those strides, and gets a stand-in if `out` has others.
  void set(int64_t index, IntArrayRef sizes, IntArrayRef strides, at::TensorOptions options,
           bool strict);
  const Tensor& for_kernel(int64_t index) const {
    return stand_ins_[index].defined() ? stand_ins_[index] : tensors_[index];
  }
  Tensor finish(int64_t index);

 private:
  static constexpr int kMost = 4;

  const Variant variant_;
  std::array<Tensor, kMost> tensors_, stand_ins_;
};

// Completes one of PyTorch's meta classes, which leave allocation to the backend.
template <class Meta>
struct Structured : Meta {
  explicit Structured(Variant variant, std::initializer_list<Tensor> given = {})
      : outputs(variant, given) {}

  void set_output_strided(int64_t index, IntArrayRef sizes, IntArrayRef strides,
                          at::TensorOptions options) override {
    set(index, sizes, strides, options, true);
  }
  void set_output_raw_strided(int64_t index, IntArrayRef sizes, IntArrayRef strides,
                              at::TensorOptions options) override {
    set(index, sizes, strides, options, false);
  }
  const Tensor& maybe_get_output(int64_t index) override { return outputs.for_kernel(index); }

  Outputs outputs;

 private:
  void set(int64_t index, IntArrayRef sizes, IntArrayRef strides, at::TensorOptions options,
           bool strict) {
    outputs.set(index, sizes, strides, options, strict);
    if constexpr (std::derived_from<Meta, TensorIteratorBase>) {
      TensorIteratorBase::set_output_raw_strided(index, sizes, strides, options);
    }
  }
};

}  // namespace mapdev::ops
