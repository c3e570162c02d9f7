// Products that fit in the L1 cache, as those of a batch often do. Packing and planning would take
// longer than their arithmetic, so each matrix is used where it lies if it can be.
#include "kernels/matmul/microkernel.h"
#include "kernels/matmul/pairs.h"
#include "kernels/matmul/plan.h"

namespace mapdev::kernels {
namespace {

// The elements that each matrix may have.
template <class T>
constexpr int64_t kRoom = kSmallBytes / sizeof(T);

// Matrix::load takes longer to choose its loop than a tiny matrix takes to convert.
template <class T>
void load_small(const Matrix& matrix, T* buffer, int64_t stride) {
  const auto by_registers = [&]<class Stored> {
    const auto* row = reinterpret_cast<const Stored*>(matrix.bytes);
    const int64_t rows = matrix.rows, columns = matrix.columns, step = matrix.row_stride;
    for (int64_t i = 0; i < rows; ++i, row += step, buffer += stride) {
      for (int64_t j = 0; j < columns; j += Vec<T>::kLanes) load_widened(row + j).store(buffer + j);
    }
  };
  const bool suits =
      matrix.column_stride == 1 && !matrix.conj && matrix.columns % Vec<T>::kLanes == 0;
  if (!suits || !try_dispatch_widened<T>(matrix.dtype, by_registers)) matrix.load(buffer, stride);
}

// These two point `direct` at copies of a and b, if it cannot use them where they lie.
template <class T>
void provide_factors(const Matrix& a, const Matrix& b, T* a_copy, T* b_copy, int64_t pitch,
                     DirectProduct<T>& direct) {
  const int64_t k = a.columns;
  // Rows that are far apart may all fall into the same few sets of the cache.
  if (a.dtype != kDType<T> || a.conj || k * a.column_stride > kRoom<T>) {
    load_small(a, a_copy, k);
    direct.a = a_copy, direct.a_stride = k, direct.a_step = 1;
  }
  if (!direct.b || b.columns < pitch || k * b.row_stride > kRoom<T>) {
    if (b.columns < pitch) std::fill_n(b_copy, k * pitch, T(0));
    load_small(b, b_copy, pitch);
    direct.b = b_copy, direct.b_stride = pitch;
  }
}

void provide_pairs(const Matrix& a, const Matrix& b, float* a_copy, float* b_copy, int64_t pitch,
                   DirectProduct<float>& direct) {
  if (a.column_stride == 1 && a.columns % 2 == 0 && a.row_stride % 2 == 0) {
    direct.a_stride /= 2;
  } else {
    load_pairs_of_columns(a, a_copy, direct.depth);
    direct.a = a_copy, direct.a_stride = direct.depth, direct.a_step = 1;
  }
  load_pairs_of_rows(b, b_copy, pitch);
  direct.b = b_copy, direct.b_stride = pitch;
}

}  // namespace

template <class T>
void multiply_small(const Product& product) {
  const auto& [a, b, c, alpha, addend, beta, epilogue, may_keep_b] = product;
  const int64_t m = c.rows, n = c.columns, k = a.columns, pitch = round_up(n, Vec<T>::kLanes);
  const bool is_paired = can_multiply_in_pairs(product);
  alignas(64) std::byte memory[3][kRoom<T> * sizeof(T)];
  const auto buffer = [&](int index) { return reinterpret_cast<T*>(memory[index]); };
  DirectProduct<T> direct{.rows = m,
                          .columns = n,
                          .depth = is_paired ? ceil_div(k, 2) : k,
                          .a = reinterpret_cast<const T*>(a.bytes),
                          .a_stride = a.row_stride,
                          .a_step = a.column_stride,
                          .b = b.direct<T>(),
                          .b_stride = b.row_stride,
                          .panel_stride = Microtile<T>::kColumns,
                          .c = c.direct<T>(),
                          .c_stride = c.row_stride,
                          .addend = addend.bytes ? addend.direct<T>() : nullptr,
                          .addend_stride = addend.row_stride,
                          .alpha = value_of<T>(alpha),
                          .beta = value_of<T>(beta),
                          .narrow_c = HalfRows::of(c),
                          .is_paired = is_paired};
  if (!is_paired) {
    provide_factors(a, b, buffer(0), buffer(1), pitch, direct);
  } else if constexpr (std::same_as<T, float>) {
    provide_pairs(a, b, buffer(0), buffer(1), pitch, direct);
  }
  if (!direct.c) direct.c = buffer(2), direct.c_stride = n;
  if (addend.bytes && !direct.addend) {
    addend.load(direct.c, direct.c_stride);
    direct.addend = direct.c, direct.addend_stride = direct.c_stride;
  }
  multiply_direct(direct);
  if (direct.c == buffer(2) && !direct.narrow_c) c.store(direct.c, n);
  epilogue.apply(m, n);
}

#define INSTANTIATE(T) template void multiply_small<T>(const Product&);
MAPDEV_FOR_EACH_COMPUTE_TYPE(INSTANTIATE)

}  // namespace mapdev::kernels
