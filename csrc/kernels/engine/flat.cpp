#include "kernels/engine/flat.h"

#include <algorithm>

namespace mapdev::kernels {

Order Order::row_major(const Operand& shape) {
  Order order(shape);
  for (int dim = 0; dim < shape.ndim; ++dim) order.append(dim);
  return order;
}

Order Order::by_stride(const Operand& shape) {
  Order order = row_major(shape);
  std::sort(order.dims_, order.dims_ + order.count_, [&](int a, int b) {
    return shape.strides[a] != shape.strides[b] ? shape.strides[a] > shape.strides[b] : a < b;
  });
  return order;
}

Order Order::along(const Operand& shape, int dim) {
  Order order = by_stride(shape);
  if (shape.ndim == 0) return order;
  order.count_ = std::remove(order.dims_, order.dims_ + order.count_, dim) - order.dims_;
  return order.append(dim);
}

Order& Order::append(int dim) {
  if (shape_.sizes[dim] == 1) return *this;
  if (count_ == kMaxDims) throw std::length_error("a tensor has more than 64 dimensions");
  dims_[count_++] = dim;
  return *this;
}

Flat::Flat(const Operand& operand, const Order& order)
    : bytes_(operand.bytes),
      size_(1),
      dtype_(operand.dtype),
      item_size_(operand.item_size),
      conj_(operand.conj),
      neg_(operand.neg),
      ndim_(0) {
  const Operand& shape = order.shape();
  for (auto dim = order.dims().rbegin(); dim != order.dims().rend(); ++dim) {
    const int own = *dim - (shape.ndim - operand.ndim);
    const int64_t size = shape.sizes[*dim];
    const int64_t stride = own < 0 || operand.sizes[own] == 1 ? 0 : operand.strides[own];
    size_ *= size;
    if (ndim_ > 0 && stride == sizes_[ndim_ - 1] * strides_[ndim_ - 1]) {
      sizes_[ndim_ - 1] *= size;
    } else {
      sizes_[ndim_] = size;
      strides_[ndim_++] = stride;
    }
  }
  if (size_ <= 1) {
    ndim_ = 1;
    sizes_[0] = strides_[0] = 1;
  }
}

template <class Body>
void Flat::for_each_row(int64_t position, int64_t count, Body body) const {
  if (ndim_ == 1) return body(address(position), 0, count);
  // The two inner dimensions are stepped through, which spares short rows their divisions.
  for (int64_t done = 0; done < count;) {
    int64_t column = (position + done) % sizes_[0];
    std::byte* start = address(position + done - column);
    for (int64_t row = (position + done) / sizes_[0] % sizes_[1]; row < sizes_[1] && done < count;
         ++row) {
      const int64_t length = std::min(sizes_[0] - column, count - done);
      body(start + column * strides_[0] * item_size_, done, length);
      done += length;
      start += strides_[1] * item_size_;
      column = 0;
    }
  }
}

void Flat::gather(int64_t position, int64_t count, void* buffer) const {
  for_each_row(position, count, [&](const std::byte* row, int64_t done, int64_t length) {
    std::byte* packed = static_cast<std::byte*>(buffer) + done * item_size_;
    move_elements(packed, 1, row, strides_[0], length, item_size_);
  });
}

void Flat::scatter(int64_t position, int64_t count, const void* buffer) const {
  for_each_row(position, count, [&](std::byte* row, int64_t done, int64_t length) {
    const std::byte* packed = static_cast<const std::byte*>(buffer) + done * item_size_;
    move_elements(row, strides_[0], packed, 1, length, item_size_);
  });
}

template <class T>
void Flat::apply_bits(int64_t count, T* values) const {
  if constexpr (Complex<T>) {
    if (conj_) std::transform(values, values + count, values, [](T z) { return std::conj(z); });
  }
  if (neg_) std::transform(values, values + count, values, [](T x) { return -x; });
}

template <class T>
void Flat::load(int64_t position, int64_t count, T* buffer) const {
  for_each_row(position, count, [&](const std::byte* row, int64_t done, int64_t length) {
    kernels::load(row, dtype_, strides_[0], length, buffer + done);
  });
  apply_bits(count, buffer);
}

template <class T>
void Flat::store(int64_t position, int64_t count, const T* values) const {
  const auto store_plain = [&](int64_t first, int64_t n, const T* plain) {
    for_each_row(first, n, [&](std::byte* row, int64_t done, int64_t length) {
      kernels::store(row, dtype_, strides_[0], length, plain + done);
    });
  };
  if (!conj_ && !neg_) {
    if (values != direct<T>(position, count)) store_plain(position, count, values);
    return;
  }
  Tile<T> tile;
  for (int64_t done = 0; done < count; done += kTile) {
    const int64_t n = std::min(kTile, count - done);
    std::copy_n(values + done, n, tile.data());
    apply_bits(n, tile.data());
    store_plain(position + done, n, tile);
  }
}

#define INSTANTIATE(T)                                  \
  template void Flat::load(int64_t, int64_t, T*) const; \
  template void Flat::store(int64_t, int64_t, const T*) const;
MAPDEV_FOR_EACH_COMPUTE_TYPE(INSTANTIATE)

}  // namespace mapdev::kernels
