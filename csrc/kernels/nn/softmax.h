#pragma once

#include <cstdint>

namespace mapdev::kernels {

enum class SoftmaxKind : uint8_t {
  Plain,
  Log,
  Safe,  // A slice that is -inf throughout gives zeros, not NaN.
};

// Operands: out, input. Both have one shape, which is not empty.
struct Softmax {
  int dim;
  SoftmaxKind kind;
};

// Operands: grad_input, grad_output, output.
struct SoftmaxBackward {
  int dim;
  SoftmaxKind kind;
};

}  // namespace mapdev::kernels
