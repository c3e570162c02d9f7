// Our cuDNN. Images have a batch dimension. Filters have the shape (groups, outputs of a group,
// inputs of a group times taps), and a transposed convolution is several launches of a plain one.
#pragma once

#include "kernels/image/window.h"
#include "kernels/matmul/gemm.h"

namespace mapdev::kernels {

// Operands: out, input, filters, bias. The bias may be absent.
struct Convolution {
  Window window;
  bool channels_last;  // Whether a filter runs through all channels of a tap before the next tap.
};

// With FusedGemm's epilogue, and images that are dense and channels-last whatever the filters are.
// Operands: out, input, filters, bias, scale, shift, residual. The last four may be absent.
struct FusedConvolution : Convolution {
  Activation activation;
  bool is_depthwise;
};

// Operands: grad_filters, grad_output, input.
struct FilterGradient : Convolution {};

// The same two, for one input and one output channel in each group.
struct DepthwiseConvolution : Convolution {};
struct DepthwiseFilterGradient : Convolution {};

}  // namespace mapdev::kernels
