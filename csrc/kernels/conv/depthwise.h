// The depthwise kernel, for a fused convolution to call.
#pragma once

#include "abi/launch.h"
#include "kernels/conv/convolution.h"

namespace mapdev::kernels {

void run(const DepthwiseConvolution& args, Operands operands);

}  // namespace mapdev::kernels
