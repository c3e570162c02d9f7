// [4 array]
// An operand as a running kernel sees it. Strides and dtypes are dealt with here, once.
#pragma once

#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>
#include <mapdrv.h>

namespace backend {

struct Array : mapdrv_operand {
  int64_t count() const {
    int64_t product = 1;
    for (int dim = 0; dim < ndim; ++dim) product *= sizes[dim];
    return product;
  }

  // Where the element lies that would be the nth if the array were contiguous.
  int64_t place(int64_t n) const {
    int64_t offset = 0;
    for (int dim = ndim - 1; dim >= 0; n /= sizes[dim--]) offset += n % sizes[dim] * strides[dim];
    return offset;
  }
  int64_t place(int64_t row, int64_t column) const {
    return row * strides[0] + column * strides[1];
  }

  float get(int64_t place) const {
    if (dtype == MAPDRV_FLOAT16) return static_cast<c10::Half*>(data)[place];
    if (dtype == MAPDRV_BFLOAT16) return static_cast<c10::BFloat16*>(data)[place];
    return static_cast<float*>(data)[place];
  }
  void set(int64_t place, float value) const {
    switch (dtype) {
      case MAPDRV_FLOAT16: static_cast<c10::Half*>(data)[place] = value; break;
      case MAPDRV_BFLOAT16: static_cast<c10::BFloat16*>(data)[place] = value; break;
      default: static_cast<float*>(data)[place] = value;
    }
  }
};

}  // namespace backend
