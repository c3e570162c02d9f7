// Reductions over runs of rows. `data` has the shape [outer, length, columns], and the results
// [outer, segments, columns]. `offsets` is int64, contiguous, and of shape [outer, segments + 1].
#pragma once

#include <optional>

namespace mapdev::kernels {

// Operands: out, data, offsets.
struct SegmentReduce {
  enum class How { Sum, Mean, Product, Max, Min };

  How how;
  std::optional<double> initial;
};

// Operands: grad_data, data, offsets, grad, out. Rows outside every segment are left alone.
struct SegmentReduceBackward {
  SegmentReduce forward;
};

}  // namespace mapdev::kernels
