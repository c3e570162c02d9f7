// The ops behind F.interpolate. Their meta functions have checked and allocated everything, so what
// is left is to work out each axis's scale exactly as the CPU does.
#include "kernels/image/interpolate.h"
#include "kernels/image/remap.h"
#include "ops/image/images.h"
#include "ops/support/wrapper.h"

namespace mapdev::ops {
namespace {

using kernels::Interpolate;
using kernels::kAxes;
using kernels::Remap;
using Factor = std::optional<double>;  // The caller's scale_factor.
using Sizes = IntArrayRef;             // Of tensors that are passed too, and so unused.

constexpr bool kBackward = true;

// One pass of a resizing op.
struct Resize {
  const Tensor &input, &output;
  std::initializer_list<Factor> factors;
  bool backward = false;

  int dims() const { return factors.size(); }
  int64_t from(int axis) const { return input.size(axis - kAxes); }
  int64_t to(int axis) const { return output.size(axis - kAxes); }

  // Input pixels per output pixel.
  double scale(int axis) const {
    const double factor = factors.end()[axis - kAxes].value_or(0);
    return factor > 0 ? std::min(1 / factor, 0x1p62) : static_cast<double>(from(axis)) / to(axis);
  }

  template <class Args>
  void run(const Args& args) const {
    backward ? map_image(args, input, output) : map_image(args, output, input);
  }
};

void nearest(Remap::Rule rule, const Resize& resize) {
  // Of the integers, the CPU and CUDA take only the bytes of an image.
  check_dtype("upsample_nearest", resize.input.scalar_type(), kFloating | dtype_set(at::kByte));
  Remap args{rule, resize.dims(), resize.backward};
  const bool is_2d = args.dims == 2;
  for (int axis = kAxes - args.dims; axis < kAxes; ++axis) {
    const int64_t from = resize.from(axis), to = resize.to(axis);
    // In two dimensions the CPU ignores the factor for these sizes, and never computes in double.
    const bool is_plain = is_2d && rule == Remap::Nearest && (to == from || to == 2 * from);
    const double scale = is_plain ? static_cast<double>(from) / to : resize.scale(axis);
    const bool is_wide = !is_2d && resize.input.scalar_type() == at::kDouble;
    args.scale[axis] = is_wide ? scale : static_cast<float>(scale);
  }
  resize.run(args);
}

// Resizes the width and then the height, which costs the sum of a filter's two lengths for each
// pixel, and not their product. Bytes are rounded in between, as they are by the CPU and Pillow.
void interpolate_by_axis(const Interpolate& args, const Resize& resize) {
  const Tensor &input = resize.input, &output = resize.output;
  // The kernel fills its registers with channels. Unless many lie side by side, the axis that does
  // not change serves better.
  const bool keeps_channels = input.stride(1) == 1 && input.size(1) >= 8;
  const auto resize_along = [&](int axis, const Tensor& from, const Tensor& to) {
    const auto view = [&](const Tensor& image) {
      const Tensor rows = axis == 1 ? image.mT() : image;
      return keeps_channels ? rows : rows.transpose(1, 2);
    };
    Interpolate pass{args.filter, args.dims, args.align_corners, args.backward};
    if (from.sizes() != to.sizes()) pass.scale[2] = args.scale[axis];
    Resize{view(from), view(to), {}, args.backward}.run(pass);
  };
  const Tensor halfway =
      allocate(with_extent(input, {input.size(2), output.size(3)}), input.scalar_type(),
               keeps_channels ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous);
  if (!args.backward) resize_along(2, input, halfway);
  resize_along(1, halfway, output);
  if (args.backward) resize_along(2, input, halfway);
}

void interpolate(Interpolate::Filter filter, bool align_corners, const Resize& resize) {
  Interpolate args{filter, resize.dims(), align_corners, resize.backward};
  for (int axis = kAxes - args.dims; axis < kAxes; ++axis) {
    const double from = resize.from(axis), to = resize.to(axis);
    args.scale[axis] = !align_corners ? resize.scale(axis) : to > 1 ? (from - 1) / (to - 1) : 0;
  }
  const ScalarType dtype = resize.input.scalar_type();
  TORCH_CHECK_NOT_IMPLEMENTED(c10::isFloatingType(dtype) || dtype == at::kByte,
                              "\"interpolate\" not implemented for '", dtype, "'");
  // Half types take one pass, so that they are rounded once.
  const bool is_long = filter != Interpolate::Linear && filter != Interpolate::Cubic;
  const bool by_axis = dtype == at::kByte || (is_long && !c10::isReducedFloatingType(dtype));
  by_axis ? interpolate_by_axis(args, resize) : resize.run(args);
}

}  // namespace

void upsample_nearest1d(const Tensor& self, Sizes, Factor w, const Tensor& out) {
  nearest(Remap::Nearest, {self, out, {w}});
}

void upsample_nearest1d_backward(const Tensor& grad_output, Sizes, Sizes, Factor w,
                                 const Tensor& grad_input) {
  nearest(Remap::Nearest, {grad_input, grad_output, {w}, kBackward});
}

void upsample_nearest2d(const Tensor& self, Sizes, Factor h, Factor w, const Tensor& out) {
  nearest(Remap::Nearest, {self, out, {h, w}});
}

void upsample_nearest2d_backward(const Tensor& grad_output, Sizes, Sizes, Factor h, Factor w,
                                 const Tensor& grad_input) {
  nearest(Remap::Nearest, {grad_input, grad_output, {h, w}, kBackward});
}

void upsample_nearest3d(const Tensor& self, Sizes, Factor d, Factor h, Factor w,
                        const Tensor& out) {
  nearest(Remap::Nearest, {self, out, {d, h, w}});
}

void upsample_nearest3d_backward(const Tensor& grad_output, Sizes, Sizes, Factor d, Factor h,
                                 Factor w, const Tensor& grad_input) {
  nearest(Remap::Nearest, {grad_input, grad_output, {d, h, w}, kBackward});
}

void _upsample_nearest_exact1d(const Tensor& self, Sizes, Factor w, const Tensor& out) {
  nearest(Remap::NearestExact, {self, out, {w}});
}

void _upsample_nearest_exact1d_backward(const Tensor& grad_output, Sizes, Sizes, Factor w,
                                        const Tensor& grad_input) {
  nearest(Remap::NearestExact, {grad_input, grad_output, {w}, kBackward});
}

void _upsample_nearest_exact2d(const Tensor& self, Sizes, Factor h, Factor w, const Tensor& out) {
  nearest(Remap::NearestExact, {self, out, {h, w}});
}

void _upsample_nearest_exact2d_backward(const Tensor& grad_output, Sizes, Sizes, Factor h, Factor w,
                                        const Tensor& grad_input) {
  nearest(Remap::NearestExact, {grad_input, grad_output, {h, w}, kBackward});
}

void _upsample_nearest_exact3d(const Tensor& self, Sizes, Factor d, Factor h, Factor w,
                               const Tensor& out) {
  nearest(Remap::NearestExact, {self, out, {d, h, w}});
}

void _upsample_nearest_exact3d_backward(const Tensor& grad_output, Sizes, Sizes, Factor d, Factor h,
                                        Factor w, const Tensor& grad_input) {
  nearest(Remap::NearestExact, {grad_input, grad_output, {d, h, w}, kBackward});
}

void upsample_linear1d(const Tensor& self, Sizes, bool align_corners, Factor w, const Tensor& out) {
  interpolate(Interpolate::Linear, align_corners, {self, out, {w}});
}

void upsample_linear1d_backward(const Tensor& grad_output, Sizes, Sizes, bool align_corners,
                                Factor w, const Tensor& grad_input) {
  interpolate(Interpolate::Linear, align_corners, {grad_input, grad_output, {w}, kBackward});
}

void upsample_bilinear2d(const Tensor& self, Sizes, bool align_corners, Factor h, Factor w,
                         const Tensor& out) {
  interpolate(Interpolate::Linear, align_corners, {self, out, {h, w}});
}

void upsample_bilinear2d_backward(const Tensor& grad_output, Sizes, Sizes, bool align_corners,
                                  Factor h, Factor w, const Tensor& grad_input) {
  interpolate(Interpolate::Linear, align_corners, {grad_input, grad_output, {h, w}, kBackward});
}

void upsample_trilinear3d(const Tensor& self, Sizes, bool align_corners, Factor d, Factor h,
                          Factor w, const Tensor& out) {
  interpolate(Interpolate::Linear, align_corners, {self, out, {d, h, w}});
}

void upsample_trilinear3d_backward(const Tensor& grad_output, Sizes, Sizes, bool align_corners,
                                   Factor d, Factor h, Factor w, const Tensor& grad_input) {
  interpolate(Interpolate::Linear, align_corners, {grad_input, grad_output, {d, h, w}, kBackward});
}

void upsample_bicubic2d(const Tensor& self, Sizes, bool align_corners, Factor h, Factor w,
                        const Tensor& out) {
  interpolate(Interpolate::Cubic, align_corners, {self, out, {h, w}});
}

void upsample_bicubic2d_backward(const Tensor& grad_output, Sizes, Sizes, bool align_corners,
                                 Factor h, Factor w, const Tensor& grad_input) {
  interpolate(Interpolate::Cubic, align_corners, {grad_input, grad_output, {h, w}, kBackward});
}

void _upsample_bilinear2d_aa(const Tensor& self, Sizes, bool align_corners, Factor h, Factor w,
                             const Tensor& out) {
  interpolate(Interpolate::AntialiasedLinear, align_corners, {self, out, {h, w}});
}

void _upsample_bilinear2d_aa_backward(const Tensor& grad_output, Sizes, Sizes, bool align_corners,
                                      Factor h, Factor w, const Tensor& grad_input) {
  interpolate(Interpolate::AntialiasedLinear, align_corners,
              {grad_input, grad_output, {h, w}, kBackward});
}

void _upsample_bicubic2d_aa(const Tensor& self, Sizes, bool align_corners, Factor h, Factor w,
                            const Tensor& out) {
  interpolate(Interpolate::AntialiasedCubic, align_corners, {self, out, {h, w}});
}

void _upsample_bicubic2d_aa_backward(const Tensor& grad_output, Sizes, Sizes, bool align_corners,
                                     Factor h, Factor w, const Tensor& grad_input) {
  interpolate(Interpolate::AntialiasedCubic, align_corners,
              {grad_input, grad_output, {h, w}, kBackward});
}

void _upsample_lanczos2d_aa(const Tensor& self, Sizes, bool align_corners, Factor h, Factor w,
                            const Tensor& out) {
  interpolate(Interpolate::AntialiasedLanczos, align_corners, {self, out, {h, w}});
}

void _upsample_lanczos2d_aa_backward(const Tensor& grad_output, Sizes, Sizes, bool align_corners,
                                     Factor h, Factor w, const Tensor& grad_input) {
  interpolate(Interpolate::AntialiasedLanczos, align_corners,
              {grad_input, grad_output, {h, w}, kBackward});
}

}  // namespace mapdev::ops
