#include "ops/support/wrapper.h"

namespace mapdev::ops {

c10::DeviceIndex device_among(const at::ITensorListRef& tensors) {
  for (const Tensor& tensor : tensors) {
    if (tensor.is_privateuseone()) return tensor.device().index();
  }
  return -1;
}

c10::DeviceIndex device_among(const c10::List<std::optional<Tensor>>& tensors) {
  for (const std::optional<Tensor> tensor : tensors) {
    if (tensor && tensor->is_privateuseone()) return tensor->device().index();
  }
  return -1;
}

}  // namespace mapdev::ops
