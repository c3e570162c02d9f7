// What the front ends of reductions share. A set of dimensions is a mask with a bit for each.
#pragma once

#include <ATen/MemoryOverlap.h>
#include <ATen/WrapDimUtilsMulti.h>

#include "kernels/reduce/reduce.h"
#include "ops/support/front_end.h"

namespace mapdev::ops {

using at::OptionalIntArrayRef;
using OptionalDType = std::optional<ScalarType>;

inline constexpr uint64_t kAllDims = ~uint64_t{0};

// An empty list means every dimension, as no list does.
inline uint64_t dim_mask(const Tensor& self, OptionalIntArrayRef dims) {
  const uint64_t mask =
      at::dim_list_to_bitset(dims.value_or(IntArrayRef()), self.dim()).to_ullong();
  return mask ? mask : kAllDims;
}

inline uint64_t along(const Tensor& self, std::optional<int64_t> dim) {
  return dim_mask(self, dim ? OptionalIntArrayRef(*dim) : std::nullopt);
}

inline uint64_t whole(const Tensor& self) { return dim_mask(self, std::nullopt); }

inline kernels::Reduction over(uint64_t dims, ScalarType dtype) { return {dims, dtype_of(dtype)}; }

inline at::DimVector reduced_shape(const Tensor& self, uint64_t dims, bool keepdim) {
  at::DimVector shape;
  for (int64_t dim = 0; dim < self.dim(); ++dim) {
    const bool is_reduced = dims >> dim & 1;
    if (!is_reduced || keepdim) shape.push_back(is_reduced ? 1 : self.size(dim));
  }
  return shape;
}

// An output that the caller may have given.
inline Operand result(const Tensor& out) {
  if (out.defined()) at::assert_no_internal_overlap(out);
  return writes(out);
}

inline void count_truths(const Tensor& out, const Tensor& self, uint64_t dims) {
  launch(kernels::Sum{over(dims, at::kBool)}, {result(out), reads(self)});
}

}  // namespace mapdev::ops
