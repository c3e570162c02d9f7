// Convolution as matrix products, one for each group and band of output pixels. The bands depend on
// the shapes alone, so the sums do too. Most windows of 3 x 3 go to winograd.h instead.
#include "kernels/conv/convolution.h"

#include "kernels/conv/bands.h"
#include "kernels/conv/depthwise.h"
#include "kernels/conv/direct.h"
#include "kernels/conv/filters.h"
#include "kernels/conv/patches.h"
#include "kernels/conv/winograd.h"
#include "kernels/engine/parallel.h"
#include "kernels/matmul/multiply.h"

namespace mapdev::kernels {
namespace {

// A band's patches should fit in the L2 cache, but a narrow band would spend its time on reading
// the filters again.
constexpr int64_t kBandElements = 48 * 1024, kNarrowestBand = 192, kWidestBand = 1024;
// The side of a block of patches in a filter gradient.
constexpr int64_t kGradientBlock = 256;

// Cuts each of `runs` consecutive runs into bands of about `target`, in whole microkernel panels.
class Stretches {
 public:
  Stretches(int64_t runs, int64_t run, int64_t target)
      : run_(run),
        length_(round_up(ceil_div(run, ceil_div(run, target)), 32)),
        per_run_(ceil_div(run, length_)),
        count_(runs * per_run_) {}

  // Bands of pixels. One that stays within an image's planes needs no copy to be a matrix, but
  // small planes would leave much of the last panel empty.
  static Stretches of_pixels(const Image& image, bool channels_last, int64_t target) {
    const int64_t plane = volume(image.size);
    return channels_last || plane < 128 ? Stretches(1, image.pixels(), target)
                                        : Stretches(image.batch, plane, target);
  }

  int64_t count() const { return count_; }
  int64_t length() const { return std::min(length_, run_); }
  Range operator[](int64_t index) const {
    const int64_t start = index / per_run_ * run_, offset = index % per_run_ * length_;
    return {start + offset, start + std::min(offset + length_, run_)};
  }

