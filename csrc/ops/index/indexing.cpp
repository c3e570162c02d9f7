// The ops that read or write a tensor through indices. Where the CPU and CUDA share a front end,
// that does the checking and calls one of the stubs here.
#include <ATen/MemoryOverlap.h>
#include <ATen/OpMathType.h>
#include <ATen/TensorIterator.h>
#include <ATen/native/IndexKernel.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/linalg_vector_norm.h>

#include "ops/index/indexed.h"

namespace mapdev::ops {
namespace {

bool holds_indices(const Tensor& index) {
  return index.scalar_type() == at::kLong || index.scalar_type() == at::kInt;
}

// Indices into all the elements of a contiguous tensor.
Indexed flat_index(const Tensor& self, const Tensor& index) {
  TORCH_CHECK_INDEX(self.numel() > 0 || index.numel() == 0, "an empty tensor has no valid index");
  const Tensor frame = self.as_strided(index.sizes(), at::DimVector(index.dim(), 0));
  return {frame, {index}, {self.numel()}, {1}, {.wraps = true}};
}

void index_fill_stub(at::TensorIterator& iter, int64_t dim, int64_t size, int64_t stride,
                     const at::Scalar& value) {
  const kernels::IndexRules rules{.wraps = true, .first_dim = static_cast<int32_t>(dim)};
  Indexed(iter.tensor(0), {iter.tensor(1)}, {size}, {stride}, rules)
      .write(host_scalar(value, iter.dtype(0)));
}

void take_stub(at::TensorIterator& iter, const at::TensorBase& self) {
  flat_index(Tensor(self).contiguous(), iter.tensor(1)).read_into(iter.tensor(0));
}

void put_stub(at::TensorIterator& iter, const at::TensorBase& self, bool accumulate) {
  update_contiguous(Tensor(self), [&](const Tensor& dense) {
    flat_index(dense, iter.tensor(1))
        .write(iter.tensor(0), accumulate ? Combine::Add : Combine::Assign);
  });
}

at::DimVector index_select_shape(const Tensor& self, int64_t dim, const Tensor& index) {
  TORCH_CHECK_INDEX(index.dim() <= 1, "index_select(): Index is supposed to be a vector");
  TORCH_CHECK(holds_indices(index), "index_select(): Expected dtype int32 or int64 for index");
  at::DimVector shape(self.sizes());
  if (shape.empty()) {
    TORCH_CHECK(index.numel() == 1, "index_select(): Index to scalar can have only 1 value, got ",
                index.numel(), " value(s)");
    return shape;
  }
  TORCH_CHECK(shape[dim] > 0 || index.numel() == 0,
              "index_select(): self indexing axis dim should be positive");
  shape[dim] = index.numel();
  return shape;
}

// The forms that are not in place begin with a copy.
const Tensor& starting_from(const Tensor& self, const Tensor& out) {
  return out.is_same(self) ? out : out.copy_(self);
}

// The scatter ops use the corner of `source` that is shaped like the index, or all of a scalar.
void scatter_with(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                  const Tensor& out, std::string_view reduce = {}, bool include_self = true) {
  starting_from(self, out);
  if (index.numel() == 0) return;
  const Indexed indexed = Indexed::elements(out, at::maybe_wrap_dim(dim, self.dim()), index);
  const Tensor corner =
      source.dim() == 0 ? source : source.as_strided(indexed.shape(), source.strides());
  reduce.empty() ? indexed.write(corner) : indexed.reduce(corner, reduce, include_self);
}

std::string_view modern_name(std::string_view reduce) { return reduce == "add" ? "sum" : "prod"; }

}  // namespace

// Reading

Tensor index_select(const Tensor& self, int64_t dim, const Tensor& index) {
  dim = at::maybe_wrap_dim(dim, self.dim());
  const Tensor out = allocate(index_select_shape(self, dim, index), self.scalar_type());
  Indexed::slices(self, dim, index).read_into(out);
  return out;
}

Tensor& index_select_out(const Tensor& self, int64_t dim, const Tensor& index, Tensor& out) {
  dim = at::maybe_wrap_dim(dim, self.dim());
  at::assert_no_internal_overlap(out);
  at::assert_no_overlap(out, self);
  at::assert_no_overlap(out, index);
  at::native::resize_output(out, index_select_shape(self, dim, index));
  Indexed::slices(self, dim, index).read_into(out);
  return out;
}

void gather(const Tensor& self, int64_t dim, const Tensor& index, bool, const Tensor& out) {
  if (index.numel() == 0) return;
  Indexed::elements(self, at::maybe_wrap_dim(dim, self.dim()), index).read_into(out);
}

// Writing

void index_copy(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                const Tensor& out) {
  Indexed::slices(starting_from(self, out), dim, index).write(source);
}

void index_add(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
               const at::Scalar& alpha, const Tensor& out) {
  const ScalarType wide = at::toOpMathType(self.scalar_type());
  const Tensor scaled = alpha.equal(1) ? source : source.to(wide).mul(host_scalar(alpha, wide));
  Indexed::slices(starting_from(self, out), dim, index).write(scaled, Combine::Add);
}

void index_reduce(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                  std::string_view reduce, bool include_self, const Tensor& out) {
  Indexed::slices(starting_from(self, out), dim, index).reduce(source, reduce, include_self);
}

void scatter(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
             const Tensor& out) {
  scatter_with(self, dim, index, source, out);
}

void scatter(const Tensor& self, int64_t dim, const Tensor& index, const at::Scalar& value,
             const Tensor& out) {
  scatter_with(self, dim, index, host_scalar(value, self.scalar_type()), out);
}

void scatter(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
             std::string_view reduce, const Tensor& out) {
  scatter_with(self, dim, index, source, out, modern_name(reduce));
}

void scatter(const Tensor& self, int64_t dim, const Tensor& index, const at::Scalar& value,
             std::string_view reduce, const Tensor& out) {
  const Tensor source = allocate({}, self.scalar_type()).fill_(value);
  scatter_with(self, dim, index, source, out, modern_name(reduce));
}

void scatter_add(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                 const Tensor& out) {
  scatter_with(self, dim, index, source, out, "sum");
}

void scatter_reduce(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                    std::string_view reduce, bool include_self, const Tensor& out) {
  scatter_with(self, dim, index, source, out, reduce, include_self);
}

// Embeddings and windows

Tensor embedding_dense_backward(const Tensor& grad, const Tensor& indices, int64_t num_weights,
                                int64_t padding_idx, bool scale_grad_by_freq) {
  TORCH_CHECK(holds_indices(indices), "embedding_backward: Expected dtype int32 or int64 for ",
              "indices, but got ", indices.scalar_type());
  const Tensor ids = indices.reshape(-1);
  const int64_t width = grad.size(-1);
  const Tensor out = allocate({num_weights, width}, grad.scalar_type()).zero_();
  Indexed::slices(out, 0, ids).write(grad.reshape({ids.numel(), width}), Combine::Add);
  if (scale_grad_by_freq) {
    const ScalarType wide = c10::toRealValueType(at::toOpMathType(grad.scalar_type()));
    const Tensor counts = allocate({num_weights, 1}, wide).zero_();
    Indexed::slices(counts, 0, ids).write(host_scalar(1, wide), Combine::Add);
    out.div_(counts.clamp_min_(1));
  }
  if (0 <= padding_idx && padding_idx < num_weights) out.select(0, padding_idx).zero_();
  return out;
}

// A row that is named twice is written twice, with the same values.
Tensor& embedding_renorm_(Tensor& self, const Tensor& indices, double max_norm, double norm_type) {
  TORCH_CHECK(self.dim() == 2, "embedding_renorm_: Expected a 2-dimensional tensor, but got ",
              self.dim(), " dimensions");
  TORCH_CHECK(holds_indices(indices), "embedding_renorm_: Expected dtype int32 or int64 for ",
              "indices, but got ", indices.scalar_type());
  const c10::List<std::optional<Tensor>> ids{std::optional(indices.reshape(-1))};
  const Tensor rows = self.index(ids).to(at::toOpMathType(self.scalar_type()));
  const Tensor norms = at::linalg_vector_norm(rows, norm_type, 1, /*keepdim=*/true);
  const Tensor shrunk = rows.mul(norms.add(1e-7).reciprocal_().mul_(max_norm));
  return self.index_put_(ids, shrunk.where(norms.gt(max_norm), rows).to(self.scalar_type()));
}

Tensor unfold_backward(const Tensor& grad, IntArrayRef input_sizes, int64_t dim, int64_t size,
                       int64_t step) {
  const Tensor out = allocate(input_sizes, grad.scalar_type()).zero_();
  const Tensor windows = out.unfold(dim, size, step);
  TORCH_CHECK(grad.sizes() == windows.sizes(), "unfold_backward: Expected a gradient of size ",
              windows.sizes(), ", but got ", grad.sizes());
  if (step >= size) {
    windows.copy_(grad);
    return out;
  }
  dim = at::maybe_wrap_dim(dim, out.dim());
  const Tensor positions = at::arange(out.size(dim), out.options().dtype(at::kLong));
  Indexed::slices(out, dim, positions.unfold(0, size, step).flatten())
      .write(grad.movedim(-1, dim + 1).flatten(dim, dim + 1), Combine::Add);
  return out;
}

}  // namespace mapdev::ops

namespace at::native {

REGISTER_PRIVATEUSE1_DISPATCH(index_fill_stub, &mapdev::ops::index_fill_stub)
REGISTER_PRIVATEUSE1_DISPATCH(take_stub, &mapdev::ops::take_stub)
REGISTER_PRIVATEUSE1_DISPATCH(put_stub, &mapdev::ops::put_stub)

}  // namespace at::native
