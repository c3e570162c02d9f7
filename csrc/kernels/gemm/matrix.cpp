#include "kernels/gemm/matrix.h"

#include "kernels/engine/tile.h"
#include "kernels/engine/vec.h"

namespace mapdev::kernels {
namespace {

template <class T>
void conjugate(T* buffer, int64_t stride, int64_t rows, int64_t columns) {
  if constexpr (Complex<T>) {
    for (int64_t i = 0; i < rows; ++i) {
      T* row = buffer + i * stride;
      std::transform(row, row + columns, row, [](T z) { return std::conj(z); });
    }
  }
}

// Casts along the columns, where memory is contiguous, and then transposes in the cache.
template <class T>
void load_column_major(const Matrix& matrix, T* buffer, int64_t stride) {
  if (matrix.dtype == kDType<T>) {
    return transpose(buffer, stride, matrix.bytes, matrix.column_stride, matrix.columns,
                     matrix.rows, sizeof(T));
  }
  constexpr int64_t kWidth = 4, kHeight = kTile / kWidth;
  Tile<T> tile;
  for (int64_t column = 0; column < matrix.columns; column += kWidth) {
    const int64_t width = std::min(kWidth, matrix.columns - column);
    for (int64_t row = 0; row < matrix.rows; row += kHeight) {
      const int64_t height = std::min(kHeight, matrix.rows - row);
      for (int64_t j = 0; j < width; ++j) {
        load(matrix.at(row, column + j), matrix.dtype, 1, height, tile.data() + j * kHeight);
      }
      transpose(buffer + row * stride + column, stride, tile.data(), kHeight, width, height,
                sizeof(T));
    }
  }
}

}  // namespace

Matrix Matrix::of(const Operand& operand, std::initializer_list<int64_t> index) {
  const auto size = [&](int dim) { return -dim > operand.ndim ? 1 : operand.size(dim); };
  // A lone row or column is contiguous, whatever its stride says.
  const auto stride = [&](int dim) { return size(dim) == 1 ? 1 : operand.stride(dim); };
  std::byte* first = operand.bytes;
  for (int dim = -2 - std::ssize(index); const int64_t position : index) {
    if (size(dim) != 1) first += position * stride(dim) * operand.item_size;
    ++dim;
  }
  return {first,    operand.dtype, operand.item_size, size(-2),
          size(-1), stride(-2),    stride(-1),        operand.conj};
}

template <class T>
void Matrix::load(T* buffer, int64_t stride) const {
  if (row_stride == 1 && column_stride > 1) {
    load_column_major(*this, buffer, stride);
  } else {
    for (int64_t row = 0; row < rows; ++row) {
      kernels::load(at(row, 0), dtype, column_stride, columns, buffer + row * stride);
    }
  }
  if (conj) conjugate(buffer, stride, rows, columns);
}

template <class T>
void Matrix::store(T* buffer, int64_t stride) const {
  if (conj) conjugate(buffer, stride, rows, columns);
  for (int64_t row = 0; row < rows; ++row) {
    kernels::store(at(row, 0), dtype, column_stride, columns, buffer + row * stride);
  }
}

#define INSTANTIATE(T)                           \
  template void Matrix::load(T*, int64_t) const; \
  template void Matrix::store(T*, int64_t) const;
MAPDEV_FOR_EACH_COMPUTE_TYPE(INSTANTIATE)

}  // namespace mapdev::kernels
