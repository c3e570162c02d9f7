// A ReduceOp on one dtype, as a plain reduction that Gloo knows, with our own ops before and after.
#pragma once

#include <torch/csrc/distributed/c10d/Types.hpp>

#include "distributed/call.h"

namespace mapdev::distributed {

class Reduction {
 public:
  // Throws if the op makes no sense for the tensor.
  Reduction(const c10d::ReduceOp& op, const at::Tensor& tensor, int ranks);

  const char* name() const;
  // What the ranks' parts are combined in.
  at::ScalarType dtype() const { return dtype_; }
  bool has_factor() const { return op_.op_ == c10d::ReduceOp::PREMUL_SUM; }
  bool suits_gloo() const;

  // These change their first tensor. A rank's own part is prepared, and the total is concluded.
  void prepare(Call& call, const at::Tensor& part) const;
  void combine(at::Tensor total, const at::Tensor& part) const;
  void conclude(const at::Tensor& total) const;
  // All three, with Gloo doing the combining, if it suits Gloo.
  void all_reduce(Call& call, const at::Tensor& part) const;

 private:
  const c10d::PreMulSumSupplement& factor() const;

  const c10d::ReduceOp op_;
  const int ranks_;
  at::ScalarType dtype_;
  c10d::ReduceOp::RedOpType plain_;
};

}  // namespace mapdev::distributed
