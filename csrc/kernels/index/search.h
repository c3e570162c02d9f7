// Kernels that look values up in a sequence, which is contiguous and of their compute type.
#pragma once

#include <cstdint>

namespace mapdev::kernels {

// Operands: out, values, sequences. There is one sequence, or one for each row of the values.
struct SearchSorted {
  bool right;
};

// Operands: out, values, set.
struct IsIn {
  // A set of more elements than this must be sorted.
  static constexpr int64_t kMostUnsorted = 32;

  bool invert;
};

}  // namespace mapdev::kernels
