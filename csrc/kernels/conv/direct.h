// A convolution of one group, computed from its input without a matrix of patches.
#pragma once

#include "kernels/conv/convolution.h"
#include "kernels/image/image.h"
#include "kernels/matmul/epilogue.h"

namespace mapdev::kernels::direct {

// Whether the method applies, and is faster than gathering patches. The images are one group's.
bool suits(const Convolution& args, const Image& output, const Image& input);

void convolve(const Convolution& args, const Image& output, const Image& input,
              const Matrix& filters, const Matrix& bias, const Epilogue* epilogue);

}  // namespace mapdev::kernels::direct
