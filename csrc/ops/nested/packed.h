// A strided nested tensor keeps its components in one buffer on the device, and their sizes and
// strides on the host. An op on its last dimensions is therefore a dense op on the buffer.
#pragma once

#include <ATen/NestedTensorImpl.h>

#include "ops/support/front_end.h"

namespace mapdev::ops {

class PackedRows {
 public:
  // Every component must end in dimensions of the sizes `row`.
  PackedRows(const Tensor& nested, IntArrayRef row);

  // The rows of all components, one after the other, as a dense tensor.
  const Tensor& rows() const { return rows_; }
  // The size of each component's first dimension.
  std::vector<int64_t> lengths() const;
  // A nested tensor of the same sizes, which takes the memory of `rows`, a new tensor.
  Tensor nest(const Tensor& rows) const;

 private:
  const at::native::NestedTensorImpl& impl() const;

  Tensor nested_, rows_;
};

}  // namespace mapdev::ops
