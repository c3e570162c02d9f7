// The matrix product that Gemm, convolution and attention share: our cuBLAS.
#pragma once

#include "kernels/engine/parallel.h"
#include "kernels/matmul/epilogue.h"

namespace mapdev::kernels {

// For choosing a grain: a product does about this many multiply-adds in the time of one of
// parallel.h's simple operations.
inline constexpr int64_t kMultiplyAddsPerOperation = 8;
// Fewer multiply-adds than this are not worth sharing with another thread.
inline constexpr int64_t kLeastSharedWork = 2 * kGrain * kMultiplyAddsPerOperation;

// c = alpha * a @ b + beta * addend, in the compute type of `c`. The matrices may differ in dtype.
struct Product {
  Matrix a, b, c;
  Scalar alpha = Scalar::of(1);
  Matrix addend = {};  // None if it has no bytes. It may be `c` itself, or have strides of 0.
  Scalar beta = Scalar::of(1);
  EpilogueView epilogue = {};
  bool may_keep_b = false;  // Whether b is all of an operand, which later launches may read again.

  // The product that gives one block of c.
  Product block(int64_t top, int64_t left, int64_t height, int64_t width) const {
    return {a.block(top, 0, height, a.columns),
            b.block(0, left, b.rows, width),
            c.block(top, left, height, width),
            alpha,
            addend.bytes ? addend.block(top, left, height, width) : addend,
            beta,
            epilogue.from(top, left)};
  }
  // c' = b' @ a'.
  Product transposed() const {
    return {b.transposed(),      a.transposed(), c.transposed(),       alpha,
            addend.transposed(), beta,           epilogue.transposed()};
  }
  // The product that sums only some terms of each element.
  Product terms(int64_t first, int64_t count) const {
    return {a.block(0, first, a.rows, count),
            b.block(first, 0, count, b.columns),
            c,
            alpha,
            addend,
            beta};
  }
};

// Uses the threads that parallel_for offers. Each element is summed in an order that depends on
// the shapes and strides alone.
void multiply(Product product);

template <class Body>
void for_each_product(int64_t tasks, int64_t multiply_adds, Body body) {
  for_each_task(tasks, multiply_adds / kMultiplyAddsPerOperation, body);
}

// The methods behind multiply(), each in a file of its own. plan.h chooses among them.
template <class T>
void multiply_packed(const Product& product);
template <class T>
void multiply_in_pieces(const Product& product);
template <class T>
void multiply_small(const Product& product);
template <class T>
void multiply_few_rows(const Product& product);
template <class T>
void multiply_dots(const Product& product);
void multiply_bytes(const Product& product);
void multiply_linear(const Product& product);
void multiply_streamed(const Product& product);

// Finishes a product whose a @ b is in `sums`, in rows that are `pitch` apart. It overwrites them.
template <class T>
void store_sums(const Product& product, T* sums, int64_t pitch);

}  // namespace mapdev::kernels
