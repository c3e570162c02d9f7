#pragma once

namespace mapdev::kernels {

// Operands: values, indices, input. The sort is stable, and NaN is greater than any number.
// Outputs that are shorter than the input along `dim` get the start of each sorted slice.
struct Sort {
  int dim;
  bool descending;
};

}  // namespace mapdev::kernels
