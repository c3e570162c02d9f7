// Running totals along one dimension. All operands have one shape.
#pragma once

namespace mapdev::kernels {

// Operands: out, input. Elements are cast to the output's dtype as they are read.
struct Scan {
  enum class Total { Sum, Product, LogSumExp };

  int dim;
  Total total;
};

// Operands: values, indices, input. NaN wins, and so does the last of equals.
struct ScanExtreme {
  int dim;
  bool largest;
};

}  // namespace mapdev::kernels
