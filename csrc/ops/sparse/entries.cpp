#include "ops/sparse/entries.h"

#include <ATen/ops/_sparse_coo_tensor_with_dims_and_tensors.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/ne.h>
#include <ATen/ops/repeat_interleave.h>
#include <ATen/ops/searchsorted.h>

#include "kernels/sparse/indices.h"
#include "kernels/sparse/product.h"
#include "ops/support/wrapper.h"
#include "runtime/layouts.h"

namespace mapdev::ops::sparse {

Tensor as_indices(const Tensor& indices) {
  TORCH_CHECK_NOT_IMPLEMENTED(at::isIntegralType(indices.scalar_type(), /*includeBool=*/false),
                              "Expected indices of an integer dtype, but got ", indices.dtype());
  return indices.to(at::kLong).resolve_neg().contiguous();
}

Tensor as_numbers(const Tensor& values) {
  const auto dtype = static_cast<ScalarType>(compute_type(dtype_of(values.scalar_type())));
  const bool is_ready = values.scalar_type() == dtype && values.is_contiguous() &&
                        !values.is_conj() && !values.is_neg();
  return is_ready ? values : allocate(values.sizes(), dtype).copy_(values);
}

Tensor make_coo(const Tensor& indices, const Tensor& values, IntArrayRef sizes, bool is_coalesced) {
  return at::_sparse_coo_tensor_with_dims_and_tensors(indices.size(0), values.dim() - 1, sizes,
                                                      indices, values,
                                                      values.options().layout(at::kSparse))
      ._coalesced_(is_coalesced);
}

Tensor to_coo(const Tensor& tensor) { return tensor.is_sparse() ? tensor : tensor.to_sparse(); }

Tensor flatten_indices(const Tensor& indices, IntArrayRef sizes) {
  if (indices.size(0) == 0) return allocate({indices.size(1)}, at::kLong).zero_();
  Tensor positions;
  for (int64_t dim = 0; dim < indices.size(0); ++dim) {
    const Tensor index = as_indices(indices[dim]);
    const Tensor outer = std::exchange(positions, allocate(index.sizes(), at::kLong));
    launch(kernels::FlattenIndex{dim, sizes[dim]}, {writes(positions), reads(index), reads(outer)});
  }
  return positions;
}

Tensor find_entries(const Tensor& coalesced, const Tensor& indices) {
  const Tensor present = flatten_indices(coalesced._indices(), coalesced.sizes());
  const Tensor wanted = flatten_indices(indices, coalesced.sizes());
  const Tensor entries = at::searchsorted(present, wanted);
  const Tensor missing = with_spare_row(present, -1).index_select(0, entries).ne(wanted);
  return entries.masked_fill_(missing, present.numel());
}

Tensor with_spare_row(const Tensor& tensor, const at::Scalar& value) {
  at::DimVector sizes(tensor.sizes());
  sizes[0] = 1;
  return at::cat({tensor, tensor.new_full(sizes, value)});
}

Tensor by_position(const Tensor& dense, int64_t sparse_dims) {
  return dense.reshape({c10::multiply_integers(dense.sizes().slice(0, sparse_dims)),
                        c10::multiply_integers(dense.sizes().slice(sparse_dims))});
}

Tensor values_at(const Tensor& source, const Tensor& indices) {
  if (is_dense(source)) {
    at::DimVector sizes(source.sizes().slice(indices.size(0)));
    sizes.insert(sizes.begin(), indices.size(1));
    const Tensor positions = flatten_indices(indices, source.sizes());
    return by_position(source, indices.size(0)).index_select(0, positions).view(sizes);
  }
  TORCH_CHECK(source.sparse_dim() == indices.size(0), "Expected a tensor with ", indices.size(0),
              " sparse dimensions, but got one with ", source.sparse_dim());
  const Tensor coalesced = source.coalesce();
  return with_spare_row(coalesced._values(), 0).index_select(0, find_entries(coalesced, indices));
}

Tensor with_values(const Tensor& pattern, const Tensor& values) {
  return make_coo(pattern._indices().clone(), values, pattern.sizes(), pattern.is_coalesced());
}

Pairs pair_up(const Tensor& starts, const Tensor& ends) {
  const Tensor counts = ends.sub(starts), owners = at::repeat_interleave(counts);
  const Tensor shifts = ends.sub(counts.cumsum(0)).index_select(0, owners);
  return {owners, at::arange(owners.numel(), owners.options()).add_(shifts)};
}

Tensor boundaries(const Tensor& sorted) {
  const int64_t count = sorted.numel();
  const Tensor is_boundary = allocate({count + 1}, at::kBool).fill_(true);
  if (count > 1) {
    Tensor inner = is_boundary.slice(0, 1, count);
    at::ne_out(inner, sorted.slice(0, 1), sorted.slice(0, 0, -1));
  }
  return as_indices(is_boundary.nonzero().flatten());
}

Tensor expand_offsets(const Tensor& offsets, IntArrayRef sizes) {
  TORCH_CHECK(offsets.dim() > 0 && offsets.dim() == std::ssize(sizes) && offsets.size(-1) > 0 &&
                  offsets.sizes().slice(0, sizes.size() - 1) == sizes.slice(0, sizes.size() - 1),
              "Compressed indices of size ", offsets.sizes(), " do not fit plain indices of size ",
              sizes);
  const Tensor rows = allocate(sizes, at::kLong), plain_offsets = as_indices(offsets);
  launch(kernels::ExpandOffsets{}, {writes(rows), reads(plain_offsets)});
  return rows;
}

Csr Csr::of(const Tensor& matrix) {
  if (matrix.layout() == at::kSparseCsr) {
    const Tensor offsets = as_indices(matrix.crow_indices()), columns = matrix.col_indices();
    TORCH_CHECK(offsets.sizes() == IntArrayRef{matrix.size(0) + 1} &&
                    columns.sizes() == matrix.values().sizes(),
                "The indices and values of a CSR tensor do not fit its size, ", matrix.sizes());
    return {offsets, as_indices(columns), matrix.values()};
  }
  if (matrix.layout() == at::kSparseCsc) {
    const Tensor rows = matrix.row_indices();
    return from_entries(rows, expand_offsets(matrix.ccol_indices(), rows.sizes()), matrix.values(),
                        matrix.size(0), /*sorted_by_row=*/false);
  }
  const Tensor coo = to_coo(matrix), indices = coo._indices();
  return from_entries(indices[0], indices[1], coo._values(), coo.size(0), coo.is_coalesced());
}

Csr Csr::from_entries(const Tensor& rows, const Tensor& columns, const Tensor& values,
                      int64_t row_count, bool sorted_by_row) {
  const Tensor offsets = allocate({row_count + 1}, at::kLong), keys = as_indices(rows);
  const Tensor order = sorted_by_row ? Tensor() : allocate({keys.numel()}, at::kLong);
  launch(kernels::GroupByRow{}, {writes(offsets), writes(order), reads(keys)});
  if (sorted_by_row) return {offsets, as_indices(columns), values};
  return {offsets, as_indices(columns.index_select(0, order)), values.index_select(0, order)};
}

Tensor Csr::times(const Tensor& dense) const {
  const Tensor right = as_numbers(dense), weights = values.defined() ? as_numbers(values) : values;
  const Tensor out = allocate({row_count(), right.size(1)}, right.scalar_type());
  if (out.numel() > 0) {
    launch(kernels::SparseProduct{},
           {writes(out), reads(offsets), reads(columns), reads(weights), reads(right)});
  }
  return out;
}

Tensor& store_result(Tensor& out, const Tensor& result) {
  TORCH_CHECK(at::canCast(result.scalar_type(), out.scalar_type()), "Can't convert result type ",
              result.scalar_type(), " to output ", out.scalar_type());
  if (is_dense(out) && is_dense(result)) {
    copy_result(out, result);
  } else {
    runtime::assign_sparse(out, result);
  }
  return out;
}

}  // namespace mapdev::ops::sparse
