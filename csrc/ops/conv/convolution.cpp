// Every convolution, in one to three dimensions. There are three products: an image by the filters,
// an image by the transposed filters, and two images by each other. A convolution and a transposed
// one use the same three, and only swap the first two.
#include "ops/conv/convolution.h"

#include <ATen/ops/col2im.h>
#include <torch/library.h>

#include <numeric>

#include "kernels/conv/convolution.h"
#include "ops/image/images.h"
#include "ops/matmul/epilogue.h"
#include "ops/support/wrapper.h"

namespace mapdev::ops {
namespace {

using kernels::Slide;
using kernels::Window;

// A checked convolution. The weight's shape is that of the plain one: (outputs, inputs of a group,
// taps...), even if it is to be applied backwards.
struct Plan {
  kernels::Convolution args;
  int64_t groups;
  at::MemoryFormat format;
  bool is_depthwise;
  at::DimVector output_sizes;
};

int64_t output_length(const Slide& slide, int64_t length, bool transposed, int64_t extra) {
  const int64_t reach = slide.dilation * (slide.taps - 1) + 1;
  if (!transposed) {
    const int64_t padded = length + 2 * slide.padding;
    TORCH_CHECK(padded >= reach, "Calculated padded input size per channel: (", padded,
                "). Kernel size: (", reach,
                "). Kernel size can't be greater than actual input size");
    return (padded - reach) / slide.stride + 1;
  }
  TORCH_CHECK(extra < slide.stride || extra < slide.dilation,
              "output padding must be smaller than either stride or dilation, but got ", extra,
              " with stride ", slide.stride, " and dilation ", slide.dilation);
  const int64_t result = (length - 1) * slide.stride - 2 * slide.padding + reach + extra;
  TORCH_CHECK(result > 0, "Given input size per channel: (", length,
              "). Calculated output size per channel: (", result, "). Output size is too small");
  return result;
}

Plan make_plan(const Tensor& input, const Tensor& weight, IntArrayRef stride, IntArrayRef padding,
               IntArrayRef dilation, bool transposed, IntArrayRef output_padding, int64_t groups) {
  TORCH_CHECK(weight.dim() >= 3 && weight.dim() <= 5 && input.dim() == weight.dim(),
              "Expected input and weight to both have 3, 4 or 5 dimensions, but got sizes ",
              input.sizes(), " and ", weight.sizes());
  TORCH_CHECK(input.dtype() == weight.dtype(), "Input type (", input.toString(),
              ") and weight type (", weight.toString(), ") should be the same");
  TORCH_CHECK(groups > 0 && weight.size(0) % groups == 0 && weight.numel() > 0 &&
                  input.size(1) == (transposed ? weight.size(0) : weight.size(1) * groups),
              "Given groups=", groups, ", a weight of size ", weight.sizes(),
              " does not fit an input of size ", input.sizes());
  const int dims = weight.dim() - 2;
  check_image("input", input, dims);

  const Window window = make_window(dims, weight.sizes().slice(2), stride, padding, dilation);
  const auto extra =
      transposed ? per_axis("output_padding", output_padding, dims, 0) : at::DimVector(dims, 0);
  at::DimVector sizes{input.size(0), transposed ? weight.size(1) * groups : weight.size(0)};
  for (int dim = 2; dim < input.dim(); ++dim) {
    sizes.push_back(output_length(slide_along(window, input, dim), input.size(dim), transposed,
                                  extra[dim - 2]));
  }

  auto format = input.suggest_memory_format();
  if (format == at::MemoryFormat::Contiguous) format = weight.suggest_memory_format();
  const bool is_depthwise =
      groups > 1 && weight.size(0) == groups && weight.size(1) == 1 && input.is_floating_point();
  return {{window, format != at::MemoryFormat::Contiguous}, groups, format, is_depthwise, sizes};
}

// (outputs, inputs, taps...) as the kernels take it. This is a view if `weight` has plan.format.
Tensor as_filters(const Plan& plan, const Tensor& weight) {
  const Tensor ordered = plan.args.channels_last ? weight.movedim(1, -1) : weight;
  return ordered.reshape({plan.groups, weight.size(0) / plan.groups, -1});
}

// The filters that lead from a group's outputs back to its inputs, for `pixels` of those.
Tensor as_transposed_filters(const Plan& plan, const Tensor& weight, int64_t pixels) {
  // The inputs stay innermost, which makes the copy a cheap one. A weight of one tap needs none.
  const Tensor grouped = weight.unflatten(0, {plan.groups, -1}).movedim(2, -1);
  const Tensor ordered = plan.args.channels_last ? grouped.movedim(1, -2) : grouped;
  const Tensor filters = ordered.reshape({plan.groups, -1, weight.size(1)}).transpose(1, 2);
  // A product with planes would transpose them again for each band of a few hundred pixels.
  return plan.args.channels_last || pixels < 1024 ? filters : filters.contiguous();
}

void apply_filters(const Plan& plan, const Window& window, const Tensor& out, const Tensor& image,
                   const Tensor& filters, const Tensor& bias) {
  if (out.numel() == 0) return;
  const kernels::Convolution args{window, plan.args.channels_last};
  const std::array operands{writes(out), reads(image), reads(filters), reads(bias)};
  plan.is_depthwise ? launch(kernels::DepthwiseConvolution{args}, operands)
                    : launch(args, operands);
}

void convolve(const Plan& plan, const Tensor& out, const Tensor& image, const Tensor& weight,
              const Tensor& bias) {
  apply_filters(plan, plan.args.window, out, image, as_filters(plan, weight), bias);
}

// With a stride of s, every s-th output of a transposed convolution is reached by the same few
// taps, and is a plain convolution with those. So no zeros are multiplied, and no two threads add
// to the same element.
struct Phase {
  Tensor out, weight;
  Window window;
};

void split_along(int64_t dim, const Phase& whole, std::vector<Phase>& phases) {
  if (dim == whole.out.dim()) return phases.push_back(whole);
  const int axis = kernels::kAxes - whole.out.dim() + dim;
  const auto [taps, stride, padding, dilation] = whole.window[axis];
  const int64_t common = std::gcd(stride, dilation), period = stride / common;
  for (int64_t tap = 0; tap < std::min(taps, period); ++tap) {
    const int64_t offset = tap * dilation - padding, first = (offset % stride + stride) % stride;
    if (first >= whole.out.size(dim)) continue;
    Phase part{whole.out.slice(dim, first, std::nullopt, stride),
               whole.weight.slice(dim, tap, std::nullopt, period), whole.window};
    const int64_t count = part.weight.size(dim);
    part.window[axis] = {count, 1, (offset - first) / stride, count == 1 ? 1 : -dilation / common};
    split_along(dim + 1, part, phases);
  }
}

// Into a picture's few channels, gathering patches would take longer than their products. So this
// works out what each pixel gives to each tap, and adds those up where they land.
bool try_spreading(const Plan& plan, const Tensor& out, const Tensor& image, const Tensor& weight) {
  const int64_t terms = weight.numel() / weight.size(0);
  if (out.dim() != 4 || plan.groups > 1 || plan.args.channels_last || out.dtype() != at::kFloat ||
      out.size(1) > 4 || terms == out.size(1) || terms > 3 * image.size(1) || image.numel() == 0) {
    return false;
  }
  const auto& [deep, down, across] = plan.args.window;
  // With output padding, the result may have room for another window.
  const auto spans = [&](const Slide& slide, int dim) {
    return (out.size(dim) + 2 * slide.padding - slide.dilation * (slide.taps - 1) - 1) /
                   slide.stride +
               1 ==
           image.size(dim);
  };
  if (!spans(down, 2) || !spans(across, 3)) return false;
  // A few images at a time, so that their columns stay in the cache.
  const int64_t pixels = image.size(2) * image.size(3);
  const int64_t together = std::max<int64_t>((1 << 18) / (terms * pixels), 1);
  const Tensor filters = weight.flatten(1).t();
  for (int64_t first = 0; first < image.size(0); first += together) {
    const Tensor some = image.slice(0, first, first + together).flatten(2);
    const Tensor columns = allocate({some.size(0), terms, pixels}, at::kFloat);
    launch(kernels::Gemm{}, {writes(columns), reads(filters), reads(some), Operand()});
    Tensor results = out.slice(0, first, first + together);
    at::col2im_out(results, columns, out.sizes().slice(2), {down.taps, across.taps},
                   {down.dilation, across.dilation}, {down.padding, across.padding},
                   {down.stride, across.stride});
  }
  return true;
}

void convolve_transposed(const Plan& plan, const Tensor& out, const Tensor& image,
                         const Tensor& weight, const Tensor& bias) {
  if (try_spreading(plan, out, image, weight)) {
    if (bias.defined()) out.movedim(1, -1).add_(bias);
    return;
  }
  // Writing every other pixel of many planes is slow enough to pay for a change of layout.
  const auto is_strided = [](const Slide& slide) { return slide.stride > 1; };
  if (plan.is_depthwise && out.stride(1) > 1 && std::ranges::any_of(plan.args.window, is_strided)) {
    const Tensor staged = allocate(out.movedim(1, -1).sizes(), out.scalar_type()).movedim(-1, 1);
    convolve_transposed(plan, staged, image, weight, bias);
    out.copy_(staged);
    return;
  }

  std::vector<Phase> phases;
  split_along(2, {out, weight, plan.args.window}, phases);
  int64_t reached = 0;
  for (const Phase& phase : phases) reached += phase.out.numel();
  if (reached < out.numel()) bias.defined() ? out.movedim(1, -1).copy_(bias) : out.zero_();
  for (const Phase& phase : phases) {
    const int64_t pixels = phase.out.numel() / out.size(1);
    const Tensor filters = as_transposed_filters(plan, phase.weight, pixels);
    apply_filters(plan, phase.window, phase.out, image, filters, bias);
  }
}

// `output` and `input` are named for the plain convolution.
Tensor weight_gradient(const Plan& plan, const Tensor& weight, const Tensor& output,
                       const Tensor& input) {
  const Tensor gradient = allocate(weight.sizes(), weight.scalar_type(), plan.format);
  if (output.numel() == 0) return gradient.zero_();
  const Tensor filters = as_filters(plan, gradient);
  const std::array operands{writes(filters), reads(output), reads(input)};
  plan.is_depthwise ? launch(kernels::DepthwiseFilterGradient{plan.args}, operands)
                    : launch(kernels::FilterGradient{plan.args}, operands);
  return gradient;
}

// A convolution with what follows it, for mapdevice/compiler/inductor/_epilogues.py. The result is
// channels-last. The weight stays as it is, so that its packed copy can be kept.
Tensor fused_conv2d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias,
                    IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation, int64_t groups,
                    const std::optional<Tensor>& scale, const std::optional<Tensor>& shift,
                    const std::optional<Tensor>& residual, std::string_view activation) {
  constexpr auto kFormat = at::MemoryFormat::ChannelsLast;
  const runtime::OpScope scope("mapdev::fused_conv2d", device_among(input));
  Plan plan = make_plan(input, weight, stride, padding, dilation, false, {}, groups);
  plan.args.channels_last = weight.is_contiguous(kFormat);
  if (bias) check_operand("bias", *bias, plan.output_sizes[1], input.scalar_type());
  const Tensor out = allocate(plan.output_sizes, input.scalar_type(), kFormat);
  const kernels::FusedConvolution args{
      plan.args, EpilogueArgs{scale, shift, residual, activation}.check(out), plan.is_depthwise};
  if (out.numel() == 0) return out;
  launch(args, {writes(out), reads(input.contiguous(kFormat)), reads(as_filters(plan, weight)),
                reads(bias), reads(scale), reads(shift),
                reads(residual ? residual->contiguous(kFormat) : Tensor())});
  return out;
}

TORCH_LIBRARY_FRAGMENT(mapdev, m) {
  m.def(
      "fused_conv2d(Tensor input, Tensor weight, Tensor? bias, int[] stride, int[] padding, int[] "
      "dilation, int groups, Tensor? scale, Tensor? shift, Tensor? residual, str activation) -> "
      "Tensor",
      torch::dispatch(c10::DispatchKey::PrivateUse1, &fused_conv2d), {at::Tag::flexible_layout});
}

}  // namespace

