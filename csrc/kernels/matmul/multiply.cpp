#include "kernels/matmul/multiply.h"

#include "kernels/engine/scratch.h"
#include "kernels/matmul/plan.h"

namespace mapdev::kernels {

template <class T>
void store_sums(const Product& product, T* sums, int64_t pitch) {
  const Matrix &c = product.c, &addend = product.addend;
  const T alpha = value_of<T>(product.alpha), beta = value_of<T>(product.beta);
  const Scratch<T> buffer(c.columns);
  for (int64_t i = 0; i < c.rows; ++i) {
    T* const row = sums + i * pitch;
    if (alpha != T(1)) std::for_each_n(row, c.columns, [alpha](T& sum) { sum *= alpha; });
    if (!addend.bytes) continue;
    const T* const added = addend.block(i, 0, 1, c.columns).read(buffer.data(), c.columns);
    for (int64_t j = 0; j < c.columns; ++j) row[j] += beta * added[j];
  }
  c.store(sums, pitch);
  product.epilogue.apply(c.rows, c.columns);
}

#define INSTANTIATE(T) template void store_sums(const Product&, T*, int64_t);
MAPDEV_FOR_EACH_COMPUTE_TYPE(INSTANTIATE)

void multiply(Product product) {
  if (product.c.rows == 0 || product.c.columns == 0) return;
  // As in BLAS, a zero factor means that its matrices are not read, NaN or not.
  if (product.alpha.is_zero()) product.a.columns = product.b.rows = 0;
  if (product.beta.is_zero()) product.addend.bytes = nullptr;
  if (is_better_turned(product)) product = product.transposed();

  const Method method = choose_method(product);
  dispatch_all(product.c.dtype, [&]<class T> {
    switch (method) {
      case Method::Linear: return multiply_linear(product);
      case Method::Streamed: return multiply_streamed(product);
      case Method::Bytes: return multiply_bytes(product);
      case Method::Small: return multiply_small<T>(product);
      case Method::Dots: return multiply_dots<T>(product);
      case Method::FewRows: return multiply_few_rows<T>(product);
      case Method::Pieces: return multiply_in_pieces<T>(product);
      case Method::Packed: return multiply_packed<T>(product);
    }
  });
}

}  // namespace mapdev::kernels
