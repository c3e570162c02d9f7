// Kernels that order elements. NaN is greater than any number, and equal elements keep the order of
// their indices.
#pragma once

#include <cstdint>

namespace mapdev::kernels {

// Operands: values, indices, input. Outputs that are shorter than the input along `dim` get the
// start of each sorted slice.
struct Sort {
  int dim;
  bool descending;
};

// The next three choose one element of each slice.
// Operands: values, indices (optional), input. The outputs have size 1 along `dim`.

struct KthValue {
  int dim;
  int64_t rank;  // 0 for the smallest.
};

// The lower of two middle elements, or the first NaN.
struct Median {
  int dim;
  bool skips_nan;
};

// The smallest of the most frequent values. No NaN equals another.
struct Mode {
  int dim;
};

// Finds the runs of equal rows in a matrix. A row with a NaN equals no other.
// Operands: bounds, order (optional), matrix. If `order` (int64) is given, the rows are sorted and
// it receives their indices. `bounds` (bool) has a flag for each place at which a run starts, and a
// last one for the end. Both are contiguous.
struct FindRuns {};

}  // namespace mapdev::kernels
