#include "distributed/reduction.h"

#include <ATen/ops/maximum.h>
#include <ATen/ops/minimum.h>
#include <ATen/ops/view_as_real.h>

namespace mapdev::distributed {
namespace {

bool has_arithmetic(at::ScalarType dtype) {
  static constexpr at::ScalarType kDtypes[] = {
      at::kBool, at::kByte,     at::kChar,  at::kShort,  at::kInt,          at::kLong,
      at::kHalf, at::kBFloat16, at::kFloat, at::kDouble, at::kComplexFloat, at::kComplexDouble};
  return std::ranges::count(kDtypes, dtype) > 0;
}

}  // namespace

using enum c10d::ReduceOp::RedOpType;

Reduction::Reduction(const c10d::ReduceOp& op, const at::Tensor& tensor, int ranks)
    : op_(op), ranks_(ranks), dtype_(tensor.scalar_type()), plain_(op.op_) {
  TORCH_CHECK_VALUE(op.op_ < UNUSED, "mapccl does not know the ReduceOp ", +op.op_);
  TORCH_CHECK_VALUE(!has_factor() || op.supplement_,
                    "ReduceOp.PREMUL_SUM needs its factor: use ReduceOp.PREMUL_SUM(factor)");
  if (has_factor() && factor().tensor_factor.defined()) {
    const at::Tensor& given = factor().tensor_factor;
    TORCH_CHECK_VALUE(given.is_cpu() || given.device() == tensor.device(),
                      "The factor of PREMUL_SUM must be on the CPU or on ", tensor.device(),
                      ", but is on ", given.device());
  }
  const bool is_whole = c10::isIntegralType(dtype_, /*includeBool=*/true);
  const bool is_bitwise = plain_ == BAND || plain_ == BOR || plain_ == BXOR;
  const bool is_sum = plain_ == SUM || plain_ == AVG || plain_ == PREMUL_SUM;
  const bool is_valid = is_whole ? !has_factor() && !(plain_ == AVG && dtype_ == at::kBool)
                                 : !is_bitwise && (is_sum || !tensor.is_complex());
  TORCH_CHECK_TYPE(is_valid && has_arithmetic(dtype_), "mapccl cannot use ReduceOp.", name(),
                   " on ", c10::getDtypeNames(dtype_).first);

  if (is_sum) plain_ = dtype_ == at::kBool ? MAX : SUM;
  // A sum must not overflow on its way to a mean that fits.
  if (op.op_ == AVG && is_whole) dtype_ = at::kLong;
  if (op.op_ == AVG && dtype_ == at::kHalf) dtype_ = at::kFloat;
}

const char* Reduction::name() const {
  static constexpr const char* kNames[] = {"SUM",  "AVG", "PRODUCT", "MIN",       "MAX",
                                           "BAND", "BOR", "BXOR",    "PREMUL_SUM"};
  return kNames[op_.op_];
}

bool Reduction::suits_gloo() const {
  // It lacks int16, and its extremes keep or lose a NaN according to which rank has it.
  return dtype_ != at::kShort && !(c10::isFloatingType(dtype_) && (plain_ == MIN || plain_ == MAX));
}

const c10d::PreMulSumSupplement& Reduction::factor() const {
  return static_cast<const c10d::PreMulSumSupplement&>(*op_.supplement_);
}

void Reduction::prepare(Call& call, const at::Tensor& part) const {
  if (!has_factor()) return;
  const at::Tensor& given = factor().tensor_factor;
  if (!given.defined()) {
    part.mul_(factor().double_factor);
  } else {
    part.mul_((given.is_cpu() ? given : call.input(given)).squeeze());
  }
}

void Reduction::combine(at::Tensor total, const at::Tensor& part) const {
  switch (plain_) {
    case PRODUCT: total.mul_(part); break;
    case MIN: at::minimum_out(total, total, part); break;
    case MAX: at::maximum_out(total, total, part); break;
    case BAND: total.bitwise_and_(part); break;
    case BOR: total.bitwise_or_(part); break;
    case BXOR: total.bitwise_xor_(part); break;
    default: total.add_(part);
  }
}

void Reduction::conclude(const at::Tensor& total) const {
  if (op_.op_ != AVG) return;
  dtype_ == at::kLong ? total.div_(ranks_, "trunc") : total.div_(ranks_);
}

void Reduction::all_reduce(Call& call, const at::Tensor& part) const {
  prepare(call, part);
  const at::Tensor numbers = part.is_complex() ? at::view_as_real(part) : part;
  call.queue({.kind = Step::Kind::AllReduce, .reduction = plain_}, runtime::updates(numbers));
  conclude(part);
}

}  // namespace mapdev::distributed
