// Depthwise convolution. Its matrix products would have a single row, so it runs on the stencil
// engine instead, with a register of weights for each tap.
#include "kernels/conv/depthwise.h"

#include "kernels/conv/filters.h"
#include "kernels/image/stencil.h"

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
struct PieceFilter {
  using V = Vec<T>;

  const Piece& piece;
  const Axes& axes;
  TapTable table;
  const T *weights, *source;
  Extent source_strides;
  T* target;
  Extent target_strides;

  // Neighbours in a row share their weights, except where a window reaches the padding.
  [[gnu::flatten]] void apply(const Slide& across) const {
    constexpr int kTogether = 4;
    const auto& [deep, down, columns] = piece.target;
    const auto is_whole = [&](int64_t x) { return axes[2].spans[x].count == across.taps; };
    for (int64_t z = deep.begin; z < deep.end; ++z) {
      for (int64_t y = down.begin; y < down.end; ++y) {
        for (int64_t x = columns.begin; x < columns.end;) {
          if (x + kTogether <= columns.end && is_whole(x) && is_whole(x + kTogether - 1)) {
            sum<kTogether, 2>({z, y, x}, 0, across.stride * source_strides[2]);
            x += kTogether;
          } else {
            sum<1, 4>({z, y, x++}, 0, 0);
          }
        }
      }
    }
  }

  // `Count` pixels, whose windows are `step` apart, for all channels from `channel` on.
  template <int Count, int Registers>
  void sum(const Extent& pixel, int64_t channel, int64_t step) const {
    const struct {
      Span d, h, w;
      int64_t channel = 0;
    } site{axes[0].spans[pixel[0]], axes[1].spans[pixel[1]], axes[2].spans[pixel[2]]};
    const T* corner = source;
    T* result = target;
    for (int axis = 0; axis < kAxes; ++axis) {
      const int64_t first = axes[axis].spans[pixel[axis]].first;
      corner += (first - piece.source[axis].begin) * source_strides[axis];
      result += (pixel[axis] - piece.target[axis].begin) * target_strides[axis];
    }
    const int64_t tap_step = axes[2].step * source_strides[2], pitch = table.pitch;

    for (; channel + Registers * V::kLanes <= piece.pitch; channel += Registers * V::kLanes) {
      V sums[Count * Registers];
      const auto for_each_sum = [&](auto body) {
#pragma GCC unroll 8
        for (int n = 0; n < Count * Registers; ++n) {
          body(sums[n], n / Registers, n % Registers * V::kLanes);
        }
      };
      const T* const bias = weights + table.size() + channel;
      for_each_sum([&](V& sum, int, int lane) { sum = V::load(bias + lane); });
      for (int64_t i = 0; i < site.d.count; ++i) {
        for (int64_t j = 0; j < site.h.count; ++j) {
          const T* x = corner + i * axes[0].step * source_strides[0] +
                       j * axes[1].step * source_strides[1] + channel;
          const T* weight = weights + table.offset(site, i, j, 0) + channel;
          for (int64_t k = 0; k < site.w.count; ++k, x += tap_step, weight += pitch) {
            for_each_sum([&](V& sum, int n, int lane) {
              sum = fma(V::load(x + n * step + lane), V::load(weight + lane), sum);
            });
          }
        }
      }
      const int64_t stride = target_strides[2];
      for_each_sum(
          [&](V sum, int n, int lane) { sum.store(result + n * stride + channel + lane); });
    }
    if constexpr (Registers > 1) {
      if (channel < piece.pitch) sum<Count, Registers / 2>(pixel, channel, step);
    }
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
    const Pixels<T> source = pixels_of<T>(input, piece, piece.source);
    const Pixels<T> target = pixels_of<T>(output, piece, piece.target);
    const PieceFilter<T> filter{piece,         axes,
                                table,         weights + piece.channels.begin,
                                source.load(), source.strides(),
                                target.data(), target.strides()};
    filter.apply(window[2]);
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
