// What follows a product in a network, done to each block of it while that is still in the cache.
// Its CUDA counterpart is cuBLASLt's epilogue.
#pragma once

#include "kernels/matmul/gemm.h"
#include "kernels/matmul/matrix.h"

namespace mapdev::kernels {

// out = activation(out * scale + shift + residual). Any of the three may have no bytes.
struct Epilogue {
  Matrix out, residual;
  Matrix scale, shift;  // One row each.
  Activation activation;

  void apply(int64_t top, int64_t left, int64_t height, int64_t width) const;
};

// An epilogue as a block of its `out` sees it. It does nothing if there is none.
struct EpilogueView {
  const Epilogue* epilogue = nullptr;
  int64_t top = 0, left = 0;
  bool is_transposed = false;

  EpilogueView from(int64_t row, int64_t column) const {
    return {epilogue, top + row, left + column, is_transposed};
  }
  EpilogueView transposed() const { return {epilogue, left, top, !is_transposed}; }

  void apply(int64_t height, int64_t width) const {
    if (!epilogue) return;
    is_transposed ? epilogue->apply(left, top, width, height)
                  : epilogue->apply(top, left, height, width);
  }
};

}  // namespace mapdev::kernels
