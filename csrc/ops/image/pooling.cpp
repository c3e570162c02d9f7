// Max and average pooling, fixed, adaptive and fractional, and unpooling, in two and three
// dimensions. PyTorch turns the one-dimensional ops into two-dimensional ones.
#include <ATen/native/FractionalMaxPooling.h>
#include <ATen/native/Pool.h>

#include "kernels/image/pool.h"
#include "ops/image/images.h"
#include "ops/index/indexed.h"
#include "ops/support/wrapper.h"

namespace mapdev::ops {
namespace {

using kernels::AveragePool;
using kernels::Pooling;

Pooling fixed_windows(int dims, IntArrayRef kernel_size, IntArrayRef stride, IntArrayRef padding,
                      IntArrayRef dilation = 1) {
  return {dims,
          make_window(dims, kernel_size, stride.empty() ? kernel_size : stride, padding, dilation)};
}

Pooling adaptive_windows(int dims) { return {.dims = dims, .adaptive = true}; }

at::DimVector pooled_extent(const Pooling& pooling, const Tensor& input, bool ceil_mode) {
  check_image("input", input, pooling.dims);
  at::DimVector extent;
  for (int64_t dim = input.dim() - pooling.dims; dim < input.dim(); ++dim) {
    const auto [taps, stride, padding, dilation] = slide_along(pooling.window, input, dim);
    extent.push_back(at::native::pooling_output_shape(input.size(dim), taps, padding, stride,
                                                      dilation, ceil_mode));
    TORCH_CHECK(padding <= taps / 2, "pad should be smaller than or equal to half of kernel size, ",
                "but got pad=", padding, " and kernel_size=", taps);
  }
  TORCH_CHECK(input.size(-pooling.dims - 1) > 0,
              "Expected input's non-batch dimensions to have positive length, but got ",
              input.sizes());
  TORCH_CHECK(std::ranges::min(extent) > 0, "Given input size: ", input.sizes(),
              ". Calculated output size: ", IntArrayRef(extent), ". Output size is too small");
  return extent;
}

// All but the extent, which is free in an adaptive op and checked by the meta function in others.
void check_gradient(int dims, const Tensor& grad_output, const Tensor& input) {
  check_image("input", input, dims);
  check_image("grad_output", grad_output, dims);
  const IntArrayRef extent = grad_output.sizes().slice(grad_output.dim() - dims);
  check_operand("grad_output", grad_output, with_extent(input, extent), input.scalar_type());
}

// In the memory format of `like`, whose channels may come last even without a batch dimension.
Tensor allocate_volume(const Tensor& like, IntArrayRef extent, ScalarType dtype) {
  using enum at::MemoryFormat;
  const at::DimVector sizes = with_extent(like, extent);
  if (like.dim() == 5) return allocate(sizes, dtype, like.suggest_memory_format());
  const Tensor batch = like.unsqueeze(0);
  if (like.is_contiguous() || !batch.is_contiguous(ChannelsLast3d)) return allocate(sizes, dtype);
  return allocate(with_extent(batch, extent), dtype, ChannelsLast3d).squeeze_(0);
}

void check_maxima(const Tensor& input, const Tensor& out, const Tensor& indices) {
  for (const Tensor& written : {out, indices}) {
    at::assert_no_internal_overlap(written);
    at::assert_no_overlap(written, input);
  }
}

void max_pool(const Pooling& pooling, const Tensor& input, const Tensor& out,
              const Tensor& indices) {
  check_maxima(input, out, indices);
  if (out.numel() == 0) return;
  launch(kernels::MaxPool{pooling}, {writes(out), writes(indices), reads(input)});
}

template <int Dims>
void fractional_max_pool(const Tensor& input, IntArrayRef kernel_size, const Tensor& samples,
                         const Tensor& out, const Tensor& indices) {
  at::native::fractional_max_pool_check_shape<Dims>(input, samples);
  check_maxima(input, out, indices);
  if (out.numel() == 0) return;
  const kernels::Extent taps = taps_of(make_window(Dims, kernel_size, 1, 0, 1));
  TORCH_CHECK(
      std::ranges::equal(kernel_size, input.sizes().slice(input.dim() - Dims), std::less_equal()),
      "kernel_size ", kernel_size, " is too large for an input of size ", input.sizes());
  launch(kernels::FractionalMaxPool{Dims, taps},
         {writes(out), writes(indices), reads(input), reads(samples)});
}

// Of several values with one index, the last stays.
Tensor max_unpool(int dims, const Tensor& input, const Tensor& indices, IntArrayRef extent,
                  at::MemoryFormat format) {
  // Ours repeats. But the CPU and CUDA both refuse, so a program that counts on it would not
  // travel.
  at::globalContext().alertNotDeterministic(c10::str("max_unpooling", dims, "d_forward_out"));
  TORCH_CHECK(indices.scalar_type() == at::kLong,
              "elements in indices should be type int64 but got: ", indices.scalar_type());
  TORCH_CHECK(std::ssize(extent) == dims, "There should be exactly ", dims,
              " elements in output_size, but got ", extent.size(), " elements.");
  check_image("input", input, dims);
  TORCH_CHECK(indices.sizes() == input.sizes(),
              "Expected shape of indices to be same as that of the input tensor (", input.sizes(),
              ") but got indices tensor with shape: ", indices.sizes());
  TORCH_CHECK(input.dim() == dims + 1 || input.size(1) > 0,
              "Expected input to have non-zero size for non-batch dimensions, but got ",
              input.sizes());
  TORCH_CHECK(std::ranges::min(extent) >= 0,
              "output_size must contain non-negative spatial dimensions, but got ", extent);
  const Tensor out = allocate(with_extent(input, extent), input.scalar_type(), format).zero_();
  if (out.numel() == 0) return out;
  at::DimVector to_planes(out.strides());
  std::fill(to_planes.end() - dims, to_planes.end(), 0);
  Indexed(out.as_strided(input.sizes(), to_planes), {indices}, {c10::multiply_integers(extent)},
          {out.stride(-1)}, {.first_dim = static_cast<int32_t>(input.dim() - dims)})
      .write(input);
  return out;
}

void max_pool_backward(int dims, const Tensor& grad_output, const Tensor& indices,
                       const Tensor& grad_input) {
  check_gradient(dims, grad_output, grad_input);
  check_operand("indices", indices, grad_output.sizes(), at::kLong);
  at::assert_no_internal_overlap(grad_input);
  if (grad_input.numel() == 0) return;
  launch(kernels::MaxPoolBackward{dims}, {writes(grad_input), reads(grad_output), reads(indices)});
}

void average_pool(const Pooling& pooling, bool count_padding, std::optional<int64_t> divisor,
                  bool backward, const Tensor& target, const Tensor& source) {
  // Of the integers, the CPU takes only int64.
  TORCH_CHECK_NOT_IMPLEMENTED(source.is_floating_point() || source.scalar_type() == at::kLong,
                              "\"avg_pool\" not implemented for '", source.scalar_type(), "'");
  map_image(AveragePool{pooling, count_padding, divisor.value_or(0), backward}, target, source);
}

// In three dimensions the CPU's results are always contiguous.
at::MemoryFormat adaptive_format(int dims, const Tensor& input) {
  return dims == 2 ? input.suggest_memory_format() : at::MemoryFormat::Contiguous;
}

Tensor adaptive_average(int dims, const Tensor& input, IntArrayRef extent) {
  check_image("input", input, dims);
  TORCH_CHECK(std::ssize(extent) == dims, "output_size must have ", dims, " elements, but got ",
              extent);
  const Tensor out =
      allocate(with_extent(input, extent), input.scalar_type(), adaptive_format(dims, input));
  map_image(AveragePool{adaptive_windows(dims)}, out, input);
  return out;
}

Tensor adaptive_average_backward(int dims, const Tensor& grad_output, const Tensor& input) {
  check_gradient(dims, grad_output, input);
  const Tensor grad_input =
      allocate(input.sizes(), input.scalar_type(), adaptive_format(dims, input));
  map_image(AveragePool{.pooling = adaptive_windows(dims), .backward = true}, grad_input,
            grad_output);
  return grad_input;
}

}  // namespace

void max_pool2d_with_indices(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride,
                             IntArrayRef padding, IntArrayRef dilation, bool /*ceil_mode*/,
                             const Tensor& out, const Tensor& indices) {
  max_pool(fixed_windows(2, kernel_size, stride, padding, dilation), self, out, indices);
}

void max_pool2d_with_indices_backward(const Tensor& grad_output, const Tensor& /*self*/,
                                      IntArrayRef /*kernel_size*/, IntArrayRef /*stride*/,
                                      IntArrayRef /*padding*/, IntArrayRef /*dilation*/,
                                      bool /*ceil_mode*/, const Tensor& indices,
                                      const Tensor& grad_input) {
  max_pool_backward(2, grad_output, indices, grad_input);
}

std::tuple<Tensor, Tensor> max_pool3d_with_indices(const Tensor& self, IntArrayRef kernel_size,
                                                   IntArrayRef stride, IntArrayRef padding,
                                                   IntArrayRef dilation, bool ceil_mode) {
  const Pooling pooling = fixed_windows(3, kernel_size, stride, padding, dilation);
  const at::DimVector extent = pooled_extent(pooling, self, ceil_mode);
  const Tensor out = allocate_volume(self, extent, self.scalar_type());
  const Tensor indices = allocate_volume(self, extent, at::kLong);
  max_pool(pooling, self, out, indices);
  return {out, indices};
}

Tensor max_pool3d_with_indices_backward(const Tensor& grad_output, const Tensor& self,
                                        IntArrayRef kernel_size, IntArrayRef stride,
                                        IntArrayRef padding, IntArrayRef dilation, bool ceil_mode,
                                        const Tensor& indices) {
  const Pooling pooling = fixed_windows(3, kernel_size, stride, padding, dilation);
  check_operand("grad_output", grad_output,
                with_extent(self, pooled_extent(pooling, self, ceil_mode)), self.scalar_type());
  const Tensor grad_input =
      allocate_volume(self, self.sizes().slice(self.dim() - 3), self.scalar_type());
  max_pool_backward(3, grad_output, indices, grad_input);
  return grad_input;
}

void adaptive_max_pool2d(const Tensor& self, IntArrayRef /*output_size*/, const Tensor& out,
                         const Tensor& indices) {
  max_pool(adaptive_windows(2), self, out, indices);
}

void adaptive_max_pool3d(const Tensor& self, IntArrayRef /*output_size*/, const Tensor& out,
                         const Tensor& indices) {
  max_pool(adaptive_windows(3), self, out, indices);
}

void adaptive_max_pool2d_backward(const Tensor& grad_output, const Tensor& /*self*/,
                                  const Tensor& indices, const Tensor& grad_input) {
  max_pool_backward(2, grad_output, indices, grad_input);
}

void adaptive_max_pool3d_backward(const Tensor& grad_output, const Tensor& /*self*/,
                                  const Tensor& indices, const Tensor& grad_input) {
  max_pool_backward(3, grad_output, indices, grad_input);
}

void fractional_max_pool2d(const Tensor& self, IntArrayRef kernel_size, IntArrayRef /*output_size*/,
                           const Tensor& samples, const Tensor& out, const Tensor& indices) {
  fractional_max_pool<2>(self, kernel_size, samples, out, indices);
}

// The meta function has spelt out the sizes of the window, the output and the input.
void fractional_max_pool3d(const Tensor& self, int64_t kernel_d, int64_t kernel_h, int64_t kernel_w,
                           int64_t, int64_t, int64_t, const Tensor& samples, int64_t, int64_t,
                           int64_t, int64_t, int64_t, const Tensor& out, const Tensor& indices) {
  fractional_max_pool<3>(self, {kernel_d, kernel_h, kernel_w}, samples, out, indices);
}

void fractional_max_pool2d_backward(const Tensor& grad_output, const Tensor& /*self*/,
                                    IntArrayRef /*kernel_size*/, IntArrayRef /*output_size*/,
                                    const Tensor& indices, const Tensor& grad_input) {
  max_pool_backward(2, grad_output, indices, grad_input);
}

Tensor fractional_max_pool3d_backward(const Tensor& grad_output, const Tensor& self,
                                      IntArrayRef /*kernel_size*/, IntArrayRef output_size,
                                      const Tensor& indices) {
  check_image("input", self, 3);
  check_operand("grad_output", grad_output,
                with_extent(self, per_axis("output_size", output_size, 3, 0)), self.scalar_type());
  const Tensor grad_input = allocate(self.sizes(), self.scalar_type());
  max_pool_backward(3, grad_output, indices, grad_input);
  return grad_input;
}

Tensor max_unpool2d(const Tensor& self, const Tensor& indices, IntArrayRef output_size) {
  return max_unpool(2, self, indices, output_size, self.suggest_memory_format());
}

Tensor max_unpool3d(const Tensor& self, const Tensor& indices, IntArrayRef output_size,
                    IntArrayRef stride, IntArrayRef padding) {
  TORCH_CHECK(stride.size() == 3 && padding.size() == 3,
              "There should be exactly three elements (depth, height, width) in stride and "
              "padding, but got ",
              stride, " and ", padding);
  TORCH_CHECK(std::ranges::min(stride) > 0,
              "strides should be greater than zero, but got stride: ", stride);
  return max_unpool(3, self, indices, output_size, at::MemoryFormat::Contiguous);
}

void avg_pool2d(const Tensor& self, int64_t kernel_h, int64_t kernel_w, int64_t stride_h,
                int64_t stride_w, int64_t padding_h, int64_t padding_w, bool /*ceil_mode*/,
                bool count_include_pad, std::optional<int64_t> divisor, const Tensor& out) {
  average_pool(fixed_windows(2, {kernel_h, kernel_w}, {stride_h, stride_w}, {padding_h, padding_w}),
               count_include_pad, divisor, false, out, self);
}

void avg_pool3d(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride,
                IntArrayRef padding, bool /*ceil_mode*/, bool count_include_pad,
                std::optional<int64_t> divisor, const Tensor& out) {
  average_pool(fixed_windows(3, kernel_size, stride, padding), count_include_pad, divisor, false,
               out, self);
}

void avg_pool2d_backward(const Tensor& grad_output, const Tensor& self, IntArrayRef kernel_size,
                         IntArrayRef stride, IntArrayRef padding, bool /*ceil_mode*/,
                         bool count_include_pad, std::optional<int64_t> divisor,
                         const Tensor& grad_input) {
  check_gradient(2, grad_output, self);
  average_pool(fixed_windows(2, kernel_size, stride, padding), count_include_pad, divisor, true,
               grad_input, grad_output);
}

void avg_pool3d_backward(const Tensor& grad_output, const Tensor& self, IntArrayRef kernel_size,
                         IntArrayRef stride, IntArrayRef padding, bool /*ceil_mode*/,
                         bool count_include_pad, std::optional<int64_t> divisor,
                         const Tensor& grad_input) {
  check_gradient(3, grad_output, self);
  average_pool(fixed_windows(3, kernel_size, stride, padding), count_include_pad, divisor, true,
               grad_input, grad_output);
}

Tensor _adaptive_avg_pool2d(const Tensor& self, IntArrayRef output_size) {
  return adaptive_average(2, self, output_size);
}

Tensor _adaptive_avg_pool3d(const Tensor& self, IntArrayRef output_size) {
  return adaptive_average(3, self, output_size);
}

Tensor _adaptive_avg_pool2d_backward(const Tensor& grad_output, const Tensor& self) {
  return adaptive_average_backward(2, grad_output, self);
}

Tensor _adaptive_avg_pool3d_backward(const Tensor& grad_output, const Tensor& self) {
  return adaptive_average_backward(3, grad_output, self);
}

Tensor& adaptive_avg_pool2d_out(const Tensor& self, IntArrayRef output_size, Tensor& out) {
  copy_result(out, adaptive_average(2, self, output_size));
  return out;
}

Tensor& adaptive_avg_pool3d_out(const Tensor& self, IntArrayRef output_size, Tensor& out) {
  copy_result(out, adaptive_average(3, self, output_size));
  return out;
}

Tensor& adaptive_avg_pool3d_backward_out(const Tensor& grad_output, const Tensor& self,
                                         Tensor& grad_input) {
  copy_result(grad_input, adaptive_average_backward(3, grad_output, self));
  return grad_input;
}

}  // namespace mapdev::ops
