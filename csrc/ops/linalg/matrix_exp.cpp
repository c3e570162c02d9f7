// The matrix exponential, by scaling and squaring: exp(A) = exp(A / 2^s)^(2^s), where s makes the
// matrix small enough for a Taylor series. PyTorch's own front end computes on the host.
#include <ATen/OpMathType.h>
#include <ATen/TensorOperators.h>
#include <ATen/native/LinearAlgebraUtils.h>
#include <ATen/ops/where.h>

#include "ops/support/front_end.h"

namespace mapdev::ops {
namespace {

// The series up to A^19, as a polynomial in A^4 whose coefficients are cubics in A. That takes
// seven products (Paterson and Stockmeyer).
Tensor exp_series(const Tensor& a) {
  constexpr int kStep = 4, kTerms = 20;
  std::array<double, kTerms> coefficients{1};
  for (int k = 1; k < kTerms; ++k) coefficients[k] = coefficients[k - 1] / k;
  std::array<Tensor, kStep + 1> powers{Tensor(), a};
  for (int k = 2; k <= kStep; ++k) powers[k] = powers[k - 1].bmm(a);

  Tensor sum;
  for (int first = kTerms - kStep; first >= 0; first -= kStep) {
    sum = sum.defined() ? sum.bmm(powers[kStep]) : a.new_zeros(a.sizes());
    for (int k = kStep - 1; k > 0; --k) sum.add_(powers[k], coefficients[first + k]);
    sum.diagonal(0, -2, -1).add_(coefficients[first]);
  }
  return sum;
}

}  // namespace

Tensor linalg_matrix_exp(const Tensor& self) {
  at::native::squareCheckInputs(self, "linalg.matrix_exp");
  at::native::checkFloatingOrComplex(self, "linalg.matrix_exp");
  if (self.numel() == 0) return self.clone();
  if (self.size(-1) == 1) return self.exp();

  const Tensor a = self.unsqueeze(0).flatten(0, -3).to(at::toOpMathType(self.scalar_type()));
  const Tensor norms = a.abs().sum(-2, /*keepdim=*/true).amax(-1, /*keepdim=*/true);
  // Up to this norm, the first term that the series leaves out is below the rounding error.
  const double reach = norms.scalar_type() == at::kDouble ? 1.25 : 3;
  const Tensor is_finite = norms.isfinite();
  const Tensor halvings = at::where(is_finite, (norms / reach).log2_().ceil_().clamp_min_(0), 0);

  Tensor result = exp_series(a * halvings.neg().exp2_());
  const auto most = halvings.max().item<int64_t>();
  for (int64_t done = 0; done < most; ++done) {
    result = at::where(halvings > done, result.bmm(result), result);
  }
  return result.masked_fill_(~is_finite, NAN).view(self.sizes()).to(self.scalar_type());
}

}  // namespace mapdev::ops
