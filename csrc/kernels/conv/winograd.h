// A 3 x 3 convolution of one group by Winograd's method, and the gradient of its filters.
#pragma once

#include "kernels/conv/convolution.h"
#include "kernels/gemm/matrix.h"
#include "kernels/spatial/image.h"

namespace mapdev::kernels::winograd {

// Whether the method applies, and is the faster one. The images are those of one group.
bool suits(const Convolution& args, const Image& output, const Image& input);

// Both return whether all results are finite. If not, they are to be computed again by the
// definition: the mixes subtract an infinity from itself, which would make a NaN of it.
bool convolve(const Convolution& args, const Image& output, const Image& input,
              const Matrix& filters, const Matrix& bias);
bool differentiate_filters(const Convolution& args, const Matrix& gradient, const Image& output,
                           const Image& input);

}  // namespace mapdev::kernels::winograd
