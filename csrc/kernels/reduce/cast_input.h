// An input as `input.to(dtype)` would give it, without that copy. A reduction's `dtype=` applies
// to each element before any arithmetic, and may be narrower than the type that does the
// arithmetic.
#pragma once

#include <algorithm>

#include "kernels/engine/flat.h"

namespace mapdev::kernels {

// Integers wrap alike at any width and complex numbers have no vector form, so the widest type of
// either kind serves for them all.
template <class Body>
void dispatch_accumulator(DType dtype, Body&& body) {
  const DType narrow = compute_type(dtype);
  const DType wide = narrow == DType::Int32          ? DType::Int64
                     : narrow == DType::ComplexFloat ? DType::ComplexDouble
                                                     : narrow;
  dispatch<float, double, int64_t, ComplexDouble>(wide, body);
}

// Writes at most kTile elements of `source` to `target`, as `dtype`.
void gather_as(const Flat& source, int64_t position, int64_t count, DType dtype, void* target);

template <class T>
class CastInput {
 public:
  CastInput(const Operand& input, const Order& order, DType dtype)
      : flat_(input, order),
        dtype_(dtype),
        needs_rounding_(dtype != kDType<T> && dtype != input.dtype && input.dtype != DType::Bool) {}

  int64_t row_length() const { return flat_.row_length(); }

  // These three are as in Flat.
  const T* direct(int64_t position, int64_t count) const {
    return needs_rounding_ ? nullptr : flat_.direct<T>(position, count);
  }

  void load(int64_t position, int64_t count, T* buffer) const {
    if (!needs_rounding_) return flat_.load(position, count, buffer);
    Tile<ComplexDouble> staging;
    for (int64_t done = 0; done < count; done += kTile) {
      const int64_t n = std::min(kTile, count - done);
      gather_as(flat_, position + done, n, dtype_, staging.bytes);
      kernels::load(staging.bytes, dtype_, 1, n, buffer + done);
    }
  }

  const T* read(int64_t position, int64_t count, T* buffer) const {
    if (const T* in_place = direct(position, count)) return in_place;
    load(position, count, buffer);
    return buffer;
  }

 private:
  const Flat flat_;
  const DType dtype_;
  const bool needs_rounding_;
};

}  // namespace mapdev::kernels
