// [2 operand]
// A tensor as the driver sees it: an address, a shape, and what will be done with it.
#pragma once

#include <ATen/core/Tensor.h>

#include "driver.h"

namespace backend {

// It points to the tensor's sizes and strides, so it must not outlive the tensor.
inline mapdrv_operand operand(const at::Tensor& tensor, mapdrv_access access) {
  // [4 launch]
  // The 2 of `x * 2` arrives as a CPU tensor, whose value the driver copies into the launch.
  if (tensor.is_cpu() && tensor.dim() == 0) access = MAPDRV_VALUE;
  // [end]
  return {.data = const_cast<void*>(tensor.const_data_ptr()),
          .sizes = tensor.sizes().data(),
          .strides = tensor.strides().data(),
          .ndim = int32_t(tensor.dim()),
          .dtype = int8_t(tensor.scalar_type()),
          .item_size = uint8_t(tensor.itemsize()),
          .access = uint8_t(access),
          .is_conjugated = tensor.is_conj(),
          .is_negated = tensor.is_neg()};
}

}  // namespace backend
