// What every front end needs. A front end checks its arguments, allocates the outputs and launches
// kernels. It never reads a tensor's data.
//
// The build finds one by its op's name and declares it in the generated code. For a structured op,
// PyTorch's meta function has already checked and allocated, and the front end takes the arguments
// of that op's `impl`, after the TensorIterator if it has one. Others take the schema's arguments.
#pragma once

#include <ATen/core/Tensor.h>

#include "abi/dtype.h"
#include "runtime/launch.h"
#include "runtime/versions.h"

namespace mapdev::ops {

using at::IntArrayRef;
using at::ScalarType;
using at::Tensor;
using runtime::accumulates;
using runtime::copies;
using runtime::dtype_of;
using runtime::gathers;
using runtime::kernel_for;
using runtime::launch;
using runtime::reads;
using runtime::scatters;
using runtime::updates;
using runtime::writes;

// A scalar argument in the form that kernels take.
Scalar to_scalar(const at::Scalar& value);

// `value` as a 0-dim CPU tensor, which a launch passes by value. Raises, as the CPU does, if it
// does not fit in `dtype`.
Tensor host_scalar(const at::Scalar& value, ScalarType dtype);

// Kernels cast any dtype, so a front end must refuse what the CPU would. Passes an undefined
// tensor.
inline void expect_dtype(const Tensor& tensor, ScalarType dtype) {
  TORCH_CHECK(!tensor.defined() || tensor.scalar_type() == dtype, "expected scalar type ", dtype,
              " but found ", tensor.scalar_type());
}

// For a kernel that needs a dense output, when the caller's `out=` tensor may have any strides.
class DenseOutput {
 public:
  explicit DenseOutput(const Tensor& out, at::MemoryFormat format = at::MemoryFormat::Contiguous);

  operator const Tensor&() const { return dense_; }
  const Tensor& operator*() const { return dense_; }
  // Call after the launch.
  void finish() const;

 private:
  const Tensor& out_;
  const Tensor dense_;
};

// Allocation without a trip through the dispatcher, on the current device.
Tensor allocate(IntArrayRef sizes, ScalarType dtype,
                std::optional<at::MemoryFormat> format = std::nullopt);
Tensor allocate_strided(IntArrayRef sizes, IntArrayRef strides, ScalarType dtype);

}  // namespace mapdev::ops
