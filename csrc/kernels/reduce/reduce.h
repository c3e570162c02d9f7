// The reductions. Their operands are the outputs, then the input; many such groups may share one
// launch. An output has the input's shape, with each reduced dimension either of size 1 or left
// out.
#pragma once

#include <cstdint>

#include "abi/dtype.h"

namespace mapdev::kernels {

struct Reduction {
  uint64_t dims;  // A bit for each dimension that is reduced.
  DType dtype;    // Elements are cast to this as they are read.
};

// Operands: out, input.
struct Sum {
  Reduction over;
  bool is_mean = false;
};

// Operands: out, input.
struct NanSum {
  Reduction over;
};

// Operands: out, input.
struct Product {
  Reduction over;
};

// Operands: out, input. NaN wins.
struct Extreme {
  Reduction over;
  bool largest;
};

// Operands: values (optional), indices, input. NaN wins, and so does the first of equals.
// An index counts through the reduced dimensions in row-major order.
struct ArgExtreme {
  Reduction over;
  bool largest;
};

// Operands: out, input, which holds integers.
struct XorSum {
  Reduction over;
};

// Operands: out, input, which is real. To take the root, the order must not be 0.
struct VectorNorm {
  Reduction over;
  double order;
  bool take_root = true;
};

// Replaces each norm with the factor that brings it within the limit.
// Operand: norms, contiguous and of a compute type.
struct ShrinkFactors {
  double max_norm;
};

// Operands: out, mean (optional), input, which is real.
struct Variance {
  Reduction over;
  double correction;
  bool take_root;
};

}  // namespace mapdev::kernels
