// What the front ends of functors share: their treatment of scalars, and a launch with no iterator.
#pragma once

#include <ATen/Dispatch_v2.h>

#include "ops/support/pointwise.h"

namespace mapdev::ops {

// `value` as `dtype` holds it. Raises, as the CPU does, if it does not fit.
inline at::Scalar scalar_as(ScalarType dtype, const at::Scalar& value) {
  return AT_DISPATCH_V2(dtype, "scalar_as",
                        AT_WRAP([&] { return at::Scalar(value.to<scalar_t>()); }),
                        AT_EXPAND(AT_ALL_TYPES_AND_COMPLEX), AT_EXPAND(AT_BAREBONES_UNSIGNED_TYPES),
                        at::kBool, at::kHalf, at::kBFloat16, AT_EXPAND(MAPDEV_COMPLEX32_TYPES));
}

inline at::Scalar largest_finite(ScalarType dtype) {
  return AT_DISPATCH_ALL_TYPES_AND2(at::kHalf, at::kBFloat16, dtype, "largest_finite", [] {
    return at::Scalar(std::numeric_limits<scalar_t>::max());
  });
}

// A number as an operand. The launch copies it, and it must live until then.
inline Operand by_value(const double& number) {
  return {.bytes = reinterpret_cast<std::byte*>(const_cast<double*>(&number)),
          .dtype = DType::Double,
          .item_size = sizeof number,
          .access = Access::Value};
}

// The caller has checked that all operands broadcast to the first.
template <class Functor>
void launch_functor(ScalarType dtype, at::ArrayRef<Operand> operands,
                    at::ArrayRef<at::Scalar> scalars = {}) {
  if (operands[0].numel() == 0) return;
  const PointwiseArgs args = pointwise_args(dtype, scalars);
  launch(kernel_for<Functor>(), std::as_bytes(std::span(&args, 1)), Operands(operands));
}

}  // namespace mapdev::ops
