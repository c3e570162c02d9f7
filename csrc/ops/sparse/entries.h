// The steps that the sparse front ends are made of. A sparse tensor is a few dense ones, so most
// steps are dense ops on those. An entry is one stored value with its indices.
#pragma once

#include "ops/support/front_end.h"

namespace mapdev::ops::sparse {

inline bool is_dense(const Tensor& tensor) { return tensor.layout() == at::kStrided; }

inline bool has_blocks(const Tensor& tensor) {
  return tensor.layout() == at::kSparseBsr || tensor.layout() == at::kSparseBsc;
}

// The forms that the kernels take: contiguous, and of int64 or of a compute type.
Tensor as_indices(const Tensor& indices);
Tensor as_numbers(const Tensor& values);

// Checks nothing.
Tensor make_coo(const Tensor& indices, const Tensor& values, IntArrayRef sizes, bool is_coalesced);
// A sparse tensor of any layout, as COO.
Tensor to_coo(const Tensor& tensor);
// A COO tensor in the layout of `model`, and with its block size and index dtype.
Tensor in_layout_of(const Tensor& model, const Tensor& coo);
// A compressed tensor with indices of another dtype.
Tensor with_index_dtype(const Tensor& tensor, ScalarType dtype);

// The row-major position of each column of `indices` within the first sizes. The kernel checks
// every coordinate.
Tensor flatten_indices(const Tensor& indices, IntArrayRef sizes);

// The entry of a coalesced tensor that each column of `indices` names, or its nnz if there is none.
Tensor find_entries(const Tensor& coalesced, const Tensor& indices);
// `tensor` with a row of `value` after its last, for such a missing entry to select.
Tensor with_spare_row(const Tensor& tensor, const at::Scalar& value);

// A dense tensor as a matrix with a row for each position in its first `sparse_dims` dimensions.
Tensor by_position(const Tensor& dense, int64_t sparse_dims);
// The values of a dense or COO tensor at the columns of `indices`.
Tensor values_at(const Tensor& source, const Tensor& indices);
// A COO tensor with the entries of `pattern` and other values.
Tensor with_values(const Tensor& pattern, const Tensor& values);

// Every pair of an `owner` i and a `member` from starts[i] up to ends[i]. It waits for their count.
struct Pairs {
  Tensor owners, members;
};
Pairs pair_up(const Tensor& starts, const Tensor& ends);
// Where each run of equal numbers starts, and then their count. It waits too.
Tensor boundaries(const Tensor& sorted);

// The row of each entry of a compressed tensor, in the shape of its plain indices.
Tensor expand_offsets(const Tensor& offsets, IntArrayRef sizes);

// A matrix in the form that the product kernels take. Unlike in PyTorch's CSR, the columns of a row
// may repeat and be in any order. Without `values`, all are one.
struct Csr {
  Tensor offsets, columns, values;

  static Csr of(const Tensor& matrix);
  static Csr from_entries(const Tensor& rows, const Tensor& columns, const Tensor& values,
                          int64_t row_count, bool sorted_by_row);

  int64_t row_count() const { return offsets.numel() - 1; }
  // The product with a dense matrix, in its compute type.
  Tensor times(const Tensor& dense) const;
};

// Gives an `out=` tensor the result, which has its layout.
Tensor& store_result(Tensor& out, const Tensor& result);

}  // namespace mapdev::ops::sparse
