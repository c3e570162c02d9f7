// Everything in C++ that differs between the releases of PyTorch that we support.
#pragma once

#include <ATen/core/IListRef.h>
#include <torch/headeronly/version.h>

namespace mapdev::ops {

// How _scaled_mm_v2 is given its scales.
#if TORCH_VERSION_MINOR < 14
using ScaleList = at::TensorList;
#else
using ScaleList = const at::ITensorListRef&;
#endif

}  // namespace mapdev::ops
