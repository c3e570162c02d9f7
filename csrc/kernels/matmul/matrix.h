// A view of a matrix of any dtype and strides, and block copies between it and a compute type.
#pragma once

#include "abi/launch.h"
#include "kernels/engine/packed_copy.h"
#include "kernels/engine/types.h"

namespace mapdev::kernels {

struct Matrix {
  std::byte* bytes = nullptr;
  DType dtype = DType::Float;
  int item_size = 0;
  int64_t rows = 0, columns = 0;
  int64_t row_stride = 0, column_stride = 0;  // In elements.
  bool conj = false;

  // An operand's last two dimensions, at `index` in those before them. As in broadcasting, a
  // dimension that is missing has size 1, and one of size 1 takes any index.
  static Matrix of(const Operand& operand, std::initializer_list<int64_t> index = {});

  template <class T>
  static Matrix row_major(const T* data, int64_t rows, int64_t columns, int64_t row_stride) {
    return {reinterpret_cast<std::byte*>(const_cast<T*>(data)),
            kDType<T>,
            sizeof(T),
            rows,
            columns,
            row_stride,
            1};
  }

  std::byte* at(int64_t row, int64_t column) const {
    return bytes + (row * row_stride + column * column_stride) * item_size;
  }
  Matrix block(int64_t row, int64_t column, int64_t height, int64_t width) const {
    return {at(row, column), dtype, item_size, height, width, row_stride, column_stride, conj};
  }
  Matrix transposed() const {
    return {bytes, dtype, item_size, columns, rows, column_stride, row_stride, conj};
  }
  // Repeats a single row or column.
  Matrix expanded(int64_t height, int64_t width) const {
    Matrix result = block(0, 0, height, width);
    if (rows != height) result.row_stride = 0;
    if (columns != width) result.column_stride = 0;
    return result;
  }

  // Names a copy of `size` bytes. `detail` is all else that its arrangement depends on.
  Packing packing(Arrangement arrangement, int64_t detail, size_t size) const {
    return {bytes,
            at(rows - 1, columns - 1) + item_size,
            {arrangement, detail, int64_t(dtype), rows, columns, row_stride, column_stride, conj},
            size};
  }

  // The elements themselves if each row is a contiguous run of T, and otherwise null.
  template <class T>
  T* direct() const {
    const bool plain = dtype == kDType<T> && !conj && column_stride == 1;
    return plain ? reinterpret_cast<T*>(bytes) : nullptr;
  }

  // `buffer` is row-major, with rows `stride` elements apart.
  template <class T>
  void load(T* buffer, int64_t stride) const;
  // The elements in place if possible, or else `buffer`, which this fills.
  template <class T>
  const T* read(T* buffer, int64_t stride) const {
    if (const T* in_place = direct<T>()) return in_place;
    load(buffer, stride);
    return buffer;
  }
  // May overwrite the buffer.
  template <class T>
  void store(T* buffer, int64_t stride) const;
};

}  // namespace mapdev::kernels
