// A 3 x 3 convolution of one group by Winograd's method, and the gradient of its filters.
#pragma once

#include "kernels/conv/convolution.h"
#include "kernels/image/image.h"
#include "kernels/matmul/epilogue.h"

namespace mapdev::kernels::winograd {

// Whether the method applies, and is the faster one. The images are those of one group.
bool suits(const Convolution& args, const Image& output, const Image& input);

// Both return false if the results are to be computed again, by the definition. That is so if one
// is not finite, since the mixes subtract an infinity from itself, or if many are lost in rounding.
// And it is so for filters with many zeros: a pixel that a mask hides would change the last bits.
bool convolve(const Convolution& args, const Image& output, const Image& input,
              const Matrix& filters, const Matrix& bias, const Epilogue* epilogue);
bool differentiate_filters(const Convolution& args, const Matrix& gradient, const Image& output,
                           const Image& input);

}  // namespace mapdev::kernels::winograd
