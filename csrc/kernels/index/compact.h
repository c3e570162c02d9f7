// Kernels in which an element's place depends on how many came before it. Masks are bool, and every
// operand is contiguous unless it says otherwise.
#pragma once

namespace mapdev::kernels {

// Operands: count (one int64), mask.
struct CountTrue {};

// Operands: out (int64, a row of coordinates for each true element, any strides), mask.
// Elements for which `out` has no room are left out.
struct Nonzero {};

// Operands: out, mask, self.
struct MaskedSelect {};

// Operands: self, mask, source.
struct MaskedScatter {};

// Operands: total (one int64), repeats (int64).
struct SumRepeats {};

// Writes each number i repeats[i] times. Operands: out, repeats (both int64).
struct RepeatInterleave {};

}  // namespace mapdev::kernels
