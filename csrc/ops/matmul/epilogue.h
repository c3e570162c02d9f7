// The arguments that the fused product and the fused convolution share.
#pragma once

#include "kernels/matmul/gemm.h"
#include "ops/support/front_end.h"

namespace mapdev::ops {

// out = activation(out * scale + shift + residual), where dimension 1 has the channels.
struct EpilogueArgs {
  const std::optional<Tensor>&scale, &shift, &residual;
  std::string_view activation_name;

  // Returns the activation, if all suits `out`.
  kernels::Activation check(const Tensor& out) const {
    TORCH_CHECK_VALUE(
        out.dtype() == at::kFloat || out.dtype() == at::kHalf || out.dtype() == at::kBFloat16,
        "An epilogue needs float32 or a half type, but got ", out.dtype());
    for (const auto& vector : {scale, shift}) {
      TORCH_CHECK_VALUE(!vector || vector->sizes().equals({out.size(1)}), "Expected ", out.size(1),
                        " scales and shifts, but got ", vector->sizes());
    }
    TORCH_CHECK_VALUE(!residual || residual->sizes() == out.sizes(), "Expected a residual of size ",
                      out.sizes(), ", but got ", residual->sizes());
    constexpr std::string_view kNames[] = {"", "relu", "gelu", "gelu_tanh", "silu"};
    const auto number = std::ranges::find(kNames, activation_name) - kNames;
    TORCH_CHECK_VALUE(number < std::ssize(kNames), "There is no activation ", activation_name);
    return kernels::Activation(number);
  }
};

}  // namespace mapdev::ops
