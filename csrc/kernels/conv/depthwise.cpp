// Depthwise convolution. Its matrix products would have a single row, so it runs on the stencil
// engine instead, with a register of weights for each tap.
#include "kernels/conv/convolution.h"
#include "kernels/conv/filters.h"
#include "kernels/spatial/stencil.h"

namespace mapdev::kernels {
namespace {

// Where the weights of a tap lie in a table with a row of `pitch` channels for each tap.
struct TapTable {
  Extent taps;
  int64_t pitch;

  int64_t size() const { return volume(taps) * pitch; }
  int64_t offset(const auto& site, int64_t i, int64_t j, int64_t k) const {
    const int64_t line = (site.d.slot + i) * taps[1] + site.h.slot + j;
    return (line * taps[2] + site.w.slot + k) * pitch + site.channel;
  }
};

template <class T>
void convolve_depthwise(const Window& window, const Image& output, const Image& input,
                        const Operand& filters, const Operand& bias) {
  using V = Vec<T>;
  // The bias is one more row of the table.
  const TapTable table{taps_of(window), round_up(output.channels, V::kLanes)};
  const Scratch<T> weights(table.size() + table.pitch);
  std::fill_n(weights.data(), table.size() + table.pitch, T(0));
  Matrix by_tap = filters_of(filters, 0).transposed();
  by_tap.columns = output.channels;
  by_tap.column_stride = filters.stride(0);
  by_tap.load(weights.data(), table.pitch);
  if (bias) bias_of(bias, {0, output.channels}, 1).load(weights + table.size(), table.pitch);

  const Axes axes = sliding_axes(window, input, output);
  for_each_piece<T>(input, output, axes, [&](const Piece& piece) {
    const Pixels<T> target = pixels_of<T>(output, piece, piece.target);
    T* const results = target.data();
    const Extent strides = target.strides();
    const T *const own = weights + piece.channels.begin, *const initial = own + table.size();
    for_each_site<T>(piece, axes, input, [=]<class Site>(const Site& site) {
      V sums[Site::kRegisters];
      site.for_each_register(
          [&](int r, int lane) { sums[r] = V::load(initial + site.channel + lane); });
      site.for_each_tap([&](const T* x, int64_t i, int64_t j, int64_t k) {
        const T* weight = own + table.offset(site, i, j, k);
        site.for_each_register([&](int r, int lane) {
          sums[r] = fma(V::load(x + lane), V::load(weight + lane), sums[r]);
        });
      });
      site.store(sums, results, strides);
    });
    target.store();
  });
}

// Adds one piece's part of the gradient to `totals`, which has a row of taps for each channel.
template <class T>
void add_piece(const Piece& piece, const Axes& axes, const Extent& taps, const Image& output,
               const Image& input, T* totals) {
  using V = Vec<T>;
  const TapTable table{taps, piece.pitch};
  const Scratch<T> buffer(table.size());
  const Pixels<T> upstream = pixels_of<T>(output, piece, piece.target);
  T* const sums = buffer;
  const T* const gradients = upstream.load();
  const Extent strides = upstream.strides();
  std::fill_n(sums, table.size(), T(0));

  for_each_site<T>(piece, axes, input, [=]<class Site>(const Site& site) {
    V gradient[Site::kRegisters];
    site.load(gradient, gradients, strides);
    site.for_each_tap([&](const T* x, int64_t i, int64_t j, int64_t k) {
      T* sum = sums + table.offset(site, i, j, k);
      site.for_each_register([&](int r, int lane) {
        fma(V::load(x + lane), gradient[r], V::load(sum + lane)).store(sum + lane);
      });
    });
  });

  T* total = totals + piece.channels.begin * volume(taps);
  for (int64_t channel = 0; channel < piece.channels.size(); ++channel) {
    for (int64_t tap = 0; tap < volume(taps); ++tap) *total++ += sums[tap * table.pitch + channel];
  }
}

// The pieces of the same channels are dealt into shares, each with a partial gradient of its own.
template <class T>
void sum_over_pieces(const Window& window, const Operand& gradient, const Image& output,
                     const Image& input) {
  constexpr int64_t kMostShares = 64;
  const Axes axes = sliding_axes(window, input, output);
  const Pieces pieces(input, output, axes, Vec<T>::kLanes);
  const int64_t each = pieces.per_channel();
  const int64_t shares = std::min(ceil_div(each, pieces.grain()), kMostShares);
  const Scratch<T> partials(shares * gradient.numel());
  std::fill_n(partials.data(), shares * gradient.numel(), T(0));
  parallel_for_each(pieces.count() / each * shares, [&](int64_t task) {
    const int64_t share = task % shares;
    for (int64_t index = task * each / shares; index < (task + 1) * each / shares; ++index) {
      add_piece(pieces[index], axes, taps_of(window), output, input,
                partials + share * gradient.numel());
    }
  });
  add_shares(gradient, partials.data(), shares);
}

}  // namespace

void run(const DepthwiseConvolution& args, Operands operands) {
  const int dims = operands[0].ndim - 2;
  const Image output(operands[0], dims), input(operands[1], dims);
  dispatch_floating(output.dtype, [&]<class T> {
    convolve_depthwise<T>(args.window, output, input, operands[2], operands[3]);
  });
}

void run(const DepthwiseFilterGradient& args, Operands operands) {
  const int dims = operands[1].ndim - 2;
  const Image output(operands[1], dims), input(operands[2], dims);
  dispatch_floating(output.dtype,
                    [&]<class T> { sum_over_pieces<T>(args.window, operands[0], output, input); });
}

}  // namespace mapdev::kernels
