// Layer, RMS, group and weight normalisation: those that keep no running statistics. Saved ones
// have the dtypes that PyTorch's meta functions promise for a device other than the CPU.
#include <ATen/native/layer_norm.h>

#include "kernels/nn/group_norm.h"
#include "kernels/nn/layer_norm.h"
#include "kernels/nn/weight_norm.h"
#include "ops/nn/checks.h"

namespace mapdev::ops {
namespace {

using namespace nn;

// Returns the number of rows and their length.
std::pair<int64_t, int64_t> check_layer_norm(const Tensor& input, IntArrayRef shape,
                                             const Tensor& weight, const Tensor& bias) {
  const auto [rows, length] = at::native::_check_layer_norm_inputs(input, shape, weight, bias);
  expect_parameter("weight", weight, length, input);
  expect_parameter("bias", bias, length, input);
  return {rows, length};
}

ThreeTensors normalize_rows(const Tensor& input, IntArrayRef shape, const Tensor& weight,
                            const Tensor& bias, double eps, bool centred) {
  const int64_t length = check_layer_norm(input, shape, weight, bias).second;
  at::DimVector kept(input.sizes());
  std::fill(kept.end() - shape.size(), kept.end(), 1);
  const ScalarType precise = at::toOpMathType(input.scalar_type());
  const Tensor out = allocate(input.sizes(), input.scalar_type());
  const Tensor mean = allocate_if(centred, kept, precise), rstd = allocate(kept, precise);
  launch(kernels::LayerNorm{length, eps},
         {writes(out), writes(mean), writes(rstd), reads(input), reads(weight), reads(bias)});
  return {out, mean, rstd};
}

ThreeTensors normalize_rows_backward(const Tensor& grad_out, const Tensor& input, IntArrayRef shape,
                                     const Tensor& mean, const Tensor& rstd, const Tensor& weight,
                                     const Tensor& bias, std::array<bool, 3> wanted) {
  const auto [rows, length] = check_layer_norm(input, shape, weight, bias);
  const ScalarType dtype = input.scalar_type();
  expect_like("grad_out", grad_out, input.sizes(), dtype);
  expect_parameter("mean", mean, rows, input);
  expect_parameter("rstd", rstd, rows, input);
  const Tensor grad_input = allocate_if(wanted[0], input.sizes(), dtype);
  const Tensor grad_weight = allocate_if(wanted[1], shape, dtype_or(weight, dtype));
  const Tensor grad_bias = allocate_if(wanted[2], shape, dtype_or(bias, dtype));
  launch(kernels::LayerNormBackward{length},
         {writes(grad_input), writes(grad_weight), writes(grad_bias), reads(grad_out), reads(input),
          reads(mean), reads(rstd), reads(weight)});
  return {grad_input, grad_weight, grad_bias};
}

void check_group_norm(const Tensor& input, int64_t samples, int64_t channels, int64_t plane,
                      int64_t groups, std::initializer_list<Tensor> parameters) {
  TORCH_CHECK(groups > 0, "Expected num groups to be greater than 0, got ", groups);
  TORCH_CHECK(input.dim() >= 2 && input.size(0) == samples && input.size(1) == channels &&
                  c10::multiply_integers(input.sizes().slice(2)) == plane,
              "Expected an input with N=", samples, ", C=", channels, " and HxW=", plane,
              ", but got one of shape ", input.sizes());
  TORCH_CHECK(channels % groups == 0, "Expected number of channels in input to be divisible by ",
              "num_groups, but got input of shape ", input.sizes(), " and num_groups=", groups);
  for (const Tensor& parameter : parameters) {
    TORCH_CHECK(!parameter.defined() || parameter.sizes() == IntArrayRef(channels),
                "Expected weight to be a vector of size equal to the number of channels in input, ",
                "but got weight of shape ", parameter.sizes(), " and input of shape ",
                input.sizes());
    expect_parameter("weight and bias", parameter, channels, input);
  }
}

// The sizes (outer, C, inner) of `v`, where C is that of `dim`, which has a magnitude in `g` each.
std::array<int64_t, 3> weight_norm_sizes(const Tensor& v, const Tensor& g, int64_t dim) {
  const int64_t channels = v.size(dim), wrapped = c10::maybe_wrap_dim(dim, v.dim());
  TORCH_CHECK(g.numel() == channels, "Expected g to have ", channels, " elements, one for each ",
              "index of v's dimension ", dim, ", but got one of size ", g.sizes());
  expect_dtype(g, v.scalar_type());
  return {c10::multiply_integers(v.sizes().slice(0, wrapped)), channels,
          c10::multiply_integers(v.sizes().slice(wrapped + 1))};
}

}  // namespace

ThreeTensors native_layer_norm(const Tensor& input, IntArrayRef shape, const OptionalTensor& weight,
                               const OptionalTensor& bias, double eps) {
  return normalize_rows(input, shape, or_undefined(weight), or_undefined(bias), eps, true);
}

ThreeTensors native_layer_norm_backward(const Tensor& grad_out, const Tensor& input,
                                        IntArrayRef shape, const Tensor& mean, const Tensor& rstd,
                                        const OptionalTensor& weight, const OptionalTensor& bias,
                                        std::array<bool, 3> wanted) {
  return normalize_rows_backward(grad_out, input, shape, mean, rstd, or_undefined(weight),
                                 or_undefined(bias), wanted);
}

std::tuple<Tensor, Tensor> _fused_rms_norm(const Tensor& input, IntArrayRef shape,
                                           const OptionalTensor& weight,
                                           std::optional<double> eps) {
  const double smallest = input.scalar_type() == at::kDouble
                              ? std::numeric_limits<double>::epsilon()
                              : std::numeric_limits<float>::epsilon();
  const auto [out, mean, rstd] =
      normalize_rows(input, shape, or_undefined(weight), {}, eps.value_or(smallest), false);
  return {out, rstd};
}

std::tuple<Tensor, Tensor> _fused_rms_norm_backward(const Tensor& grad_out, const Tensor& input,
                                                    IntArrayRef shape, const Tensor& rstd,
                                                    const OptionalTensor& weight,
                                                    std::array<bool, 2> wanted) {
  const auto [grad_input, grad_weight, grad_bias] = normalize_rows_backward(
      grad_out, input, shape, {}, rstd, or_undefined(weight), {}, {wanted[0], wanted[1], false});
  return {grad_input, grad_weight};
}

ThreeTensors native_group_norm(const Tensor& input, const OptionalTensor& weight,
                               const OptionalTensor& bias, int64_t samples, int64_t channels,
                               int64_t plane, int64_t groups, double eps) {
  const Tensor &scale = or_undefined(weight), &shift = or_undefined(bias);
  check_group_norm(input, samples, channels, plane, groups, {scale, shift});
  const ScalarType dtype = dtype_or(scale, dtype_or(shift, input.scalar_type()));
  const Tensor out = allocate(input.sizes(), input.scalar_type(), input.suggest_memory_format());
  const Tensor mean = allocate({samples, groups}, dtype), rstd = allocate({samples, groups}, dtype);
  if (input.numel() == 0) return {out, mean.zero_(), rstd.fill_(NAN)};
  launch(kernels::GroupNorm{groups, eps},
         {writes(out), writes(mean), writes(rstd), reads(input), reads(scale), reads(shift)});
  return {out, mean, rstd};
}

ThreeTensors native_group_norm_backward(const Tensor& grad_out, const Tensor& input,
                                        const Tensor& mean, const Tensor& rstd,
                                        const OptionalTensor& weight, int64_t samples,
                                        int64_t channels, int64_t plane, int64_t groups,
                                        std::array<bool, 3> wanted) {
  const Tensor& scale = or_undefined(weight);
  check_group_norm(input, samples, channels, plane, groups, {scale});
  expect_like("grad_out", grad_out, input.sizes(), input.scalar_type());
  expect_parameter("mean", mean, samples * groups, input);
  expect_parameter("rstd", rstd, samples * groups, input);
  const ScalarType dtype = dtype_or(scale, mean.scalar_type());
  const Tensor grad_input =
      allocate_if(wanted[0], input.sizes(), input.scalar_type(), input.suggest_memory_format());
  const Tensor grad_weight = allocate_if(wanted[1], {channels}, dtype);
  const Tensor grad_bias = allocate_if(wanted[2], {channels}, dtype);
  if (input.numel() == 0) {
    return {grad_input, wanted[1] ? grad_weight.zero_() : grad_weight,
            wanted[2] ? grad_bias.zero_() : grad_bias};
  }
  launch(kernels::GroupNormBackward{groups},
         {writes(grad_input), writes(grad_weight), writes(grad_bias), reads(grad_out), reads(input),
          reads(mean), reads(rstd), reads(scale)});
  return {grad_input, grad_weight, grad_bias};
}

std::tuple<Tensor, Tensor> _weight_norm_interface(const Tensor& v, const Tensor& g, int64_t dim) {
  const auto sizes = weight_norm_sizes(v, g, dim);
  const Tensor w = allocate(v.sizes(), v.scalar_type());
  const Tensor norms = allocate(g.sizes(), at::toOpMathType(g.scalar_type()));
  if (v.numel() == 0) return {w, norms.zero_()};
  launch(kernels::WeightNorm{},
         {writes(w.view(sizes)), writes(norms), reads(v.reshape(sizes)), reads(g)});
  return {w, norms};
}

std::tuple<Tensor, Tensor> _weight_norm_interface_backward(const Tensor& grad_w, const Tensor& v,
                                                           const Tensor& g, const Tensor& norms,
                                                           int64_t dim) {
  const auto sizes = weight_norm_sizes(v, g, dim);
  expect_like("grad_w", grad_w, v.sizes(), v.scalar_type());
  expect_parameter("norms", norms, g.numel(), v);
  const Tensor grad_v = allocate(v.sizes(), v.scalar_type());
  const Tensor grad_g = allocate(g.sizes(), g.scalar_type());
  if (v.numel() == 0) return {grad_v, grad_g.zero_()};
  launch(kernels::WeightNormBackward{},
         {writes(grad_v.view(sizes)), writes(grad_g), reads(grad_w.reshape(sizes)),
          reads(v.reshape(sizes)), reads(g), reads(norms)});
  return {grad_v, grad_g};
}

}  // namespace mapdev::ops
