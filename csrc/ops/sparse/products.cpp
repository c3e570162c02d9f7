// Matrix products with a sparse operand. Every layout is brought to CSR for the one SpMM kernel,
// which costs a counting sort at most, and no wait for the device.
#include <ATen/ExpandUtils.h>
#include <ATen/native/ReductionType.h>
#include <ATen/ops/_convert_indices_from_csr_to_coo.h>
#include <ATen/ops/_sparse_compressed_tensor_unsafe.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include "kernels/sparse/product.h"
#include "ops/sparse/entries.h"

namespace mapdev::ops {
namespace {

using namespace sparse;
using at::native::ReductionType;

// For matrices or, with more than two `dims`, batches of them.
void check_factors(const char* op, const Tensor& a, const Tensor& b, int64_t dims = 2) {
  for (const auto& [name, factor] : {std::pair("mat1", a), std::pair("mat2", b)}) {
    TORCH_CHECK(factor.dim() == dims, op, ": ", name, " must be a ",
                dims == 2 ? "matrix" : "batch of matrices", ", got ", factor.dim(), "-D tensor");
    TORCH_CHECK(is_dense(factor) || factor.dense_dim() == 0, op, ": scalar values expected, got ",
                factor.dense_dim(), "D values");
  }
  TORCH_CHECK(a.size(-1) == b.size(-2), op, ": mat1 and mat2 shapes cannot be multiplied (",
              a.size(-2), "x", a.size(-1), " and ", b.size(-2), "x", b.size(-1), ")");
  TORCH_CHECK(a.sizes().slice(0, dims - 2) == b.sizes().slice(0, dims - 2), op,
              ": Expected the same batch sizes, but got ", a.sizes(), " and ", b.sizes());
  TORCH_CHECK(a.scalar_type() == b.scalar_type(), op, ": mat1 dtype ", a.scalar_type(),
              " does not match mat2 dtype ", b.scalar_type());
}

// Pairs each entry of `a` with the entries in its row of `b`, and coalesces their products.
Tensor multiply_sparse(const Tensor& a, const Tensor& b) {
  const Tensor left = to_coo(a), inner = left._indices()[1];
  const Csr right = Csr::of(b);
  const auto [in_left, in_right] = pair_up(right.offsets.slice(0, 0, -1).index_select(0, inner),
                                           right.offsets.slice(0, 1).index_select(0, inner));
  const Tensor indices = at::stack(
      {left._indices()[0].index_select(0, in_left), right.columns.index_select(0, in_right)});
  const Tensor values = as_numbers(left._values().index_select(0, in_left));
  return make_coo(indices, values.mul_(right.values.index_select(0, in_right)),
                  {a.size(0), b.size(1)}, /*is_coalesced=*/false)
      .coalesce();
}

// In the compute type. The product is COO if both factors are sparse, and otherwise dense.
Tensor multiply(const char* op, const Tensor& a, const Tensor& b) {
  check_factors(op, a, b);
  if (is_dense(a) && is_dense(b)) return a.mm(b);
  if (is_dense(a)) return Csr::of(b.t()).times(a.t()).t().contiguous();
  return is_dense(b) ? Csr::of(a).times(b) : multiply_sparse(a, b);
}

// A tensor with the entries of the CSR tensor `pattern`, for each matrix of a batch.
Tensor csr_like(const Tensor& pattern, const Tensor& values, IntArrayRef sizes) {
  const auto copy = [&](const Tensor& indices) {
    at::DimVector expanded(values.sizes());
    expanded.back() = indices.size(-1);
    return indices.expand(expanded).clone(at::MemoryFormat::Contiguous);
  };
  return at::_sparse_compressed_tensor_unsafe(copy(pattern.crow_indices()),
                                              copy(pattern.col_indices()), values, sizes,
                                              values.options().layout(at::kSparseCsr));
}

// The rows and the columns that a batch's entries have if its matrices lie along one diagonal.
std::pair<Tensor, Tensor> block_diagonal(const Tensor& indices, IntArrayRef sizes) {
  const int64_t batch_dims = indices.size(0) - 2;
  const auto with_batch = [&](int64_t dim) {
    at::DimVector part(sizes.slice(0, batch_dims));
    part.push_back(sizes[dim]);
    return flatten_indices(at::cat({indices.narrow(0, 0, batch_dims), indices.narrow(0, dim, 1)}),
                           part);
  };
  return {with_batch(batch_dims), with_batch(batch_dims + 1)};
}

// In the compute type.
Tensor multiply_batches(const Tensor& a, const Tensor& b) {
  TORCH_CHECK(!is_dense(a), "bmm_sparse: Tensor 'self' must be sparse");
  TORCH_CHECK(is_dense(b), "bmm_sparse: Tensor 'mat2' must be dense");
  const int64_t batch = a.size(0);
  // CUDA takes a CSR tensor that has the indices of one matrix for that matrix, repeated.
  if (a.layout() == at::kSparseCsr && a.dim() == 3 && a.crow_indices().dim() == 1) {
    const Tensor one = at::_sparse_compressed_tensor_unsafe(
        a.crow_indices(), a.col_indices(), a.values(), a.sizes().slice(1), a.options());
    TORCH_CHECK(b.dim() == 3 && b.size(0) == batch, "bmm_sparse: Expected the same batch sizes");
    const Tensor side_by_side = multiply("bmm_sparse", one, b.transpose(0, 1).flatten(1));
    return side_by_side.view({a.size(1), batch, b.size(2)}).transpose(0, 1).contiguous();
  }
  check_factors("bmm_sparse", a, b, 3);
  const Tensor coo = to_coo(a);
  const auto [rows, columns] = block_diagonal(coo._indices(), a.sizes());
  return Csr::from_entries(rows, columns, coo._values(), batch * a.size(1), coo.is_coalesced())
      .times(b.flatten(0, 1))
      .view({batch, a.size(1), b.size(2)});
}

// The elements of a @ b that the CSR tensor `pattern` has entries for, in the compute type.
Tensor sample_product(const Tensor& pattern, const Tensor& a, const Tensor& b) {
  const Tensor indices =
      at::_convert_indices_from_csr_to_coo(pattern.crow_indices(), pattern.col_indices());
  const auto [rows, columns] = block_diagonal(indices, pattern.sizes());
  const Tensor left = as_numbers(a).flatten(0, -2), right = as_numbers(b.mT()).flatten(0, -2);
  const Tensor out = allocate(pattern.col_indices().sizes(), left.scalar_type());
  launch(kernels::SampledProduct{},
         {writes(out), reads(rows), reads(columns), reads(left), reads(right)});
  return out;
}

ReductionType check_reduction(const Tensor& self, const Tensor& other, std::string_view reduce) {
  TORCH_CHECK(self.layout() == at::kSparseCsr,
              "sparse_mm_reduce: expect self to be SparseCsr, got ", self.layout());
  TORCH_CHECK(is_dense(other), "sparse_mm_reduce: expect other to be Strided, got ",
              other.layout());
  check_factors("sparse_mm_reduce", self, other);
  const ReductionType reduction = at::native::get_reduction_enum(reduce);
  TORCH_CHECK(reduction != ReductionType::PROD,
              "sparse_mm_reduce: reduce type of prod has not been enabled.");
  return reduction;
}

bool picks_one_term(ReductionType reduction) {
  return reduction == ReductionType::MAX || reduction == ReductionType::MIN;
}

Tensor divided_for_mean(const Tensor& sums, const Csr& matrix, ReductionType reduction) {
  if (reduction != ReductionType::MEAN) return sums;
  return sums.div(matrix.offsets.diff().clamp_min_(1).unsqueeze(1));
}

}  // namespace

Tensor mm_sparse(const Tensor& self, const Tensor& mat2) {
  const Tensor product = multiply("mm", self, mat2).to(self.scalar_type());
  if (is_dense(product) || self.is_sparse()) return product;
  return in_layout_of(self.layout() == at::kSparseCsc ? self.t() : self, product);
}

Tensor& mm_out_sparse(const Tensor& self, const Tensor& mat2, Tensor& out) {
  const Tensor product = multiply("mm", self, mat2).to(self.scalar_type());
  if (is_dense(out) || is_dense(product)) return store_result(out, product.to_dense());
  return store_result(out, in_layout_of(out, product));
}

Tensor _sparse_sparse_matmul_sparse(const Tensor& self, const Tensor& other) {
  TORCH_CHECK(self.is_sparse() && other.is_sparse(), "Expected two tensors of layout Sparse");
  return mm_sparse(self, other);
}

Tensor addmm_sparse(const Tensor& self, const Tensor& mat1, const Tensor& mat2,
                    const at::Scalar& beta, const at::Scalar& alpha) {
  Tensor sum = multiply("addmm", mat1, mat2);
  TORCH_CHECK_NOT_IMPLEMENTED(is_dense(self) || !is_dense(sum), "addmm is not implemented for ",
                              self.layout(), " + ", mat1.layout(), " @ ", mat2.layout(),
                              ". Make the first tensor dense with to_dense().");
  TORCH_CHECK(at::is_expandable_to(self.sizes(), sum.sizes()), "addmm: The size of input, ",
              self.sizes(), ", does not expand to that of the product, ", sum.sizes());
  TORCH_CHECK(self.scalar_type() == mat1.scalar_type(), "addmm: expected scalar type ",
              mat1.scalar_type(), " but found ", self.scalar_type());
  if (is_dense(self)) sum = sum.to_dense();
  if (!alpha.equal(1)) sum.mul_(host_scalar(alpha, sum.scalar_type()));
  // With a beta of zero, even a NaN in `self` is ignored.
  if (!beta.equal(0)) sum.add_(is_dense(self) ? self : to_coo(self), beta);
  sum = sum.to(self.scalar_type());
  return is_dense(self) ? sum : in_layout_of(self, sum);
}

Tensor& addmm_out_sparse(const Tensor& self, const Tensor& mat1, const Tensor& mat2,
                         const at::Scalar& beta, const at::Scalar& alpha, Tensor& out) {
  return store_result(out, addmm_sparse(self, mat1, mat2, beta, alpha));
}

Tensor& addmm__sparse(Tensor& self, const Tensor& mat1, const Tensor& mat2, const at::Scalar& beta,
                      const at::Scalar& alpha) {
  const Tensor sum = addmm_sparse(self, mat1, mat2, beta, alpha);
  TORCH_CHECK(self.sizes() == sum.sizes(), "Bad in-place call: input tensor size ", self.sizes(),
              " and output tensor size ", sum.sizes(), " should match");
  return store_result(self, sum);
}

Tensor& addmv_out_sparse(const Tensor& self, const Tensor& mat, const Tensor& vec,
                         const at::Scalar& beta, const at::Scalar& alpha, Tensor& out) {
  TORCH_CHECK(vec.dim() == 1, "addmv: Expected vec to be 1-D");
  return store_result(
      out, addmm_sparse(self.unsqueeze(-1), mat, vec.unsqueeze(1), beta, alpha).squeeze(1));
}

Tensor bmm_sparse(const Tensor& self, const Tensor& mat2) {
  return multiply_batches(self, mat2).to(self.scalar_type());
}

Tensor& bmm_out_sparse(const Tensor& self, const Tensor& mat2, Tensor& out) {
  return store_result(out, bmm_sparse(self, mat2));
}

Tensor baddbmm_sparse(const Tensor& self, const Tensor& batch1, const Tensor& batch2,
                      const at::Scalar& beta, const at::Scalar& alpha) {
  TORCH_CHECK(is_dense(self), "baddbmm: Expected self to be strided, but got ", self.layout());
  expect_dtype(self, batch1.scalar_type());
  const Tensor sum = multiply_batches(batch1, batch2).mul_(alpha);
  return (beta.equal(0) ? sum : sum.add_(self, beta)).to(self.scalar_type());
}

Tensor& baddbmm_out_sparse(const Tensor& self, const Tensor& batch1, const Tensor& batch2,
                           const at::Scalar& beta, const at::Scalar& alpha, Tensor& out) {
  return store_result(out, baddbmm_sparse(self, batch1, batch2, beta, alpha));
}

Tensor& baddbmm__sparse(Tensor& self, const Tensor& batch1, const Tensor& batch2,
                        const at::Scalar& beta, const at::Scalar& alpha) {
  return self.copy_(baddbmm_sparse(self, batch1, batch2, beta, alpha));
}

// The result is sparse in its rows, and has each in which `mat1` has an entry.
Tensor hspmm_sparse(const Tensor& mat1, const Tensor& mat2) {
  TORCH_CHECK(mat1.is_sparse() && is_dense(mat2), "hspmm: Expected a COO and a strided matrix");
  check_factors("hspmm", mat1, mat2);
  const Tensor coo = mat1.coalesce(), rows = coo._indices()[0];
  const Csr occupied{boundaries(rows), as_indices(coo._indices()[1]), coo._values()};
  return make_coo(rows.index_select(0, occupied.offsets.slice(0, 0, -1)).unsqueeze(0),
                  occupied.times(mat2).to(mat1.scalar_type()), {mat1.size(0), mat2.size(1)},
                  /*is_coalesced=*/true);
}

Tensor& hspmm_out_sparse(const Tensor& mat1, const Tensor& mat2, Tensor& out) {
  return store_result(out, hspmm_sparse(mat1, mat2));
}

std::tuple<Tensor&, Tensor&> triangular_solve_out_sparse(const Tensor& self, const Tensor& matrix,
                                                         bool upper, bool transpose, bool is_unit,
                                                         Tensor& out, Tensor& unused) {
  TORCH_CHECK(is_dense(self) && is_dense(out),
              "triangular_solve: Expected b and the solution to be strided");
  check_factors("triangular_solve", matrix, self);
  TORCH_CHECK(matrix.size(0) == matrix.size(1), "triangular_solve: A must be square, but it is ",
              matrix.size(0), " by ", matrix.size(1));
  const Tensor solution = as_numbers(self).clone();
  if (matrix._nnz() == 0) {
    solution.fill_(NAN);  // As on the CPU and on CUDA, even with a unit diagonal.
  } else if (solution.numel() > 0) {
    const Csr rows = Csr::of(transpose ? matrix.t() : matrix);
    const Tensor values = as_numbers(rows.values);
    launch(kernels::SparseSolve{upper != transpose, is_unit},
           {updates(solution), reads(rows.offsets), reads(rows.columns), reads(values)});
  }
  return {store_result(out, solution), unused};
}

Tensor sparse_sampled_addmm_sparse(const Tensor& self, const Tensor& mat1, const Tensor& mat2,
                                   const at::Scalar& beta, const at::Scalar& alpha) {
  TORCH_CHECK(self.layout() == at::kSparseCsr && self.dense_dim() == 0,
              "sampled_addmm: Expected self to have sparse csr layout, but got ", self.layout());
  for (const auto& [name, factor] : {std::pair("mat1", mat1), std::pair("mat2", mat2)}) {
    TORCH_CHECK(is_dense(factor), "sampled_addmm: Expected ", name,
                " to have strided layout, but got ", factor.layout());
    TORCH_CHECK(factor.dim() >= 2, "sampled_addmm: Expected ", name, " to be a matrix, got ",
                factor.dim(), "-D tensor");
  }
  check_factors("sampled_addmm", mat1, mat2, mat1.dim());
  TORCH_CHECK(mat1.scalar_type() == self.scalar_type(),
              "sampled_addmm: Expected mat1 and self to have the same dtype, but got ",
              mat1.scalar_type(), " and ", self.scalar_type());
  TORCH_CHECK(self.size(-2) == mat1.size(-2),
              "sampled_addmm: self.shape[-2] must match mat1.shape[-2]");
  TORCH_CHECK(self.size(-1) == mat2.size(-1),
              "sampled_addmm: self.shape[-1] must match mat2.shape[-1]");

  at::DimVector sizes(mat1.sizes()), values_sizes(mat1.sizes().slice(0, mat1.dim() - 1));
  sizes.back() = mat2.size(-1);
  values_sizes.back() = self._nnz();
  const Tensor result = csr_like(self, allocate(values_sizes, self.scalar_type()), sizes);
  result.values().copy_(sample_product(result, mat1, mat2).mul_(alpha).add_(self.values(), beta));
  return result;
}

Tensor& sparse_sampled_addmm_out_sparse(const Tensor& self, const Tensor& mat1, const Tensor& mat2,
                                        const at::Scalar& beta, const at::Scalar& alpha,
                                        Tensor& out) {
  return store_result(out, sparse_sampled_addmm_sparse(self, mat1, mat2, beta, alpha));
}

std::tuple<Tensor, Tensor> _sparse_mm_reduce_impl_sparse(const Tensor& self, const Tensor& other,
                                                         std::string_view reduce) {
  const ReductionType reduction = check_reduction(self, other, reduce);
  const Csr matrix = Csr::of(self);
  const ScalarType dtype = self.scalar_type(), index_dtype = self.col_indices().scalar_type();
  if (!picks_one_term(reduction)) {
    return {divided_for_mean(matrix.times(other), matrix, reduction).to(dtype),
            allocate({0}, index_dtype)};
  }
  const Tensor weights = as_numbers(matrix.values), right = as_numbers(other);
  const Tensor out = allocate({self.size(0), other.size(1)}, right.scalar_type());
  const bool trains = at::GradMode::is_enabled() && (self.requires_grad() || other.requires_grad());
  const Tensor winners = trains ? allocate(out.sizes(), at::kLong) : Tensor();
  if (out.numel() > 0) {
    launch(kernels::SparseExtreme{reduction == ReductionType::MAX},
           {writes(out), reads(matrix.offsets), reads(matrix.columns), reads(weights), reads(right),
            writes(winners)});
  }
  return {out.to(dtype), trains ? winners.to(index_dtype) : allocate({0}, index_dtype)};
}

std::tuple<Tensor, Tensor> _sparse_mm_reduce_impl_backward_sparse(
    const Tensor& self, const Tensor& grad_out, const Tensor& other, std::string_view reduce,
    const Tensor& arg_out, std::array<bool, 2> wanted) {
  const ReductionType reduction = check_reduction(self, other, reduce);
  TORCH_CHECK(is_dense(grad_out) && grad_out.scalar_type() == self.scalar_type() &&
                  grad_out.sizes() == IntArrayRef({self.size(0), other.size(1)}),
              "sparse_mm_reduce: the gradient does not have the size and dtype of the product");
  const Csr matrix = Csr::of(self);
  const Tensor grad = divided_for_mean(as_numbers(grad_out), matrix, reduction);
  Tensor grad_values, grad_other;
  if (picks_one_term(reduction)) {
    // The elements of an empty row send their gradients to a spare entry and a spare row.
    const Tensor winners = arg_out.to(at::kLong);
    const Tensor rows = with_spare_row(matrix.columns, other.size(0)).take(winners);
    const Tensor values = with_spare_row(matrix.values, 0), dense = with_spare_row(other, 0);
    grad_values = grad.new_zeros(values.sizes())
                      .index_add_(0, winners.flatten(), grad.mul(dense.gather(0, rows)).flatten())
                      .slice(0, 0, -1);
    grad_other = grad.new_zeros(dense.sizes())
                     .scatter_add_(0, rows, grad.mul(values.take(winners)))
                     .slice(0, 0, -1);
  } else {
    if (wanted[0]) grad_values = sample_product(self, grad, other.t());
    if (wanted[1]) grad_other = Csr::of(self.t()).times(grad);
  }
  return {wanted[0] ? csr_like(self, grad_values.to(self.scalar_type()), self.sizes()) : Tensor(),
          wanted[1] ? grad_other.to(other.scalar_type()) : Tensor()};
}

}  // namespace mapdev::ops
