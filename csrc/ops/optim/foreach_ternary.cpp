// The foreach ops that take a list and two more operands.
#include <ATen/native/ForeachUtils.h>
#include <ATen/ops/_foreach_addcdiv_native.h>
#include <ATen/ops/_foreach_addcmul_native.h>
#include <ATen/ops/_foreach_lerp_native.h>

#include "ops/optim/foreach.h"

namespace mapdev::ops {
namespace {

constexpr ListOp kAddcmul{kernel_for<struct Addcmul>, kNumeric, 3};
constexpr ListOp kAddcdiv{kernel_for<struct Addcdiv>, kInexact, 3};
constexpr ListOp kLerp{kernel_for<struct Lerp>, kInexact, 3};
constexpr ListOp kLerpScalar{kernel_for<struct LerpScalar>, kInexact, 2};

}  // namespace

using namespace at::native;

Tensors _foreach_addcmul(TensorList x, TensorList a, TensorList b, Number value) {
  return kAddcmul(foreach_tensor_addcmul_scalar_slow, x, a, b, value);
}
void _foreach_addcmul_(TensorList x, TensorList a, TensorList b, Number value) {
  kAddcmul(foreach_tensor_addcmul_scalar_slow_, x, a, b, value);
}
Tensors _foreach_addcmul(TensorList x, TensorList a, TensorList b, Numbers values) {
  return kAddcmul(foreach_tensor_addcmul_scalarlist_slow, x, a, b, values);
}
void _foreach_addcmul_(TensorList x, TensorList a, TensorList b, Numbers values) {
  kAddcmul(foreach_tensor_addcmul_scalarlist_slow_, x, a, b, values);
}
Tensors _foreach_addcmul(TensorList x, TensorList a, TensorList b, const Tensor& values) {
  return ops::_foreach_addcmul(x, a, b, convert_tensor_to_scalar_list(values, x.size()));
}
void _foreach_addcmul_(TensorList x, TensorList a, TensorList b, const Tensor& values) {
  ops::_foreach_addcmul_(x, a, b, convert_tensor_to_scalar_list(values, x.size()));
}

Tensors _foreach_addcdiv(TensorList x, TensorList a, TensorList b, Number value) {
  return kAddcdiv(foreach_tensor_addcdiv_scalar_slow, x, a, b, value);
}
void _foreach_addcdiv_(TensorList x, TensorList a, TensorList b, Number value) {
  kAddcdiv(foreach_tensor_addcdiv_scalar_slow_, x, a, b, value);
}
Tensors _foreach_addcdiv(TensorList x, TensorList a, TensorList b, Numbers values) {
  return kAddcdiv(foreach_tensor_addcdiv_scalarlist_slow, x, a, b, values);
}
void _foreach_addcdiv_(TensorList x, TensorList a, TensorList b, Numbers values) {
  kAddcdiv(foreach_tensor_addcdiv_scalarlist_slow_, x, a, b, values);
}
Tensors _foreach_addcdiv(TensorList x, TensorList a, TensorList b, const Tensor& values) {
  return ops::_foreach_addcdiv(x, a, b, convert_tensor_to_scalar_list(values, x.size()));
}
void _foreach_addcdiv_(TensorList x, TensorList a, TensorList b, const Tensor& values) {
  ops::_foreach_addcdiv_(x, a, b, convert_tensor_to_scalar_list(values, x.size()));
}

Tensors _foreach_lerp(TensorList x, TensorList end, Number weight) {
  return kLerpScalar(foreach_tensor_lerp_list_kernel_slow, x, end, weight);
}
void _foreach_lerp_(TensorList x, TensorList end, Number weight) {
  kLerpScalar(foreach_tensor_lerp_list_kernel_slow_, x, end, weight);
}
Tensors _foreach_lerp(TensorList x, TensorList end, Numbers weights) {
  return kLerpScalar(foreach_tensor_lerp_scalarlist_kernel_slow, x, end, weights);
}
void _foreach_lerp_(TensorList x, TensorList end, Numbers weights) {
  kLerpScalar(foreach_tensor_lerp_scalarlist_kernel_slow_, x, end, weights);
}
Tensors _foreach_lerp(TensorList x, TensorList end, TensorList weights) {
  return kLerp(foreach_tensor_ternary_lerp_slow, x, end, weights);
}
void _foreach_lerp_(TensorList x, TensorList end, TensorList weights) {
  kLerp(foreach_tensor_ternary_lerp_slow_, x, end, weights);
}

}  // namespace mapdev::ops
