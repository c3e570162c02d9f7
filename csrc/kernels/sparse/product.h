// Products of a sparse matrix and dense ones, as in cuSPARSE. Every operand is contiguous. Indices
// are int64, and all the numbers have one compute type.
#pragma once

namespace mapdev::kernels {

// out = sparse @ dense, for a matrix in CSR form: SpMM.
// Operands: out, offsets, columns, values (absent for all ones), dense.
struct SparseProduct {};

// The same with the greatest or least term in place of their sum, and zero for an empty row.
// Operands: those of SparseProduct, then `winners`, which may be absent: the entry that gave each
// element, or the number of entries where none did.
struct SparseExtreme {
  bool greatest;
};

// Solves a triangular system in place: SpSM. Entries in the other triangle are ignored.
// Operands: the right-hand sides, offsets, columns, values.
struct SparseSolve {
  bool is_upper, has_unit_diagonal;
};

// Some elements of a @ b^T: SDDMM. Operands: out, rows, columns, a, b.
struct SampledProduct {};

}  // namespace mapdev::kernels
