// Kernels on the indices of sparse tensors. Every operand is a contiguous tensor of int64.
//
// `offsets` are CSR's crow_indices: row r has the entries from offsets[r] up to offsets[r + 1].
#pragma once

#include <cstdint>

namespace mapdev::kernels {

// Takes one more dimension into row-major positions: out = outer * size + index.
// Operands: out, index, outer (absent for the first dimension).
struct FlattenIndex {
  int64_t dim, size;
};

// Sorts entries by row, stably. Operands: offsets, order (the entries, row by row), rows.
// Without `order`, the rows must be sorted already.
struct GroupByRow {};

// Writes the row of each entry. Operands: rows, offsets. Both may have batch dimensions in front.
struct ExpandOffsets {};

// Throws unless the indices keep the invariants of a compressed layout.
// Operands: offsets, plain indices. Both may have batch dimensions in front.
struct CheckCompressed {
  bool by_rows;
  int64_t plain_size;
};

}  // namespace mapdev::kernels
