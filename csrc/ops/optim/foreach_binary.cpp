// The foreach ops that take a list and a second operand.
#include <ATen/ops/_foreach_add_native.h>
#include <ATen/ops/_foreach_clamp_max_native.h>
#include <ATen/ops/_foreach_clamp_min_native.h>
#include <ATen/ops/_foreach_div_native.h>
#include <ATen/ops/_foreach_mul_native.h>
#include <ATen/ops/_foreach_pow_native.h>
#include <ATen/ops/_foreach_sub_native.h>

#include "ops/optim/foreach.h"

namespace mapdev::ops {
namespace {

constexpr ListOp kAdd{kernel_for<struct Add>, kNumeric | kBool, 2, /*rounds_field=*/true};
constexpr ListOp kSub{kernel_for<struct Sub>, kNumeric, 2, /*rounds_field=*/true};
constexpr ListOp kMul{kernel_for<struct Mul>, kNumeric | kBool, 2};
constexpr ListOp kDiv{kernel_for<struct Div>, kInexact, 2};
constexpr ListOp kMaximum{kernel_for<struct Maximum>, kReal | kBool, 2};
constexpr ListOp kMinimum{kernel_for<struct Minimum>, kReal | kBool, 2};
constexpr ListOp kClampMin{kernel_for<struct ClampMin>, kReal, 1, /*rounds_field=*/true};
constexpr ListOp kClampMax{kernel_for<struct ClampMax>, kReal, 1, /*rounds_field=*/true};
constexpr ListOp kPow{kernel_for<struct Pow>, kNumeric, 2};

// Two cases are left to the loop: it refuses negative powers of integers, and knows that a complex
// 0 to the power of 0 is 1.
ListOp power_of(Numbers exponents) {
  uint64_t dtypes = kNumeric;
  for (Number exponent : exponents) {
    if (exponent.toComplexDouble().real() < 0) dtypes &= ~kIntegral;
    if (exponent.equal(0)) dtypes &= ~kComplex;
  }
  return {kernel_for<struct PowScalar>, dtypes, 1, /*rounds_field=*/true};
}

// A multiplication is many times as fast as a power.
bool is_float_square(TensorList bases, Number exponent) {
  return !exponent.isComplex() && exponent.equal(2) &&
         std::ranges::all_of(bases, &Tensor::is_floating_point);
}

}  // namespace

using namespace at::native;

Tensors _foreach_add(TensorList x, Number y) {
  return kAdd(foreach_tensor_add_scalar_kernel_slow, x, y);
}
void _foreach_add_(TensorList x, Number y) { kAdd(foreach_tensor_add_scalar_kernel_slow_, x, y); }
Tensors _foreach_add(TensorList x, Numbers y) {
  return kAdd(foreach_tensor_add_scalarlist_kernel_slow, x, y);
}
void _foreach_add_(TensorList x, Numbers y) {
  kAdd(foreach_tensor_add_scalarlist_kernel_slow_, x, y);
}
Tensors _foreach_add(TensorList x, TensorList y, Number alpha) {
  return kAdd(foreach_tensor_add_list_kernel_slow, x, y, alpha);
}
void _foreach_add_(TensorList x, TensorList y, Number alpha) {
  kAdd(foreach_tensor_add_list_kernel_slow_, x, y, alpha);
}
Tensors _foreach_add(TensorList x, const Tensor& y, Number alpha) {
  return kAdd(foreach_tensor_add_tensor_kernel_slow, x, y, alpha);
}
void _foreach_add_(TensorList x, const Tensor& y, Number alpha) {
  kAdd(foreach_tensor_add_tensor_kernel_slow_, x, y, alpha);
}

Tensors _foreach_sub(TensorList x, Number y) {
  return kSub(foreach_tensor_sub_scalar_kernel_slow, x, y);
}
void _foreach_sub_(TensorList x, Number y) { kSub(foreach_tensor_sub_scalar_kernel_slow_, x, y); }
Tensors _foreach_sub(TensorList x, Numbers y) {
  return kSub(foreach_tensor_sub_scalarlist_kernel_slow, x, y);
}
void _foreach_sub_(TensorList x, Numbers y) {
  kSub(foreach_tensor_sub_scalarlist_kernel_slow_, x, y);
}
Tensors _foreach_sub(TensorList x, TensorList y, Number alpha) {
  return kSub(foreach_tensor_sub_list_kernel_slow, x, y, alpha);
}
void _foreach_sub_(TensorList x, TensorList y, Number alpha) {
  kSub(foreach_tensor_sub_list_kernel_slow_, x, y, alpha);
}

Tensors _foreach_mul(TensorList x, Number y) {
  return kMul(foreach_tensor_mul_scalar_kernel_slow, x, y);
}
void _foreach_mul_(TensorList x, Number y) { kMul(foreach_tensor_mul_scalar_kernel_slow_, x, y); }
Tensors _foreach_mul(TensorList x, Numbers y) {
  return kMul(foreach_tensor_mul_scalarlist_kernel_slow, x, y);
}
void _foreach_mul_(TensorList x, Numbers y) {
  kMul(foreach_tensor_mul_scalarlist_kernel_slow_, x, y);
}
Tensors _foreach_mul(TensorList x, TensorList y) {
  return kMul(foreach_tensor_mul_list_kernel_slow, x, y);
}
void _foreach_mul_(TensorList x, TensorList y) { kMul(foreach_tensor_mul_list_kernel_slow_, x, y); }
Tensors _foreach_mul(TensorList x, const Tensor& y) {
  return kMul(foreach_tensor_mul_tensor_kernel_slow, x, y);
}
void _foreach_mul_(TensorList x, const Tensor& y) {
  kMul(foreach_tensor_mul_tensor_kernel_slow_, x, y);
}

Tensors _foreach_div(TensorList x, Number y) {
  return kDiv(foreach_tensor_div_scalar_kernel_slow, x, y);
}
void _foreach_div_(TensorList x, Number y) { kDiv(foreach_tensor_div_scalar_kernel_slow_, x, y); }
Tensors _foreach_div(TensorList x, Numbers y) {
  return kDiv(foreach_tensor_div_scalarlist_kernel_slow, x, y);
}
void _foreach_div_(TensorList x, Numbers y) {
  kDiv(foreach_tensor_div_scalarlist_kernel_slow_, x, y);
}
Tensors _foreach_div(TensorList x, TensorList y) {
  return kDiv(foreach_tensor_div_list_kernel_slow, x, y);
}
void _foreach_div_(TensorList x, TensorList y) { kDiv(foreach_tensor_div_list_kernel_slow_, x, y); }
Tensors _foreach_div(TensorList x, const Tensor& y) {
  return kDiv(foreach_tensor_div_tensor_kernel_slow, x, y);
}
void _foreach_div_(TensorList x, const Tensor& y) {
  kDiv(foreach_tensor_div_tensor_kernel_slow_, x, y);
}

Tensors _foreach_clamp_min(TensorList x, Number y) {
  return kClampMin(foreach_tensor_clamp_min_scalar_kernel_slow, x, y);
}
void _foreach_clamp_min_(TensorList x, Number y) {
  kClampMin(foreach_tensor_clamp_min_scalar_kernel_slow_, x, y);
}
Tensors _foreach_clamp_min(TensorList x, Numbers y) {
  return kClampMin(foreach_tensor_clamp_min_scalarlist_kernel_slow, x, y);
}
void _foreach_clamp_min_(TensorList x, Numbers y) {
  kClampMin(foreach_tensor_clamp_min_scalarlist_kernel_slow_, x, y);
}
Tensors _foreach_clamp_min(TensorList x, TensorList y) {
  return kMaximum(foreach_tensor_clamp_min_list_kernel_slow, x, y);
}
void _foreach_clamp_min_(TensorList x, TensorList y) {
  kMaximum(foreach_tensor_clamp_min_list_kernel_slow_, x, y);
}

Tensors _foreach_maximum(TensorList x, Number y) { return ops::_foreach_clamp_min(x, y); }
void _foreach_maximum_(TensorList x, Number y) { ops::_foreach_clamp_min_(x, y); }
Tensors _foreach_maximum(TensorList x, Numbers y) { return ops::_foreach_clamp_min(x, y); }
void _foreach_maximum_(TensorList x, Numbers y) { ops::_foreach_clamp_min_(x, y); }
Tensors _foreach_maximum(TensorList x, TensorList y) { return ops::_foreach_clamp_min(x, y); }
void _foreach_maximum_(TensorList x, TensorList y) { ops::_foreach_clamp_min_(x, y); }

Tensors _foreach_clamp_max(TensorList x, Number y) {
  return kClampMax(foreach_tensor_clamp_max_scalar_kernel_slow, x, y);
}
void _foreach_clamp_max_(TensorList x, Number y) {
  kClampMax(foreach_tensor_clamp_max_scalar_kernel_slow_, x, y);
}
Tensors _foreach_clamp_max(TensorList x, Numbers y) {
  return kClampMax(foreach_tensor_clamp_max_scalarlist_kernel_slow, x, y);
}
void _foreach_clamp_max_(TensorList x, Numbers y) {
  kClampMax(foreach_tensor_clamp_max_scalarlist_kernel_slow_, x, y);
}
Tensors _foreach_clamp_max(TensorList x, TensorList y) {
  return kMinimum(foreach_tensor_clamp_max_list_kernel_slow, x, y);
}
void _foreach_clamp_max_(TensorList x, TensorList y) {
  kMinimum(foreach_tensor_clamp_max_list_kernel_slow_, x, y);
}

Tensors _foreach_minimum(TensorList x, Number y) { return ops::_foreach_clamp_max(x, y); }
void _foreach_minimum_(TensorList x, Number y) { ops::_foreach_clamp_max_(x, y); }
Tensors _foreach_minimum(TensorList x, Numbers y) { return ops::_foreach_clamp_max(x, y); }
void _foreach_minimum_(TensorList x, Numbers y) { ops::_foreach_clamp_max_(x, y); }
Tensors _foreach_minimum(TensorList x, TensorList y) { return ops::_foreach_clamp_max(x, y); }
void _foreach_minimum_(TensorList x, TensorList y) { ops::_foreach_clamp_max_(x, y); }

Tensors _foreach_pow(TensorList x, Number y) {
  if (is_float_square(x, y)) return ops::_foreach_mul(x, x);
  return power_of(y)(foreach_tensor_pow_scalar_kernel_slow, x, y);
}
void _foreach_pow_(TensorList x, Number y) {
  if (is_float_square(x, y)) return ops::_foreach_mul_(x, x);
  power_of(y)(foreach_tensor_pow_scalar_kernel_slow_, x, y);
}
Tensors _foreach_pow(TensorList x, Numbers y) {
  return power_of(y)(foreach_tensor_pow_scalarlist_kernel_slow, x, y);
}
void _foreach_pow_(TensorList x, Numbers y) {
  power_of(y)(foreach_tensor_pow_scalarlist_kernel_slow_, x, y);
}
Tensors _foreach_pow(TensorList x, TensorList y) {
  return kPow(foreach_tensor_pow_list_kernel_slow, x, y);
}
void _foreach_pow_(TensorList x, TensorList y) { kPow(foreach_tensor_pow_list_kernel_slow_, x, y); }
Tensors _foreach_pow(Number x, TensorList y) {
  const auto loop = foreach_scalar_pow_list_kernel_slow;
  return x.equal(1) ? loop(x, y) : kPow(loop, x, y);
}

}  // namespace mapdev::ops
