// The fake-quantise ops behind torch.ao.quantization. Scales, zero points and switches are read on
// the device, so a training step never waits for them.
#include "kernels/quantized/fake_quantize.h"

#include <ATen/ops/aminmax.h>
#include <ATen/ops/empty_like.h>

#include "ops/support/front_end.h"

namespace mapdev::ops {

using OutputAndMask = std::tuple<Tensor, Tensor>;
using Gradients = std::tuple<Tensor, Tensor, Tensor>;

namespace {

kernels::Grid grid_between(int64_t quant_min, int64_t quant_max) {
  TORCH_CHECK(quant_min <= quant_max, "`quant_min` should be less than or equal to `quant_max`.");
  return {quant_min, quant_max};
}

Tensor lone_number(const Tensor& tensor) {
  TORCH_CHECK(tensor.numel() == 1, "a Tensor with ", tensor.numel(),
              " elements cannot be converted to Scalar");
  return tensor.view(IntArrayRef());
}

// A scale and a zero point, shaped so that they broadcast to the input.
struct QParams {
  Tensor scale, zero_point;
};

QParams per_tensor(const Tensor& scale, const Tensor& zero_point) {
  return {lone_number(scale).to(at::kFloat), lone_number(zero_point).to(at::kInt)};
}

QParams per_channel(const Tensor& self, const Tensor& scale, const Tensor& zero_point,
                    int64_t axis) {
  const ScalarType zero_dtype = zero_point.scalar_type();
  TORCH_CHECK(scale.dtype() == at::kFloat || scale.dtype() == at::kBFloat16,
              "Scale must be Float or BFloat16, found ", scale.scalar_type());
  TORCH_CHECK(zero_dtype == at::kInt || zero_dtype == at::kFloat || zero_dtype == at::kHalf,
              "Zero-point must be Int32, Float or Half, found ", zero_dtype);
  TORCH_CHECK(scale.dim() == 1, "scale should be a 1-D tensor");
  TORCH_CHECK(zero_point.dim() == 1, "zero point should be a 1-D tensor");
  TORCH_CHECK(scale.numel() == zero_point.numel(),
              "scale and zero-point need to have the same dimensions");
  TORCH_CHECK(scale.numel() == self.size(axis),
              "dimensions of scale and zero-point are not consistent with input tensor");
  TORCH_CHECK(axis >= 0, "`axis` must be between 0 and number of dimensions of input");
  at::DimVector sizes(self.dim(), 1);
  sizes[axis] = scale.numel();
  return {scale.view(sizes), zero_point.view(sizes)};
}

OutputAndMask fake_quantize(const kernels::FakeQuantize& args, const Tensor& self,
                            const QParams& qparams, const Tensor& enabled = {}) {
  const Tensor out = at::empty_like(self), mask = at::empty_like(self, at::kBool);
  launch(args, {writes(out), writes(mask), reads(self), reads(qparams.scale),
                reads(qparams.zero_point), reads(enabled)});
  return {out, mask};
}

// A learned zero point is a float that may have wandered anywhere.
Tensor nearest_code(const Tensor& zero_point, kernels::Grid grid) {
  return zero_point.round().clamp_(grid.min, grid.max).to(at::kInt);
}

// The gradients of the scale and the zero point are summed to the shape of `qparams`.
Gradients learnable_gradients(const Tensor& grad, const Tensor& self, const QParams& qparams,
                              kernels::Grid grid, double grad_factor) {
  for (const Tensor& tensor : {grad, self}) {
    TORCH_CHECK(tensor.dtype() == at::kFloat || tensor.dtype() == at::kBFloat16,
                "Learnable fake quantization needs Float or BFloat16, found ",
                tensor.scalar_type());
  }
  TORCH_CHECK(self.sizes() == grad.sizes(), "`X` and `dY` are not the same size");
  TORCH_CHECK(grid.min <= 0 && grid.max >= 0, "Expecting `quant_min` <= 0 and `quant_max` >= 0");
  const auto each = [&] { return at::empty_like(self, at::kFloat); };
  const Tensor grad_self = each(), scale_terms = each(), zero_terms = each();
  launch(kernels::FakeQuantizeBackward{grid, grad_factor},
         {writes(grad_self), writes(scale_terms), writes(zero_terms), reads(grad), reads(self),
          reads(qparams.scale), reads(qparams.zero_point)});
  const auto sum = [&](const Tensor& terms) {
    return terms.sum_to_size(qparams.scale.sizes()).flatten();
  };
  return {grad_self, sum(scale_terms), sum(zero_terms)};
}

// The smallest and the largest element of each channel.
std::tuple<Tensor, Tensor> channel_ranges(const Tensor& self, int64_t axis) {
  return at::aminmax(self.transpose(0, axis).reshape({self.size(axis), -1}), 1);
}

}  // namespace

OutputAndMask fake_quantize_per_tensor_affine_cachemask(const Tensor& self, double scale,
                                                        int64_t zero_point, int64_t quant_min,
                                                        int64_t quant_max) {
  const kernels::Grid grid = grid_between(quant_min, quant_max);
  TORCH_CHECK(zero_point >= quant_min && zero_point <= quant_max,
              "`zero_point` must be between `quant_min` and `quant_max`.");
  return fake_quantize(
      {grid}, self,
      {host_scalar(static_cast<float>(scale), at::kFloat), host_scalar(zero_point, at::kLong)});
}

OutputAndMask _fake_quantize_per_tensor_affine_cachemask_tensor_qparams(
    const Tensor& self, const Tensor& scale, const Tensor& zero_point, const Tensor& enabled,
    int64_t quant_min, int64_t quant_max) {
  return fake_quantize({grid_between(quant_min, quant_max)}, self, per_tensor(scale, zero_point),
                       lone_number(enabled));
}

OutputAndMask fake_quantize_per_channel_affine_cachemask(const Tensor& self, const Tensor& scale,
                                                         const Tensor& zero_point, int64_t axis,
                                                         int64_t quant_min, int64_t quant_max) {
  return fake_quantize({grid_between(quant_min, quant_max), /*checks_zero_point=*/true}, self,
                       per_channel(self, scale, zero_point, axis));
}

Tensor _fake_quantize_learnable_per_tensor_affine(const Tensor& self, const Tensor& scale,
                                                  const Tensor& zero_point, int64_t quant_min,
                                                  int64_t quant_max, double) {
  const kernels::Grid grid = grid_between(quant_min, quant_max);
  const QParams qparams = per_tensor(scale[0], nearest_code(zero_point[0], grid));
  return std::get<0>(fake_quantize({grid}, self, qparams));
}

Tensor _fake_quantize_learnable_per_channel_affine(const Tensor& self, const Tensor& scale,
                                                   const Tensor& zero_point, int64_t axis,
                                                   int64_t quant_min, int64_t quant_max, double) {
  const kernels::Grid grid = grid_between(quant_min, quant_max);
  const QParams qparams = per_channel(self, scale, nearest_code(zero_point, grid), axis);
  return std::get<0>(fake_quantize({grid}, self, qparams));
}

Gradients _fake_quantize_learnable_per_tensor_affine_backward(
    const Tensor& grad, const Tensor& self, const Tensor& scale, const Tensor& zero_point,
    int64_t quant_min, int64_t quant_max, double grad_factor) {
  const kernels::Grid grid = grid_between(quant_min, quant_max);
  // The CPU and CUDA round this one differently: they add a half and truncate.
  const Tensor zero = zero_point[0].to(at::kFloat).add(0.5).clamp_(grid.min, grid.max);
  return learnable_gradients(grad, self, per_tensor(scale[0], zero), grid, grad_factor);
}

Gradients _fake_quantize_learnable_per_channel_affine_backward(
    const Tensor& grad, const Tensor& self, const Tensor& scale, const Tensor& zero_point,
    int64_t axis, int64_t quant_min, int64_t quant_max, double grad_factor) {
  const kernels::Grid grid = grid_between(quant_min, quant_max);
  const QParams qparams = per_channel(self, scale, nearest_code(zero_point, grid), axis);
  return learnable_gradients(grad, self, qparams, grid, grad_factor);
}

OutputAndMask _fused_moving_avg_obs_fq_helper(const Tensor& self, const Tensor& observer_on,
                                              const Tensor& fake_quant_on, Tensor& running_min,
                                              Tensor& running_max, Tensor& scale,
                                              Tensor& zero_point, double averaging_constant,
                                              int64_t quant_min, int64_t quant_max, int64_t axis,
                                              bool is_per_channel, bool is_symmetric) {
  TORCH_CHECK(quant_min < quant_max, "`quant_min` should be less than `quant_max`.");
  const kernels::Grid grid{quant_min, quant_max};
  const int64_t channels = is_per_channel ? self.size(axis) : 1;
  // An observer of channels learns their number from its first batch.
  if (is_per_channel && running_min.numel() == 0) {
    running_min.resize_(channels).fill_(INFINITY);
    running_max.resize_(channels).fill_(-INFINITY);
    scale.resize_(channels).fill_(1);
    zero_point.resize_(channels).zero_();
  }
  for (const Tensor& state : {running_min, running_max, scale, zero_point}) {
    TORCH_CHECK(state.numel() == channels, "Expected the observer to have ", channels,
                " ranges, scales and zero points, but one of its tensors has size ", state.sizes());
    at::assert_no_internal_overlap(state);
  }

  const auto [low, high] = is_per_channel ? channel_ranges(self, axis) : at::aminmax(self);
  const Tensor moves = lone_number(observer_on), fits = lone_number(fake_quant_on);
  launch(kernels::Observe{grid, static_cast<float>(averaging_constant), is_symmetric},
         {updates(running_min), updates(running_max), updates(scale), updates(zero_point),
          reads(low), reads(high), reads(moves), reads(fits)});
  const QParams qparams =
      is_per_channel ? per_channel(self, scale, zero_point, at::maybe_wrap_dim(axis, self.dim()))
                     : per_tensor(scale, zero_point);
  return fake_quantize({grid}, self, qparams, fits);
}

}  // namespace mapdev::ops
