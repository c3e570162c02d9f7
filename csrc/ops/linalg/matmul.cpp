// Matrix and vector products. All are one launch of Gemm, which takes any strides and the
// conjugate bit, so no operand is copied first.
#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/ops/gelu.h>

#include "kernels/gemm/gemm.h"
#include "ops/support/front_end.h"

namespace mapdev::ops {
namespace {

// Gemm writes parts of `out` while it still reads its inputs.
Tensor apart_from(const Tensor& out, const Tensor& input) {
  const bool overlaps =
      out.is_alias_of(input) && at::get_overlap_status(out, input) != at::MemOverlapStatus::No;
  return overlaps ? input.clone() : input;
}

void gemm(const Tensor& out, const Tensor& a, const Tensor& b, const at::Scalar& alpha = 1,
          const Tensor& addend = {}, const at::Scalar& beta = 0) {
  TORCH_CHECK(a.dtype() == b.dtype(),
              "expected m1 and m2 to have the same dtype, but got: ", a.dtype(), " != ", b.dtype());
  if (addend.defined()) {
    TORCH_CHECK(addend.dtype() == a.dtype(),
                "expected self and m1 to have the same dtype, but got: ", addend.dtype(),
                " != ", a.dtype());
    TORCH_CHECK(at::is_expandable_to(addend.sizes(), out.sizes()),
                "The expanded size of the tensor ", out.sizes(), " must match the existing size ",
                addend.sizes());
  }
  TORCH_CHECK(out.is_complex() ||
                  (alpha.toComplexDouble().imag() == 0 && beta.toComplexDouble().imag() == 0),
              "For non-complex input tensors, alpha and beta must not be complex numbers.");
  at::assert_no_internal_overlap(out);
  if (out.numel() == 0) return;

  const kernels::Gemm args{to_scalar(alpha), to_scalar(beta)};
  Tensor added;
  if (!args.beta.is_zero()) added = addend.is_same(out) ? addend : apart_from(out, addend);
  const bool in_place = added.is_same(out);
  launch(args, {in_place ? updates(out) : writes(out), reads(apart_from(out, a)),
                reads(apart_from(out, b)), reads(added)});
}

}  // namespace

void mm(const Tensor& a, const Tensor& b, const Tensor& out) { gemm(out, a, b); }

void bmm(const Tensor& a, const Tensor& b, const Tensor& out) { gemm(out, a, b); }

void addmm(const Tensor& self, const Tensor& a, const Tensor& b, const at::Scalar& beta,
           const at::Scalar& alpha, const Tensor& out) {
  gemm(out, a, b, alpha, self, beta);
}

void baddbmm(const Tensor& self, const Tensor& a, const Tensor& b, const at::Scalar& beta,
             const at::Scalar& alpha, const Tensor& out) {
  gemm(out, a, b, alpha, self, beta);
}

void _addmm_activation(const Tensor& self, const Tensor& a, const Tensor& b, const at::Scalar& beta,
                       const at::Scalar& alpha, bool use_gelu, const Tensor& out) {
  gemm(out, a, b, alpha, self, beta);
  Tensor result = out;
  use_gelu ? at::gelu_(result) : result.relu_();
}

void addmv(const Tensor& self, const Tensor& matrix, const Tensor& vector, const at::Scalar& beta,
           const at::Scalar& alpha, const Tensor& out) {
  gemm(out.unsqueeze(1), matrix, vector.unsqueeze(1), alpha, self.unsqueeze(-1), beta);
}

// The sum over the batch joins the sum over the inner dimension.
Tensor addbmm(const Tensor& self, const Tensor& a, const Tensor& b, const at::Scalar& beta,
              const at::Scalar& alpha) {
  TORCH_CHECK(a.dim() == 3, "batch1 must be a 3D tensor");
  TORCH_CHECK(b.dim() == 3, "batch2 must be a 3D tensor");
  TORCH_CHECK(a.size(0) == b.size(0), "batch1 and batch2 must have same number of batches, got ",
              a.size(0), " and ", b.size(0));
  TORCH_CHECK(a.size(2) == b.size(1), "Incompatible matrix sizes for bmm (", a.size(1), "x",
              a.size(2), " and ", b.size(1), "x", b.size(2), ")");
  const Tensor out = allocate({a.size(1), b.size(2)}, a.scalar_type());
  gemm(out, a.transpose(0, 1).flatten(1), b.flatten(0, 1), alpha, self, beta);
  return out;
}

Tensor dot(const Tensor& a, const Tensor& b) {
  TORCH_CHECK(a.dim() == 1 && b.dim() == 1, "1D tensors expected, but got ", a.dim(), "D and ",
              b.dim(), "D tensors");
  TORCH_CHECK(a.dtype() == b.dtype(), "dot : expected both vectors to have same dtype, but found ",
              a.scalar_type(), " and ", b.scalar_type());
  TORCH_CHECK(a.numel() == b.numel(), "inconsistent tensor size, expected tensor [", a.numel(),
              "] and src [", b.numel(), "] to have the same number of elements");
  const Tensor out = allocate({}, a.scalar_type());
  gemm(out.view({1, 1}), a.unsqueeze(0), b.unsqueeze(1));
  return out;
}

Tensor vdot(const Tensor& a, const Tensor& b) { return ops::dot(a.conj(), b); }

}  // namespace mapdev::ops