 private:
  int64_t run_, length_, per_run_, count_;
};

Image group_of(const Image& image, int64_t group, int64_t groups) {
  const int64_t channels = image.channels / groups;
  return image.select({group * channels, (group + 1) * channels});
}

// Whether Winograd's method suits, and `body(group, its output, its input)` succeeded for each.
template <class Body>
bool try_winograd(const Convolution& args, const Image& output, const Image& input, int64_t groups,
                  Body body) {
  if (!winograd::suits(args, group_of(output, 0, groups), group_of(input, 0, groups))) return false;
  for (int64_t group = 0; group < groups; ++group) {
    if (!body(group, group_of(output, group, groups), group_of(input, group, groups))) return false;
  }
  return true;
}

// The sum over the pixels is cut into shares, so that small filters give work to many threads too.
template <class T>
void sum_over_pixels(const Convolution& args, const Operand& gradient, const Image& output,
                     const Image& input) {
  constexpr int64_t kEnoughTasks = 64, kBandsInShare = 4;
  const int64_t groups = gradient.size(0), height = gradient.size(1), width = gradient.size(2);
  const Stretches bands = Stretches::of_pixels(output, args.channels_last, kGradientBlock);
  const Stretches strips(1, width, kGradientBlock);
  const int64_t blocks = groups * strips.count();
  const int64_t shares =
      std::clamp<int64_t>(bands.count() / kBandsInShare, 1, ceil_div(kEnoughTasks, blocks));

  const bool in_place = shares == 1 && gradient.dtype == kDType<T>;
  const Scratch<T> partials(in_place ? 0 : shares * gradient.numel());
  const int64_t work = output.pixels() / shares * height * strips.length();
  for_each_product(shares * blocks, work, [&](int64_t task) {
    const int64_t share = task / blocks, group = task % blocks / strips.count();
    const Range columns = strips[task % strips.count()];
    const Patches patches(group_of(input, group, groups), args, output.size);
    const Patches upstream(group_of(output, group, groups), args.channels_last);
    const Matrix all = in_place
                           ? filters_of(gradient, group)
                           : Matrix::row_major(partials + (share * groups + group) * height * width,
                                               height, width, width);
    const Matrix sums = all.block(0, columns.begin, height, columns.size());

    const int64_t first = share * bands.count() / shares;
    for (int64_t band = first; band < (share + 1) * bands.count() / shares; ++band) {
      const Patches::Block a(upstream, bands[band], {0, height}), b(patches, bands[band], columns);
      multiply({.a = a.gather().transposed(),
                .b = b.gather(),
                .c = sums,
                .addend = band == first ? Matrix() : sums});
    }
  });
  if (!in_place) add_shares(gradient, partials.data(), shares);
}

// A dense channels-last image, with a row for each pixel.
Matrix pixels_of(const Image& image) {
  return {
      image.bytes, image.dtype, image.item_size, image.pixels(), image.channels, image.channels, 1};
}

void convolve(const Convolution& args, Operands operands, const Epilogue* epilogue) {
  const Operand &filters = operands[2], &bias = operands[3];
  const int dims = operands[0].ndim - 2;
  const Image output(operands[0], dims), input(operands[1], dims);
  const int64_t groups = filters.size(0), height = filters.size(1), width = filters.size(2);
  const auto group_bias = [&](int64_t group, int64_t rows) {
    return bias_of(bias, {group * height, (group + 1) * height}, rows);
  };
  const auto by_tiles = [&](int64_t group, const Image& results, const Image& pixels) {
    return winograd::convolve(args, results, pixels, filters_of(filters, group),
                              group_bias(group, 1), epilogue);
  };
  if (try_winograd(args, output, input, groups, by_tiles)) return;
  if (direct::suits(args, group_of(output, 0, groups), group_of(input, 0, groups))) {
    return for_each_product(groups, output.pixels() * height * width, [&](int64_t group) {
      direct::convolve(args, group_of(output, group, groups), group_of(input, group, groups),
                       filters_of(filters, group), group_bias(group, 1), epilogue);
    });
  }

  // Pixels that are rows already, or few enough to copy at once, make one product.
  const bool is_pointwise = Patches(input, args, output.size).is_pointwise();
  const bool is_one_band = args.channels_last && groups == 1 &&
                           (is_pointwise || output.pixels() * width <= kMostFilterElements);
  const int64_t target = is_one_band ? output.pixels()
                         : is_pointwise
                             ? kWidestBand
                             : std::clamp(kBandElements / width, kNarrowestBand, kWidestBand);
  const bool by_pixels = args.channels_last || epilogue;
  const Stretches bands = Stretches::of_pixels(output, by_pixels, target);

  for_each_product(groups * bands.count(), bands.length() * height * width, [&](int64_t task) {
    const int64_t group = task % groups;
    const Range pixels = bands[task / groups];
    const Patches patches(group_of(input, group, groups), args, output.size);
    const Patches results(group_of(output, group, groups), by_pixels);
    const Patches::Block a(patches, pixels, {0, width}), c(results, pixels, {0, height});
    // With an epilogue, `c` is in place.
    multiply({.a = a.gather(),
              .b = filters_of(filters, group).transposed(),
              .c = c.matrix(),
              .addend = group_bias(group, pixels.size()),
              .epilogue = {epilogue, pixels.begin, group * height},
              .may_keep_b = is_one_band});
    c.scatter();
  });
}

}  // namespace

void run(const Convolution& args, Operands operands) { convolve(args, operands, nullptr); }

void run(const FusedConvolution& args, Operands operands) {
  const int dims = operands[0].ndim - 2;
  const auto row = [](const Operand& operand) { return operand ? Matrix::of(operand) : Matrix(); };
  const Matrix out = pixels_of(Image(operands[0], dims));
  const Epilogue epilogue{out, operands[6] ? pixels_of(Image(operands[6], dims)) : Matrix(),
                          row(operands[4]), row(operands[5]), args.activation};
  if (!args.is_depthwise) return convolve(args, operands, &epilogue);
  run(DepthwiseConvolution{{args.window, /*channels_last=*/true}}, operands);
  parallel_for(out.rows, grain_for(out.columns), [&](int64_t top, int64_t bottom) {
    epilogue.apply(top, 0, bottom - top, out.columns);
  });
}

void run(const FilterGradient& args, Operands operands) {
  const Operand& gradient = operands[0];
  const int dims = operands[1].ndim - 2;
  const Image output(operands[1], dims), input(operands[2], dims);
  const auto by_tiles = [&](int64_t group, const Image& upstream, const Image& pixels) {
    return winograd::differentiate_filters(args, filters_of(gradient, group), upstream, pixels);
  };
  if (try_winograd(args, output, input, gradient.size(0), by_tiles)) return;
  dispatch_floating(gradient.dtype,
                    [&]<class T> { sum_over_pixels<T>(args, gradient, output, input); });
}

}  // namespace mapdev::kernels
