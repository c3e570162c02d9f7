// The foreach ops that take one list.
#include <ATen/ops/_foreach_abs_native.h>
#include <ATen/ops/_foreach_acos_native.h>
#include <ATen/ops/_foreach_asin_native.h>
#include <ATen/ops/_foreach_atan_native.h>
#include <ATen/ops/_foreach_ceil_native.h>
#include <ATen/ops/_foreach_cos_native.h>
#include <ATen/ops/_foreach_cosh_native.h>
#include <ATen/ops/_foreach_erf_native.h>
#include <ATen/ops/_foreach_erfc_native.h>
#include <ATen/ops/_foreach_exp_native.h>
#include <ATen/ops/_foreach_expm1_native.h>
#include <ATen/ops/_foreach_floor_native.h>
#include <ATen/ops/_foreach_frac_native.h>
#include <ATen/ops/_foreach_lgamma_native.h>
#include <ATen/ops/_foreach_log10_native.h>
#include <ATen/ops/_foreach_log1p_native.h>
#include <ATen/ops/_foreach_log2_native.h>
#include <ATen/ops/_foreach_log_native.h>
#include <ATen/ops/_foreach_neg_native.h>
#include <ATen/ops/_foreach_reciprocal_native.h>
#include <ATen/ops/_foreach_round_native.h>
#include <ATen/ops/_foreach_rsqrt_native.h>
#include <ATen/ops/_foreach_sigmoid_native.h>
#include <ATen/ops/_foreach_sign_native.h>
#include <ATen/ops/_foreach_sin_native.h>
#include <ATen/ops/_foreach_sinh_native.h>
#include <ATen/ops/_foreach_sqrt_native.h>
#include <ATen/ops/_foreach_tan_native.h>
#include <ATen/ops/_foreach_tanh_native.h>
#include <ATen/ops/_foreach_trunc_native.h>
#include <ATen/ops/_foreach_zero_native.h>

#include "ops/optim/foreach.h"

