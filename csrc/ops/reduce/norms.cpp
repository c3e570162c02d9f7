// Vector norms, and the ops that are made of them.
#include <ATen/OpMathType.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/mul.h>

#include <numeric>

#include "ops/reduce/reduction.h"

namespace mapdev::ops {
namespace {

// The sum of |x|^order, or its root.
void add_powers(const Tensor& out, const Tensor& self, uint64_t dims, double order,
                bool take_root) {
  const ScalarType wide = at::toOpMathType(out.scalar_type());
  const Tensor real =
      self.is_complex() ? self.to(c10::promoteTypes(self.scalar_type(), wide)).abs() : self;
  const ScalarType dtype = self.is_complex() ? wide : out.scalar_type();
  launch(kernels::VectorNorm{over(dims, dtype), order, take_root}, {result(out), reads(real)});
}

void vector_norm(const Tensor& out, const Tensor& self, uint64_t dims, double order) {
  if (order == 0) return count_truths(out, self, dims);
  // The norm of one element is its magnitude, even if a power of that would overflow.
  add_powers(out, self, dims, self.numel() == out.numel() ? 1 : order, /*take_root=*/true);
}

// As on the CPU, the stricter checks of linalg_vector_norm apply.
void legacy_norm(Tensor out, const Tensor& self, at::OptionalScalarRef order, IntArrayRef dims,
                 bool keepdim, OptionalDType dtype) {
  at::linalg_vector_norm_out(out, self, order ? order.get() : 2, dims, keepdim, dtype);
}

}  // namespace

void linalg_vector_norm(const Tensor& self, const at::Scalar& order, OptionalIntArrayRef dims, bool,
                        OptionalDType, const Tensor& out) {
  vector_norm(out, self, dim_mask(self, dims), order.toDouble());
}

void norm(const Tensor& self, at::OptionalScalarRef order, IntArrayRef dims, bool keepdim,
          const Tensor& out) {
  legacy_norm(out, self, order, dims, keepdim, std::nullopt);
}

void norm(const Tensor& self, at::OptionalScalarRef order, IntArrayRef dims, bool keepdim,
          ScalarType dtype, const Tensor& out) {
  legacy_norm(out, self, order, dims, keepdim, dtype);
}

// Real tensors of one dtype on one device share launches. linalg_vector_norm takes any others, and
// so raises every error.
std::vector<Tensor> _foreach_norm(at::TensorList tensors, const at::Scalar& order,
                                  OptionalDType dtype) {
  constexpr size_t kOperandsPerLaunch = 256;
  TORCH_CHECK(!tensors.empty(), "Tensor list must have at least one tensor.");
  const ScalarType given = tensors[0].scalar_type(), wanted = dtype.value_or(given);
  const bool is_plain = at::isFloatingType(given) && at::isFloatingType(wanted) &&
                        c10::promoteTypes(given, wanted) == wanted && !order.isComplex() &&
                        order.toDouble() != 0;
  std::vector<Tensor> norms;
  std::vector<Operand> operands;
  for (const Tensor& tensor : tensors) {
    if (is_plain && tensor.scalar_type() == given && tensor.is_privateuseone() &&
        tensor.device().index() == runtime::current_device() && tensor.numel() > 1 &&
        tensor.layout() == at::kStrided && tensor.dim() <= 64) {
      operands.push_back(writes(norms.emplace_back(allocate({}, wanted))));
      operands.push_back(reads(tensor));
    } else {
      norms.push_back(at::linalg_vector_norm(tensor, order, std::nullopt, false, dtype));
    }
  }
  for (size_t done = 0; done < operands.size(); done += kOperandsPerLaunch) {
    launch(kernels::VectorNorm{over(kAllDims, wanted), order.toDouble()},
           Operands(operands).subspan(done, std::min(kOperandsPerLaunch, operands.size() - done)));
  }
  return norms;
}

Tensor linalg__powsum(const Tensor& self, const at::Scalar& order, OptionalIntArrayRef dims,
                      bool keepdim, OptionalDType dtype) {
  const ScalarType real = c10::toRealValueType(dtype.value_or(self.scalar_type()));
  TORCH_CHECK_NOT_IMPLEMENTED(at::isFloatingType(real), "\"powsum\" not implemented for '", real,
                              "'");
  const uint64_t mask = dim_mask(self, dims);
  const Tensor out = allocate(reduced_shape(self, mask, keepdim), real);
  add_powers(out, self, mask, order.toDouble(), /*take_root=*/false);
  return out;
}

void renorm(const Tensor& self, const at::Scalar& order, int64_t dim, const at::Scalar& max_norm,
            const Tensor& out) {
  at::DimVector others(self.dim());
  std::iota(others.begin(), others.end(), 0);
  others.erase(others.begin() + c10::maybe_wrap_dim(dim, self.dim()));
  const ScalarType wide = at::toOpMathType(self.scalar_type());
  const Tensor factors = at::linalg_vector_norm(self, order, others, /*keepdim=*/true, wide);
  launch(kernels::ShrinkFactors{max_norm.toDouble()}, {updates(factors)});
  Tensor product = out;
  at::mul_out(product, self, factors);
}

}  // namespace mapdev::ops
