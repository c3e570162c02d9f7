// Sums, elementwise products and masks of sparse tensors. They work on COO, and compressed tensors
// are converted to it and back.
#include <ATen/WrapDimUtilsMulti.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/cat.h>

#include "ops/sparse/entries.h"

namespace at::native {
// Made of dense ops, and exported for other backends without an installed header.
TORCH_API Tensor& _mul_dense_sparse_out(const Tensor& dense, const Tensor& sparse, Tensor& out);
}  // namespace at::native

namespace mapdev::ops {
namespace {

using namespace sparse;

void check_mask(const char* op, const Tensor& self, const Tensor& mask) {
  TORCH_CHECK(mask.is_sparse(), op, "(): expected a mask of layout Sparse, but got ",
              mask.layout());
  TORCH_CHECK(self.sizes() == mask.sizes(), op,
              "(): operands have incompatible sizes; self has size ", self.sizes(),
              " but mask has size ", mask.sizes());
}

void check_devices(const Tensor& out, at::ArrayRef<Tensor> inputs) {
  for (const Tensor& input : inputs) {
    TORCH_CHECK(input.device() == out.device() || (is_dense(input) && input.dim() == 0),
                "Expected all tensors to be on the same device, but found at least two devices, ",
                out.device(), " and ", input.device(), "!");
  }
}

// dense += alpha * coo, for a contiguous tensor. It touches only the rows that have entries.
void add_entries(const Tensor& dense, const Tensor& coo, const at::Scalar& alpha) {
  const Tensor values = by_position(coo._values().to(dense.scalar_type()), 1);
  by_position(dense, coo.sparse_dim())
      .index_add_(0, flatten_indices(coo._indices(), coo.sizes()), values, alpha);
}

Tensor scaled(const Tensor& values, const at::Scalar& factor) {
  return factor.equal(1) ? values : values.mul(factor).to(values.scalar_type());
}

Tensor add_coo(const Tensor& a, const Tensor& b, const at::Scalar& alpha, ScalarType dtype) {
  if (b._nnz() == 0) return a.clone();
  const Tensor addend = scaled(b._values().to(dtype), alpha);
  if (a._nnz() == 0) return with_values(b, addend.clone());
  TORCH_CHECK(a.sparse_dim() == b.sparse_dim(),
              "add: expected 'self' and 'other' to have same density, but 'self' has ",
              a.sparse_dim(), " sparse dimensions while 'other' has ", b.sparse_dim(),
              " sparse dimensions");
  const Tensor sum = make_coo(at::cat({a._indices(), b._indices()}, 1),
                              at::cat({a._values().to(dtype), addend}), a.sizes(), false);
  // Coalescing waits for the device. The CPU keeps coalesced tensors so, and gradients that are
  // accumulated must not grow without bound.
  const bool is_crowded = sum._nnz() > sum.numel();
  return is_crowded || (a.is_coalesced() && b.is_coalesced()) ? sum.coalesce() : sum;
}

// The product has the entries that both have. Only dense dimensions broadcast.
Tensor multiply_coo(const Tensor& self, const Tensor& other) {
  TORCH_CHECK(
      self.dim() == other.dim() && self.sparse_dim() == other.sparse_dim() &&
          self.sizes().slice(0, self.sparse_dim()) == other.sizes().slice(0, other.sparse_dim()),
      "mul(): expects sparse inputs with equal dimensionality, number of sparse "
      "dimensions, and shape of sparse dimensions");
  const Tensor a = self.coalesce(), b = other.coalesce();
  const Tensor matches = find_entries(b, a._indices());
  const Tensor shared = matches.ne(b._nnz()).nonzero().flatten();
  const Tensor partners = b._values().index_select(0, matches.index_select(0, shared));
  return make_coo(a._indices().index_select(1, shared),
                  a._values().index_select(0, shared).mul(partners),
                  at::infer_size(a.sizes(), b.sizes()), /*is_coalesced=*/true);
}

// The entries of a CSR matrix, each moved to the place of its result in a reduction over `dims`.
Tensor collapsed(const Tensor& self, IntArrayRef dims, bool keepdim,
                 std::optional<ScalarType> dtype) {
  TORCH_CHECK(keepdim, "reduction operations on CSR tensors with keepdim=False is unsupported");
  TORCH_CHECK(self.layout() == at::kSparseCsr && self.dim() == 2,
              "reduction operations expect a CSR matrix, but got a ", self.dim(),
              "-D tensor of layout ", self.layout());
  const bool is_integral = at::isIntegralType(self.scalar_type(), /*includeBool=*/true);
  const Tensor coo = to_coo(self), indices = coo._indices().clone();
  const Tensor values =
      coo._values().to(dtype.value_or(is_integral ? at::kLong : self.scalar_type()));
  const auto is_reduced = at::dim_list_to_bitset(dims, 2);
  at::DimVector sizes(self.sizes());
  for (const int dim : {0, 1}) {
    if (!is_reduced[dim] && !dims.empty()) continue;
    indices[dim].zero_();
    sizes[dim] = 1;
  }
  return make_coo(indices, values, sizes, /*is_coalesced=*/false);
}

}  // namespace

Tensor& add_out_sparse(const Tensor& self, const Tensor& other, const at::Scalar& alpha,
                       Tensor& out) {
  check_devices(out, {self, other});
  TORCH_CHECK(!self.is_sparse() || !is_dense(other),
              "add(sparse, dense) is not supported. Use add(dense, sparse) instead.");
  TORCH_CHECK(self.sizes() == other.sizes() || self.is_sparse() || other.is_sparse(),
              "torch.add: Expected input tensors to have the same shape, but got tensor `self` "
              "with shape ",
              self.sizes(), " and tensor `other` with shape ", other.sizes());
  TORCH_CHECK(self.sizes() == other.sizes(),
              "add: expected 'self' and 'other' to have same size, but self has size ",
              self.sizes(), " while other has size ", other.sizes(),
              " (FYI: dense-sparse addition does not currently support broadcasting)");
  const ScalarType dtype = c10::promoteTypes(self.scalar_type(), other.scalar_type());
  TORCH_CHECK(at::canCast(dtype, out.scalar_type()), "Can't convert result type ", dtype,
              " to output ", out.scalar_type(), " in add operation");
  if (!is_dense(self) && !is_dense(other)) {
    return store_result(out,
                        in_layout_of(self, add_coo(to_coo(self), to_coo(other), alpha, dtype)));
  }

  TORCH_CHECK(is_dense(out) && is_dense(self) != is_dense(other),
              "add: the sum of a dense tensor and another is dense, but 'out' has layout ",
              out.layout());
  at::native::resize_output(out, self.sizes());
  const bool is_direct = out.scalar_type() == dtype && out.is_contiguous();
  const Tensor sum = is_direct ? out : allocate(self.sizes(), dtype);
  // On the CPU and on CUDA `alpha` scales a compressed operand, even if that comes first.
  const bool is_first = is_dense(self);
  add_entries(sum.copy_(is_first ? self : other), to_coo(is_first ? other : self), alpha);
  return out.copy_(sum);
}

Tensor& mul_out_sparse(const Tensor& self, const Tensor& other, Tensor& out) {
  check_devices(out, {self, other});
  TORCH_CHECK(out.is_sparse() && (self.is_sparse() || other.is_sparse()),
              "mul: the product is sparse if and only if a factor is, but 'out' has layout ",
              out.layout());
  if (is_dense(self)) return at::native::_mul_dense_sparse_out(self, other, out);
  if (is_dense(other)) return at::native::_mul_dense_sparse_out(other, self, out);
  // Of two numbers, the product keeps the entries of one that is not coalesced.
  if (other.dim() == 0 && (other.is_coalesced() || self.dim() > 0 || !self.is_coalesced())) {
    return at::native::_mul_dense_sparse_out(other.to_dense(), self, out);
  }
  if (self.dim() == 0) return at::native::_mul_dense_sparse_out(self.to_dense(), other, out);
  return store_result(out, multiply_coo(self, other));
}

Tensor sparse_mask_sparse(const Tensor& self, const Tensor& mask) {
  check_mask("sparse_mask", self, mask);
  return self.is_same(mask) ? self : with_values(mask, values_at(self, mask._indices()));
}

// Zeroes the entries that the mask lacks. The others may count once for each match.
Tensor _sparse_mask_projection_sparse(const Tensor& self, const Tensor& mask,
                                      bool accumulate_matches) {
  check_mask("_sparse_mask_projection", self, mask);
  const Tensor ones = allocate({mask._nnz()}, at::kLong).fill_(1), values = self._values();
  const Tensor tally = make_coo(mask._indices(), ones, mask.sizes().slice(0, mask.sparse_dim()),
                                mask.is_coalesced());
  at::DimVector sizes(values.dim(), 1);
  sizes[0] = self._nnz();
  const Tensor matches = values_at(tally, self._indices()).view(sizes);
  const Tensor counts = accumulate_matches ? matches : matches.ne(0);
  return with_values(self, values.mul(counts.to(values.scalar_type())));
}

Tensor _sparse_sum_backward_sparse(const Tensor& grad, const Tensor& self, IntArrayRef dims) {
  const Tensor input = self.coalesce(), indices = input._indices();
  const auto is_summed = at::dim_list_to_bitset(dims, input.dim());
  std::vector<Tensor> kept{indices.narrow(0, 0, 0)};
  at::DimVector sizes{input._nnz()};
  for (int64_t dim = 0; dim < input.dim(); ++dim) {
    if (dim >= input.sparse_dim()) {
      sizes.push_back(is_summed[dim] ? 1 : input.size(dim));
    } else if (!is_summed[dim]) {
      kept.push_back(indices.narrow(0, dim, 1));
    }
  }
  const Tensor values = values_at(grad, at::cat(kept)).view(sizes);
  return with_values(input, values.expand_as(input._values()).contiguous());
}

Tensor _sparse_csr_sum_sparse(const Tensor& self, IntArrayRef dims, bool keepdim,
                              std::optional<ScalarType> dtype) {
  return in_layout_of(self, collapsed(self, dims, keepdim, dtype));
}

Tensor _sparse_csr_prod_sparse(const Tensor& self, IntArrayRef dims, bool keepdim,
                               std::optional<ScalarType> dtype) {
  const Tensor factors = collapsed(self, dims, keepdim, dtype.value_or(self.scalar_type()));
  const Tensor pattern = factors.coalesce(), values = as_numbers(factors._values());
  const Tensor products = values.new_ones({pattern._nnz()});
  products.scatter_(0, find_entries(pattern, factors._indices()), values, "multiply");
  return in_layout_of(self, with_values(pattern, products.to(factors.scalar_type())));
}

}  // namespace mapdev::ops