namespace mapdev::ops {
namespace {

constexpr ListOp kAbs{kernel_for<struct Abs>, kReal};
constexpr ListOp kAcos{kernel_for<struct Acos>, kInexact};
constexpr ListOp kAsin{kernel_for<struct Asin>, kInexact};
constexpr ListOp kAtan{kernel_for<struct Atan>, kInexact};
constexpr ListOp kCeil{kernel_for<struct Ceil>, kReal};
constexpr ListOp kCos{kernel_for<struct Cos>, kInexact};
constexpr ListOp kCosh{kernel_for<struct Cosh>, kInexact};
constexpr ListOp kErf{kernel_for<struct Erf>, kFloating};
constexpr ListOp kErfc{kernel_for<struct Erfc>, kFloating};
constexpr ListOp kExp{kernel_for<struct Exp>, kInexact};
constexpr ListOp kExpm1{kernel_for<struct Expm1>, kInexact};
constexpr ListOp kFloor{kernel_for<struct Floor>, kReal};
constexpr ListOp kFrac{kernel_for<struct Frac>, kFloating};
constexpr ListOp kLgamma{kernel_for<struct Lgamma>, kFloating};
constexpr ListOp kLog{kernel_for<struct Log>, kInexact};
constexpr ListOp kLog10{kernel_for<struct Log10>, kInexact};
constexpr ListOp kLog1P{kernel_for<struct Log1P>, kInexact};
constexpr ListOp kLog2{kernel_for<struct Log2>, kInexact};
constexpr ListOp kNeg{kernel_for<struct Neg>, kNumeric};
constexpr ListOp kReciprocal{kernel_for<struct Reciprocal>, kInexact};
constexpr ListOp kRound{kernel_for<struct Round>, kReal};
constexpr ListOp kRsqrt{kernel_for<struct Rsqrt>, kInexact};
constexpr ListOp kSigmoid{kernel_for<struct Sigmoid>, kInexact};
constexpr ListOp kSign{kernel_for<struct Sign>, kReal | kBool};
constexpr ListOp kSin{kernel_for<struct Sin>, kInexact};
constexpr ListOp kSinh{kernel_for<struct Sinh>, kInexact};
constexpr ListOp kSqrt{kernel_for<struct Sqrt>, kInexact};
constexpr ListOp kTan{kernel_for<struct Tan>, kInexact};
constexpr ListOp kTanh{kernel_for<struct Tanh>, kInexact};
constexpr ListOp kTrunc{kernel_for<struct Trunc>, kReal};
constexpr ListOp kZero{kernel_for<struct Zero>, kNumeric | kBool};

}  // namespace

using namespace at::native;

Tensors _foreach_abs(TensorList x) { return kAbs(foreach_tensor_abs_slow, x); }
Tensors _foreach_acos(TensorList x) { return kAcos(foreach_tensor_acos_slow, x); }
Tensors _foreach_asin(TensorList x) { return kAsin(foreach_tensor_asin_slow, x); }
Tensors _foreach_atan(TensorList x) { return kAtan(foreach_tensor_atan_slow, x); }
Tensors _foreach_ceil(TensorList x) { return kCeil(foreach_tensor_ceil_slow, x); }
Tensors _foreach_cos(TensorList x) { return kCos(foreach_tensor_cos_slow, x); }
Tensors _foreach_cosh(TensorList x) { return kCosh(foreach_tensor_cosh_slow, x); }
Tensors _foreach_erf(TensorList x) { return kErf(foreach_tensor_erf_slow, x); }
Tensors _foreach_erfc(TensorList x) { return kErfc(foreach_tensor_erfc_slow, x); }
Tensors _foreach_exp(TensorList x) { return kExp(foreach_tensor_exp_slow, x); }
Tensors _foreach_expm1(TensorList x) { return kExpm1(foreach_tensor_expm1_slow, x); }
Tensors _foreach_floor(TensorList x) { return kFloor(foreach_tensor_floor_slow, x); }
Tensors _foreach_frac(TensorList x) { return kFrac(foreach_tensor_frac_slow, x); }
Tensors _foreach_lgamma(TensorList x) { return kLgamma(foreach_tensor_lgamma_slow, x); }
Tensors _foreach_log(TensorList x) { return kLog(foreach_tensor_log_slow, x); }
Tensors _foreach_log10(TensorList x) { return kLog10(foreach_tensor_log10_slow, x); }
Tensors _foreach_log1p(TensorList x) { return kLog1P(foreach_tensor_log1p_slow, x); }
Tensors _foreach_log2(TensorList x) { return kLog2(foreach_tensor_log2_slow, x); }
Tensors _foreach_neg(TensorList x) { return kNeg(foreach_tensor_neg_slow, x); }
Tensors _foreach_reciprocal(TensorList x) { return kReciprocal(foreach_tensor_reciprocal_slow, x); }
Tensors _foreach_round(TensorList x) { return kRound(foreach_tensor_round_slow, x); }
Tensors _foreach_rsqrt(TensorList x) { return kRsqrt(foreach_tensor_rsqrt_slow, x); }
Tensors _foreach_sigmoid(TensorList x) { return kSigmoid(foreach_tensor_sigmoid_slow, x); }
Tensors _foreach_sign(TensorList x) { return kSign(foreach_tensor_sign_slow, x); }
Tensors _foreach_sin(TensorList x) { return kSin(foreach_tensor_sin_slow, x); }
Tensors _foreach_sinh(TensorList x) { return kSinh(foreach_tensor_sinh_slow, x); }
Tensors _foreach_sqrt(TensorList x) { return kSqrt(foreach_tensor_sqrt_slow, x); }
Tensors _foreach_tan(TensorList x) { return kTan(foreach_tensor_tan_slow, x); }
Tensors _foreach_tanh(TensorList x) { return kTanh(foreach_tensor_tanh_slow, x); }
Tensors _foreach_trunc(TensorList x) { return kTrunc(foreach_tensor_trunc_slow, x); }

void _foreach_abs_(TensorList x) { kAbs(foreach_tensor_abs_slow_, x); }
void _foreach_acos_(TensorList x) { kAcos(foreach_tensor_acos_slow_, x); }
void _foreach_asin_(TensorList x) { kAsin(foreach_tensor_asin_slow_, x); }
void _foreach_atan_(TensorList x) { kAtan(foreach_tensor_atan_slow_, x); }
void _foreach_ceil_(TensorList x) { kCeil(foreach_tensor_ceil_slow_, x); }
void _foreach_cos_(TensorList x) { kCos(foreach_tensor_cos_slow_, x); }
void _foreach_cosh_(TensorList x) { kCosh(foreach_tensor_cosh_slow_, x); }
void _foreach_erf_(TensorList x) { kErf(foreach_tensor_erf_slow_, x); }
void _foreach_erfc_(TensorList x) { kErfc(foreach_tensor_erfc_slow_, x); }
void _foreach_exp_(TensorList x) { kExp(foreach_tensor_exp_slow_, x); }
void _foreach_expm1_(TensorList x) { kExpm1(foreach_tensor_expm1_slow_, x); }
void _foreach_floor_(TensorList x) { kFloor(foreach_tensor_floor_slow_, x); }
void _foreach_frac_(TensorList x) { kFrac(foreach_tensor_frac_slow_, x); }
void _foreach_lgamma_(TensorList x) { kLgamma(foreach_tensor_lgamma_slow_, x); }
void _foreach_log_(TensorList x) { kLog(foreach_tensor_log_slow_, x); }
void _foreach_log10_(TensorList x) { kLog10(foreach_tensor_log10_slow_, x); }
void _foreach_log1p_(TensorList x) { kLog1P(foreach_tensor_log1p_slow_, x); }
void _foreach_log2_(TensorList x) { kLog2(foreach_tensor_log2_slow_, x); }
void _foreach_neg_(TensorList x) { kNeg(foreach_tensor_neg_slow_, x); }
void _foreach_reciprocal_(TensorList x) { kReciprocal(foreach_tensor_reciprocal_slow_, x); }
void _foreach_round_(TensorList x) { kRound(foreach_tensor_round_slow_, x); }
void _foreach_rsqrt_(TensorList x) { kRsqrt(foreach_tensor_rsqrt_slow_, x); }
void _foreach_sigmoid_(TensorList x) { kSigmoid(foreach_tensor_sigmoid_slow_, x); }
void _foreach_sign_(TensorList x) { kSign(foreach_tensor_sign_slow_, x); }
void _foreach_sin_(TensorList x) { kSin(foreach_tensor_sin_slow_, x); }
void _foreach_sinh_(TensorList x) { kSinh(foreach_tensor_sinh_slow_, x); }
void _foreach_sqrt_(TensorList x) { kSqrt(foreach_tensor_sqrt_slow_, x); }
void _foreach_tan_(TensorList x) { kTan(foreach_tensor_tan_slow_, x); }
void _foreach_tanh_(TensorList x) { kTanh(foreach_tensor_tanh_slow_, x); }
void _foreach_trunc_(TensorList x) { kTrunc(foreach_tensor_trunc_slow_, x); }
void _foreach_zero_(TensorList x) { kZero(foreach_tensor_zero_slow_, x); }

}  // namespace mapdev::ops
