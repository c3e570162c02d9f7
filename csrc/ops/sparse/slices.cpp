// Ops along one dimension of a COO tensor: softmax, and selecting slices. Along a dense dimension
// each is the dense op on the values.
#include <ATen/WrapDimUtils.h>
#include <ATen/ops/searchsorted.h>

#include "ops/sparse/entries.h"

namespace mapdev::ops {
namespace {

using namespace sparse;

// The entries of a coalesced tensor that differ only in their index along `dim` are one slice.
class SparseSlices {
 public:
  SparseSlices(const Tensor& coalesced, int64_t dim) {
    const Tensor indices = coalesced._indices().clone();
    indices[dim].zero_();
    const Tensor positions = flatten_indices(indices, coalesced.sizes());
    // A slice's place is that of its first entry in sorted order, which needs no wait to find.
    places_ = at::searchsorted(std::get<0>(positions.sort()), positions);
  }

  // Each gives, for each entry, the result over its slice.
  Tensor sum(const Tensor& values) const {
    return values.new_zeros(values.sizes()).index_add_(0, places_, values).index_select(0, places_);
  }
  Tensor max(const Tensor& values) const {
    const Tensor least = values.new_full(values.sizes(), -INFINITY);
    return least.index_reduce_(0, places_, values, "amax").index_select(0, places_);
  }

 private:
  Tensor places_;
};

// The dimension of the values that is the tensor's dense dimension `dim`.
int64_t among_values(const Tensor& coo, int64_t dim) { return dim - coo.sparse_dim() + 1; }

// An entry that is not stored counts as minus infinity, and so stays unstored.
Tensor softmax_of_entries(const Tensor& self, int64_t dim, bool half_to_float, bool is_log) {
  TORCH_CHECK(!half_to_float, is_log ? "log_softmax" : "softmax",
              ": with half to float conversion is not supported on mapdev");
  const Tensor coo = self.coalesce(), values = as_numbers(coo._values());
  dim = at::maybe_wrap_dim(dim, coo.dim());
  Tensor result;
  if (dim >= coo.sparse_dim()) {
    const int64_t along = among_values(coo, dim) - (coo.dim() == 0);
    result = is_log ? values.log_softmax(along) : values.softmax(along);
  } else {
    const SparseSlices slices(coo, dim);
    const Tensor shifted = values.sub(slices.max(values)), powers = shifted.exp();
    result = is_log ? shifted.sub_(slices.sum(powers).log_()) : powers.div(slices.sum(powers));
  }
  return with_values(coo, result.to(self.scalar_type()));
}

Tensor softmax_backward_of_entries(const Tensor& grad_out, const Tensor& output, int64_t dim,
                                   bool is_log) {
  TORCH_CHECK(grad_out.sizes() == output.sizes(), "Expected a gradient of size ", output.sizes(),
              ", but got one of size ", grad_out.sizes());
  const Tensor coo = output.coalesce(), y = as_numbers(coo._values());
  const Tensor grad = as_numbers(values_at(grad_out, coo._indices()));
  dim = at::maybe_wrap_dim(dim, coo.dim());
  const auto sum = [&](const Tensor& terms) {
    if (dim < coo.sparse_dim()) return SparseSlices(coo, dim).sum(terms);
    return coo.dim() == 0 ? terms : terms.sum(among_values(coo, dim), /*keepdim=*/true);
  };
  const Tensor result =
      is_log ? grad.sub(y.exp().mul_(sum(grad))) : grad.sub(sum(grad.mul(y))).mul_(y);
  return with_values(coo, result.to(output.scalar_type()));
}

}  // namespace

Tensor _sparse_softmax_sparse(const Tensor& self, int64_t dim, bool half_to_float) {
  return softmax_of_entries(self, dim, half_to_float, /*is_log=*/false);
}

Tensor _sparse_log_softmax_sparse(const Tensor& self, int64_t dim, bool half_to_float) {
  return softmax_of_entries(self, dim, half_to_float, /*is_log=*/true);
}

Tensor _sparse_softmax_backward_data_sparse(const Tensor& grad_out, const Tensor& output,
                                            int64_t dim, const Tensor& /*self*/) {
  return softmax_backward_of_entries(grad_out, output, dim, /*is_log=*/false);
}

Tensor _sparse_log_softmax_backward_data_sparse(const Tensor& grad_out, const Tensor& output,
                                                int64_t dim, const Tensor& /*self*/) {
  return softmax_backward_of_entries(grad_out, output, dim, /*is_log=*/true);
}

// Each entry appears once for each place at which `index` names its slice.
Tensor index_select_sparse(const Tensor& self, int64_t dim, const Tensor& index) {
  TORCH_CHECK_INDEX(self.dim() > 0, "index_select() cannot be applied to a 0-dim tensor.");
  TORCH_CHECK_INDEX(index.dim() == 1 && index.dtype() == at::kLong && is_dense(index),
                    "index_select() argument index must be 1-D strided (non-sparse) long-tensor.");
  dim = at::maybe_wrap_dim(dim, self.dim());
  const int64_t size = self.size(dim);
  const Tensor outside = index.masked_select(index.lt(-size).logical_or_(index.ge(size)));
  TORCH_CHECK_INDEX(outside.numel() == 0, "index_select(): index contains ",
                    outside[0].item<int64_t>(), " that is out of range for tensor of size ",
                    self.sizes(), " at dimension ", dim);
  const Tensor indices = self._indices();
  at::DimVector sizes(self.sizes());
  sizes[dim] = index.numel();
  if (dim >= self.sparse_dim()) {
    return make_coo(indices.clone(), self._values().index_select(among_values(self, dim), index),
                    sizes, /*is_coalesced=*/false);
  }
  const auto [sorted, places] =
      index.add(index.lt(0), size).sort(/*stable=*/std::optional(true), /*dim=*/0);
  const Tensor slices = indices[dim].contiguous();
  const auto [entries, matches] =
      pair_up(at::searchsorted(sorted, slices),
              at::searchsorted(sorted, slices, /*out_int32=*/false, /*right=*/true));
  const Tensor selected = indices.index_select(1, entries);
  selected[dim].copy_(places.index_select(0, matches));
  return make_coo(selected, self._values().index_select(0, entries), sizes, /*is_coalesced=*/false);
}

}  // namespace mapdev::ops