Tensor convolution_overrideable(const Tensor& input, const Tensor& weight,
                                const std::optional<Tensor>& bias, IntArrayRef stride,
                                IntArrayRef padding, IntArrayRef dilation, bool transposed,
                                IntArrayRef output_padding, int64_t groups) {
  const Plan plan =
      make_plan(input, weight, stride, padding, dilation, transposed, output_padding, groups);
  const Tensor added = bias.value_or(Tensor());
  if (added.defined()) {
    TORCH_CHECK(added.dtype() == input.dtype(), "Input type (", input.dtype(), ") and bias type (",
                added.dtype(), ") should be the same");
    check_operand("bias", added, plan.output_sizes[1], input.scalar_type());
  }
  const Tensor out = allocate(plan.output_sizes, input.scalar_type(), plan.format);
  const auto forward = transposed ? convolve_transposed : convolve;
  forward(plan, out, input.contiguous(plan.format), weight, added);
  return out;
}

std::tuple<Tensor, Tensor, Tensor> convolution_backward_overrideable(
    const Tensor& grad_output, const Tensor& input, const Tensor& weight, IntArrayRef stride,
    IntArrayRef padding, IntArrayRef dilation, bool transposed, IntArrayRef output_padding,
    int64_t groups, std::array<bool, 3> output_mask) {
  const Plan plan =
      make_plan(input, weight, stride, padding, dilation, transposed, output_padding, groups);
  check_operand("grad_output", grad_output, plan.output_sizes, input.scalar_type());
  const Tensor upstream = grad_output.contiguous(plan.format);

  Tensor grad_input, grad_weight, grad_bias;
  if (output_mask[0]) {
    grad_input = allocate(input.sizes(), input.scalar_type(), plan.format);
    const auto backward = transposed ? convolve : convolve_transposed;
    backward(plan, grad_input, upstream, weight, Tensor());
  }
  if (output_mask[1]) {
    const Tensor image = input.contiguous(plan.format);
    grad_weight = transposed ? weight_gradient(plan, weight, image, upstream)
                             : weight_gradient(plan, weight, upstream, image);
  }
  if (output_mask[2]) {
    constexpr int64_t kAllButChannels[] = {0, 2, 3, 4};
    grad_bias = upstream.sum(IntArrayRef(kAllButChannels, input.dim() - 1));
  }
  return {grad_input, grad_weight, grad_bias};
}

}  // namespace mapdev::ops
