// nn.EmbeddingBag. The three results that serve the backward pass have CUDA's shapes, which
// PyTorch's meta function promises for any device but the CPU.
#include "kernels/nn/embedding_bag.h"

#include <ATen/ops/_embedding_bag_sparse_backward.h>
#include <ATen/ops/constant_pad_nd.h>

#include "ops/nn/checks.h"

namespace mapdev::ops {
namespace {

using namespace nn;
using kernels::BagMode;

BagMode bag_mode(int64_t mode, const OptionalTensor& per_sample_weights) {
  TORCH_CHECK(mode >= 0 && mode <= 2, "`mode` must be sum, mean, or max.");
  TORCH_CHECK(BagMode(mode) == BagMode::Sum || !or_undefined(per_sample_weights).defined(),
              "embedding_bag: per_sample_weights only supported with mode='sum'");
  return BagMode(mode);
}

void expect_index_vector(const char* name, const Tensor& tensor) {
  TORCH_CHECK(tensor.scalar_type() == at::kLong || tensor.scalar_type() == at::kInt,
              "Expected tensor for argument '", name, "' to have one of the following scalar ",
              "types: Long, Int; but got ", tensor.scalar_type(), " instead");
  TORCH_CHECK(tensor.dim() == 1, name, " has to be a 1D Tensor, but got Tensor of dimension ",
              tensor.dim());
}

void expect_matrix(const char* name, const Tensor& tensor) {
  TORCH_CHECK(tensor.dim() == 2, name, " has to be a 2D Tensor, but got Tensor of dimension ",
              tensor.dim());
}

void check_bag_members(const Tensor& grad, const Tensor& indices, const Tensor& offset2bag) {
  expect_matrix("grad", grad);
  expect_index_vector("indices", indices);
  expect_index_vector("offset2bag", offset2bag);
  expect_like("offset2bag", offset2bag, indices.sizes(), offset2bag.scalar_type());
}

}  // namespace

FourTensors _embedding_bag(const Tensor& weight, const Tensor& indices, const Tensor& offsets,
                           bool /*scale_grad_by_freq*/, int64_t mode, bool /*sparse*/,
                           const OptionalTensor& per_sample_weights, bool include_last_offset,
                           int64_t padding) {
  const kernels::EmbeddingBag args{bag_mode(mode, per_sample_weights), padding};
  expect_matrix("weight", weight);
  expect_index_vector("indices", indices);
  expect_index_vector("offsets", offsets);
  expect_like("per_sample_weights", or_undefined(per_sample_weights), indices.sizes(),
              weight.scalar_type());
  const int64_t bags = offsets.size(0) - include_last_offset;
  TORCH_CHECK(bags >= 0, "include_last_offset: number of offsets should be at least 1");

  const ScalarType integer = at::promoteTypes(indices.scalar_type(), offsets.scalar_type());
  const bool is_max = args.mode == BagMode::Max;
  const Tensor out = allocate({bags, weight.size(1)}, weight.scalar_type());
  const Tensor offset2bag = allocate(indices.sizes(), integer);
  const Tensor bag_size = allocate(offsets.sizes(), integer);
  const Tensor max_indices = is_max ? allocate(out.sizes(), integer) : allocate({0}, integer);
  if (offsets.numel() == 0) return {out, offset2bag.zero_(), bag_size, max_indices};
  launch(args, {writes(out), writes(offset2bag), writes(bag_size),
                is_max ? writes(max_indices) : Operand(), gathers(weight), reads(indices),
                reads(offsets), reads(per_sample_weights)});
  return {out, offset2bag, bag_size, max_indices};
}

FourTensors _embedding_bag_forward_only(const Tensor& weight, const Tensor& indices,
                                        const Tensor& offsets, bool scale_grad_by_freq,
                                        int64_t mode, bool sparse,
                                        const OptionalTensor& per_sample_weights,
                                        bool include_last_offset, int64_t padding) {
  return ops::_embedding_bag(weight, indices, offsets, scale_grad_by_freq, mode, sparse,
                             per_sample_weights, include_last_offset, padding);
}

Tensor _embedding_bag_dense_backward(const Tensor& grad, const Tensor& indices,
                                     const Tensor& offset2bag, const Tensor& bag_size,
                                     const Tensor& max_indices, int64_t rows,
                                     bool scale_grad_by_freq, int64_t mode,
                                     const OptionalTensor& per_sample_weights, int64_t padding) {
  const kernels::EmbeddingBagBackward args{bag_mode(mode, per_sample_weights), padding,
                                           scale_grad_by_freq};
  const bool is_mean = args.mode == BagMode::Mean, is_max = args.mode == BagMode::Max;
  check_bag_members(grad, indices, offset2bag);
  expect_like("per_sample_weights", or_undefined(per_sample_weights), indices.sizes(),
              grad.scalar_type());
  TORCH_CHECK(!is_mean || bag_size.numel() >= grad.size(0), "Expected a bag_size for each of ",
              grad.size(0), " bags, but got ", bag_size.numel());
  if (is_max) expect_like("max_indices", max_indices, grad.sizes(), offset2bag.scalar_type());
  const Tensor grad_weight = allocate({rows, grad.size(1)}, grad.scalar_type());
  if (grad_weight.numel() == 0) return grad_weight;
  launch(args, {writes(grad_weight), reads(grad), reads(indices), reads(offset2bag),
                is_mean ? reads(bag_size) : Operand(), is_max ? reads(max_indices) : Operand(),
                reads(per_sample_weights)});
  return grad_weight;
}

Tensor _embedding_bag_backward(const Tensor& grad, const Tensor& indices, const Tensor& offsets,
                               const Tensor& offset2bag, const Tensor& bag_size,
                               const Tensor& max_indices, int64_t rows, bool scale_grad_by_freq,
                               int64_t mode, bool sparse, const OptionalTensor& per_sample_weights,
                               int64_t padding) {
  if (!sparse) {
    return ops::_embedding_bag_dense_backward(grad, indices, offset2bag, bag_size, max_indices,
                                              rows, scale_grad_by_freq, mode, per_sample_weights,
                                              padding);
  }
  check_bag_members(grad, indices, offset2bag);
  // PyTorch's formula wants a gradient for every bag, the one after the last offset included.
  const int64_t missing = offsets.numel() - grad.size(0);
  return at::_embedding_bag_sparse_backward(
      missing > 0 ? at::constant_pad_nd(grad, {0, 0, 0, missing}) : grad, indices, offsets,
      offset2bag, missing > 0 ? bag_size.clamp_min(1) : bag_size, rows, scale_grad_by_freq, mode,
      per_sample_weights, padding);
}

Tensor _embedding_bag_per_sample_weights_backward(const Tensor& grad, const Tensor& weight,
                                                  const Tensor& indices, const Tensor& /*offsets*/,
                                                  const Tensor& offset2bag, int64_t mode,
                                                  int64_t padding) {
  TORCH_CHECK(bag_mode(mode, {}) == BagMode::Sum,
              "embedding_bag_backward: per_sample_weights only supported for mode='sum'");
  check_bag_members(grad, indices, offset2bag);
  expect_matrix("weight", weight);
  expect_like("grad", grad, {grad.size(0), weight.size(1)}, weight.scalar_type());
  const Tensor out = allocate(indices.sizes(), grad.scalar_type());
  if (grad.numel() == 0) return out.zero_();
  launch(kernels::EmbeddingBagSampleBackward{padding},
         {writes(out), reads(grad), reads(indices), reads(offset2bag), gathers(weight)});
  return out;
}

}  // namespace mapdev::ops
