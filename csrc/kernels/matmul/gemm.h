// The products of matrices and vectors.
#pragma once

#include "abi/dtype.h"

namespace mapdev::kernels {

// out = alpha * a @ b + beta * addend, on matrices or on batches of them. It computes in the
// compute type of `out`, and the other operands may be of any dtype.
// Operands: out, a, b, addend. The addend broadcasts, and is absent when beta is zero.
struct Gemm {
  Scalar alpha = Scalar::of(1), beta;
  bool is_b_fleeting = false;  // It will change before a packed copy has paid for itself.
};

enum class Activation : uint8_t { None, Relu, Gelu, GeluTanh, Silu };

// out = activation((a @ b + bias) * scale + shift + residual), for a compiled graph. `out` is a
// dense matrix of float or a half type. The scale and the shift have an element for each column.
// Operands: out, a, b, bias, scale, shift, residual. The last four may be absent.
struct FusedGemm {
  Activation activation;
};

// A product for each group, such as each expert of a mixture. An operand with three dimensions has
// a matrix for each group. One with two is cut into pieces: `a` by rows, `b` by columns or, if both
// have two, along the dimension that is summed.
// Operands: out, a, b, the int32 end of each group's piece.
struct GroupedGemm {};

// Operands: out, a, b. All have size 3 in `dim`, and the inputs broadcast in the others.
struct Cross {
  int dim;
};

}  // namespace mapdev::kernels
