#pragma once

namespace mapdev::kernels {

// Operands: out, input, of one shape. Elements are cast to the output's dtype as they are read.
struct Scan {
  int dim;
  bool is_product;
};

}  // namespace mapdev::kernels
