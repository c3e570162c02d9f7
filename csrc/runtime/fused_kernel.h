// A kernel that torch.compile generated. Its CUDA counterpart is a CUfunction from a cubin that
// Triton built. Once loaded, it is launched like any other.
#pragma once

#include <ATen/core/TensorBase.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "abi/launch.h"

namespace mapdev::runtime {

class FusedKernel {
 public:
  // `accesses` has the initial of an Access for each tensor: r, g, w, u or s.
  FusedKernel(const std::string& library, std::string_view name, std::string_view accesses);

  size_t tensor_count() const { return accesses_.size(); }

  // Queues it on the current stream of the current device.
  void launch(std::span<const at::TensorBase* const> tensors, std::span<const Scalar> sizes) const;

 private:
  const Kernel* kernel_;
  std::vector<Access> accesses_;
};

// A buffer of a compiled graph. This is empty_strided without the dispatcher.
at::TensorBase allocate_buffer(c10::IntArrayRef sizes, c10::IntArrayRef strides,
                               c10::ScalarType dtype, int64_t device);

}  // namespace mapdev::runtime
