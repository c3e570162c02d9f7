#include "kernels/gemm/multiply.h"

namespace mapdev::kernels {

void multiply(Product product) {
  auto& [a, b, c, alpha, addend, beta] = product;
  if (c.rows == 0 || c.columns == 0) return;
  // As in BLAS, a zero factor means that its matrices are not read, NaN or not.
  if (alpha.is_zero()) a.columns = b.rows = 0;
  if (beta.is_zero()) addend.bytes = nullptr;

  // All methods want the rows of c long and contiguous, and c' = b' @ a' may offer that.
  const bool is_thin = std::min(c.rows, c.columns) <= kFewRows;
  if (is_thin ? c.columns < c.rows : c.row_stride < c.column_stride) {
    product = {b.transposed(), a.transposed(), c.transposed(), alpha, addend.transposed(), beta};
  }
  if (try_multiply_linear(product)) return;
  const bool is_plain = alpha.integer == 1 && !addend.bytes;
  if (!is_thin && is_plain && compute_type(c.dtype) == DType::Int32 && a.item_size == 1 &&
      b.item_size == 1) {
    return multiply_bytes(product);
  }
  dispatch_all(c.dtype, [&]<class T> {
    is_thin ? multiply_few_rows<T>(product) : multiply_packed<T>(product);
  });
}

}  // namespace mapdev::kernels
