// An operand as a flat sequence of numbers. Strides, broadcasting, casts and the conjugate and
// negative bits are handled here, once, and kernels see contiguous runs of their compute type.
#pragma once

#include "abi/launch.h"
#include "kernels/engine/tile.h"

namespace mapdev::kernels {

// PyTorch's own limit on a tensor's dimensions, in the ops that have one.
inline constexpr int kMaxDims = 64;

// The order in which to visit a shape's dimensions, outermost first. It may leave some out.
// Operands that are flattened in one order line up element for element.
class Order {
 public:
  // Visits nothing until dimensions are appended. `shape` must outlive the order.
  explicit Order(const Operand& shape) : shape_(shape) {}

  static Order row_major(const Operand& shape);
  // Walks `shape` through memory from low addresses to high.
  static Order by_stride(const Operand& shape);
  // By stride, but with `dim` innermost: each run of size(dim) elements is one slice along it.
  static Order along(const Operand& shape, int dim);

  // Makes `dim` the innermost. Dimensions of size 1 make no difference and are dropped.
  Order& append(int dim);

  const Operand& shape() const { return shape_; }
  std::span<const int> dims() const { return {dims_, static_cast<size_t>(count_)}; }

 private:
  const Operand& shape_;
  int dims_[kMaxDims];
  int count_ = 0;
};

class Flat {
 public:
  Flat() = default;
  // `operand` broadcasts to the order's shape.
  Flat(const Operand& operand, const Order& order);
  explicit Flat(const Operand& operand) : Flat(operand, Order::row_major(operand)) {}

  int64_t size() const { return size_; }
  DType dtype() const { return dtype_; }
  // The sequence is made of rows whose elements are evenly spaced in memory.
  int64_t row_length() const { return sizes_[0]; }
  int64_t row_stride() const { return strides_[0]; }
  // Whether all elements are one and the same.
  bool is_uniform() const { return ndim_ == 1 && strides_[0] == 0; }

  // Of the element at `position`, in elements from the first.
  int64_t offset(int64_t position) const;
  std::byte* address(int64_t position) const { return bytes_ + offset(position) * item_size_; }

  // The elements themselves if they already are a contiguous run of T, and otherwise null.
  template <class T>
  T* direct(int64_t position, int64_t count) const {
    const bool plain = dtype_ == kDType<T> && !conj_ && !neg_ && strides_[0] == 1;
    if (!plain || (ndim_ > 1 && position % sizes_[0] + count > sizes_[0])) return nullptr;
    return reinterpret_cast<T*>(address(position));
  }

  template <class T>
  void load(int64_t position, int64_t count, T* buffer) const;
  // Does nothing if `values` is already in place.
  template <class T>
  void store(int64_t position, int64_t count, const T* values) const;

  // Where to read the values: in place if possible, or else in `buffer`, which this fills.
  template <class T>
  const T* read(int64_t position, int64_t count, T* buffer) const {
    if (const T* in_place = direct<T>(position, count)) return in_place;
    load(position, count, buffer);
    return buffer;
  }
  // Where to compute values that will then be passed to store().
  template <class T>
  T* destination(int64_t position, int64_t count, T* buffer) const {
    T* in_place = direct<T>(position, count);
    return in_place ? in_place : buffer;
  }

  // The stored bits, packed: no cast, and no conjugate or negative bit.
  void gather(int64_t position, int64_t count, void* buffer) const;
  void scatter(int64_t position, int64_t count, const void* buffer) const;

 private:
  // Calls `body(address, done, length)` for each part of a row that the range covers.
  template <class Body>
  void for_each_row(int64_t position, int64_t count, Body body) const;
  template <class T>
  void apply_bits(int64_t count, T* values) const;

  std::byte* bytes_;
  int64_t size_;
  DType dtype_;
  uint8_t item_size_;
  bool conj_, neg_;
  // Innermost first, with neighbours merged wherever one stride spans both.
  int ndim_;
  int64_t sizes_[kMaxDims], strides_[kMaxDims];
};

inline int64_t Flat::offset(int64_t position) const {
  int64_t offset = 0;
  for (int dim = 0; dim < ndim_ - 1; ++dim) {
    offset += position % sizes_[dim] * strides_[dim];
    position /= sizes_[dim];
  }
  return offset + position * strides_[ndim_ - 1];
}

}  // namespace mapdev::kernels
