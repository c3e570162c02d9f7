// The ops behind torch.distributions that take a tensor of parameters and have no shared front end.
#include <ATen/Dispatch.h>
#include <ATen/ExpandUtils.h>

#include "kernels/random/random.h"
#include "ops/support/front_end.h"
#include "runtime/generator.h"

namespace mapdev::ops {
namespace {

// An output for `parameters`, which must broadcast together and share a dtype.
Tensor allocate_for(std::initializer_list<Tensor> parameters) {
  const ScalarType dtype = parameters.begin()->scalar_type();
  at::DimVector sizes;
  for (const Tensor& parameter : parameters) {
    TORCH_CHECK(parameter.scalar_type() == dtype, "Found dtype ", parameter.scalar_type(),
                " but expected ", dtype);
    sizes = at::infer_size_dimvector(sizes, parameter.sizes());
  }
  return allocate(sizes, dtype);
}

template <class Args, class... Parameters>
Tensor map_parameters(const Args& args, const Parameters&... parameters) {
  const Tensor out = allocate_for({parameters...});
  if (out.numel() > 0) launch(args, {writes(out), reads(parameters)...});
  return out;
}

}  // namespace

Tensor _standard_gamma(const Tensor& alpha, std::optional<at::Generator> generator) {
  return map_parameters(kernels::Gamma{runtime::reserve_philox(generator), /*logarithm=*/false},
                        alpha);
}

Tensor _standard_gamma_grad(const Tensor& alpha, const Tensor& sample) {
  return map_parameters(kernels::ConcentrationGradient{}, sample, alpha);
}

// Gamma samples over their sum. Taking it as a softmax keeps it right when all of them underflow.
Tensor _sample_dirichlet(const Tensor& alpha, std::optional<at::Generator> generator) {
  const Tensor logs =
      map_parameters(kernels::Gamma{runtime::reserve_philox(generator), /*logarithm=*/true},
                     alpha.to(at::kDouble));
  const Tensor shares = logs.softmax(-1).to(alpha.scalar_type());
  // The density is finite only strictly between 0 and 1.
  return AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, shares.scalar_type(), "", [&] {
    using Limits = std::numeric_limits<scalar_t>;
    return shares.clamp_(double(Limits::min()), 1 - double(Limits::epsilon()) / 2);
  });
}

Tensor _dirichlet_grad(const Tensor& sample, const Tensor& alpha, const Tensor& total) {
  return map_parameters(kernels::ConcentrationGradient{}, sample, alpha, total);
}

Tensor poisson(const Tensor& rate, std::optional<at::Generator> generator) {
  return map_parameters(kernels::Poisson{runtime::reserve_philox(generator)}, rate);
}

Tensor binomial(const Tensor& count, const Tensor& prob, std::optional<at::Generator> generator) {
  TORCH_CHECK_VALUE(
      count.is_floating_point() && count.element_size() > 1,
      "binomial only supports floating-point dtypes for count, got: ", count.scalar_type());
  TORCH_CHECK_VALUE(
      prob.is_floating_point(),
      "binomial only supports floating-point dtypes for prob, got: ", prob.scalar_type());
  return map_parameters(kernels::Binomial{runtime::reserve_philox(generator)}, count, prob);
}

}  // namespace mapdev::ops
