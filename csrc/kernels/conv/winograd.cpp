#include "kernels/conv/winograd.h"

#include <atomic>

#include "kernels/conv/filters.h"
#include "kernels/conv/single_values.h"
#include "kernels/conv/winograd_tiles.h"
#include "kernels/engine/math.h"
#include "kernels/matmul/multiply.h"

namespace mapdev::kernels::winograd {
namespace {

// Enough tiles to pay for reading the mixed filters, and few enough to stay in the cache.
constexpr int64_t kBandTiles = 36, kLongBandTiles = 128;

// Mixes planes back into results, and judges those.
//
// The mixes multiply pixels with taps that never meet them, and those products cancel only within
// rounding. So an outlier would leak into results that do not depend on it. A result that is far
// smaller than its terms is therefore computed again. By chance, about one in a thousand is.
template <class T>
class Unmixer {
 public:
  using V = Vec<T>;

  // Beyond a small share of the `results`, it is quicker to compute all of them in another way.
  explicit Unmixer(int64_t results) : repairs_left_(16 + results / 32) {}

  // Like mix_square. `exact(index, lane)` gives a single result. `hidden` is the size of terms that
  // may have cancelled within the planes.
  template <class Mix, class MixSizes, class Get, class Exact, class Put>
  [[gnu::always_inline]] void operator()(Mix mix, MixSizes mix_sizes, V hidden, Get get,
                                         Exact exact, Put put) {
    V sizes[9];
    mix_square<4>(
        mix_sizes, [&](int plane) { return abs(get(plane)); },
        [&](int n, V size) { sizes[n] = (size + hidden) * T(kLeastShare); });
    mix_square<4>(mix, get, [&](int n, V value) {
      zero_or_nan_ += value - value;
      if (any(abs(value) < sizes[n])) [[unlikely]] {
        value = repaired(value, sizes[n], n, exact);
      }
      put(n, value);
    });
  }

  bool has_succeeded() const { return sum_lanes(zero_or_nan_) == 0 && repairs_left_ >= 0; }

 private:
  static constexpr double kLeastShare = 0x1p-12;

  template <class Exact>
  [[gnu::noinline]] V repaired(V value, V least, int n, Exact exact) {
    T lanes[V::kLanes];
    value.store(lanes);
    for (int lane = 0; lane < V::kLanes; ++lane) {
      if (std::abs(lanes[lane]) < least[lane] && --repairs_left_ >= 0) lanes[lane] = exact(n, lane);
    }
    return V::load(lanes);
  }

  V zero_or_nan_ = 0;
  int64_t repairs_left_;
};

// Gives the planes a row for each input channel and a column for each filter. Returns how many of
// the weights are zero.
template <class T>
[[gnu::flatten]] int64_t mix_filter_panel(const Convolution& args, const Matrix& filters,
                                          int64_t first, const PlaneLayout<T>& planes, T* mixed) {
  using V = Vec<T>;
  constexpr int64_t kPanel = Planes<T>::kPanel;
  const int64_t inputs = filters.columns / 9, count = std::min(kPanel, filters.rows - first);
  const Scratch<T> buffer(filters.columns * kPanel);
  if (count < kPanel) std::fill_n(buffer.data(), filters.columns * kPanel, T(0));
  filters.block(first, 0, count, filters.columns).transposed().load(buffer.data(), kPanel);

  // A transposed convolution runs through its taps backwards.
  const bool is_flipped = args.window[2].dilation < 0;
  const int64_t tap_size = (args.channels_last ? inputs : 1) * kPanel;
  const int64_t tap_step = is_flipped ? -tap_size : tap_size, plane_stride = planes.plane_stride;
  const T* source = buffer + (is_flipped ? 8 * tap_size : 0);
  for (int64_t input = 0; input < inputs; ++input) {
    for (int64_t lane = 0; lane < kPanel; lane += V::kLanes) {
      T* const target = mixed + planes.offset(0, input, first) + lane;
      mix_square<3>(
          mix_taps, [&](int tap) { return V::load(source + tap * tap_step + lane); },
          [&](int plane, V value) { value.store(target + plane * plane_stride); });
    }
    source += (args.channels_last ? 1 : 9) * kPanel;
  }
  int32_t nonzero = 0;
  for (int64_t i = 0; i < filters.columns * kPanel; ++i) nonzero += buffer[i] != 0;
  return filters.columns * count - nonzero;
}

// Writes a region of the output, which has as many channels as the planes have columns.
template <class T>
[[gnu::flatten]] bool mix_result_region(const Convolution& args, const Planes<T>& planes,
                                        const T* bias, const Region& region, const Image& output,
                                        const Image& input, const Matrix& filters,
                                        const Epilogue* epilogue) {
  using V = Vec<T>;
  const Range down{2 * region.rows.begin, std::min(2 * region.rows.end, output.size[1])};
  const Range across{2 * region.columns.begin, std::min(2 * region.columns.end, output.size[2])};
  const int64_t width = round_up(output.channels, V::kLanes), plane_stride = planes.plane_stride;
  const Image part = output.crop(region.image, {0, output.channels}, {{{0, 1}, down, across}});
  const Pixels<T> pixels(part, width, /*any_strides=*/true);
  const Extent strides = pixels.strides();
  T outside[kChannelGroup];
  Unmixer<T> unmix(down.size() * across.size() * output.channels);

  int64_t tile = region.first;
  for (int64_t row = 0; row < down.size(); row += 2) {
    for (int64_t column = 0; column < across.size(); column += 2, ++tile) {
      T* square[4];
      for (int n = 0; n < 4; ++n) {
        const int64_t i = row + n / 2, j = column + n % 2;
        const bool is_inside = i < down.size() && j < across.size();
        square[n] = is_inside ? pixels.data() + i * strides[1] + j * strides[2] : outside;
      }
      const T* const source = planes.at(0, tile, 0);
      for (int64_t lane = 0; lane < width; lane += V::kLanes) {
        unmix(
            mix_results, mix_result_sizes, V(0),
            [&](int plane) { return V::load(source + plane * plane_stride + lane); },
            [&, lane, row, column](int n, int i) {
              if (lane + i >= output.channels) return 0.0;
              return single_output(args, input, filters, lane + i, region.image,
                                   down.begin + row + n / 2, across.begin + column + n % 2);
            },
            [&](int n, V value) { (value + V::load(bias + lane)).store(square[n] + lane); });
      }
    }
  }
  pixels.store();
  finish_pixels(epilogue, part);
  return unmix.has_succeeded();
}

template <class T>
bool convolve_slice(const Convolution& args, const Image& output, const Image& input,
                    const Matrix& filters, const Matrix& bias, const Epilogue* epilogue) {
  const int64_t inputs = input.channels, outputs = output.channels;
  // The element after the planes says whether the filters have too many zeros.
  const PlaneLayout<T> planes(inputs, outputs, /*packed=*/true);
  const auto mix = [&](T* mixed) {
    std::atomic<int64_t> zeros = 0;
    parallel_for_each(ceil_div(outputs, planes.kPanel), [&](int64_t panel) {
      zeros += mix_filter_panel(args, filters, panel * planes.kPanel, planes, mixed);
    });
    mixed[planes.size()] = 16 * zeros > outputs * filters.columns;
  };
  const Packed<T> mixed_filters(
      packing_of(args, filters, kMixedFilters, (planes.size() + 1) * sizeof(T)), mix);
  if (mixed_filters.data()[planes.size()]) return false;

  const int64_t groups = ceil_div(outputs, kChannelGroup);
  const Scratch<T> offsets(groups * kChannelGroup);
  std::fill_n(offsets.data(), groups * kChannelGroup, T(0));
  if (bias.bytes) bias.load(offsets.data(), outputs);

  const Bands bands = bands_of_tiles(output, kBandTiles);
  std::atomic<bool> is_sound = true;
  const int64_t work = kPlanes * bands.most_cells() * inputs * outputs;
  for_each_product(bands.count(), work, [&](int64_t band) {
    const int64_t tiles = bands.cells_in(band);
    const Planes<T> mixed_inputs(tiles, inputs, /*packed=*/false);
    mix_input_band(input, args.window, bands, band, mixed_inputs);

    parallel_for_each(groups, [&](int64_t group) {
      const int64_t first = group * kChannelGroup;
      const Image part = output.select({first, std::min(first + kChannelGroup, outputs)});
      const Planes<T> results(tiles, part.channels, /*packed=*/false);
      for (int plane = 0; plane < kPlanes; ++plane) {
        multiply_direct<T>({.rows = tiles,
                            .columns = round_up(part.channels, Vec<T>::kLanes),
                            .depth = inputs,
                            .a = mixed_inputs.at(plane, 0, 0),
                            .a_stride = mixed_inputs.row_stride,
                            .b = mixed_filters.data() + planes.offset(plane, 0, first),
                            .c = results.at(plane, 0, 0),
                            .c_stride = results.row_stride});
      }
      for (int64_t index = 0; index < bands.regions_in(band); ++index) {
        if (!mix_result_region(args, results, offsets + first, bands.region(band, index), part,
                               input, filters.block(first, 0, part.channels, filters.columns),
                               epilogue)) {
          is_sound = false;
        }
      }
    });
  });
  return is_sound;
}

// Raises each channel's peak to its largest magnitude in the planes.
template <class T>
void note_peaks(const Planes<T>& planes, int64_t tiles, int64_t channels, T* peaks) {
  using V = Vec<T>;
  for (int64_t lane = 0; lane < channels; lane += V::kLanes) {
    V peak[4] = {V::load(peaks + lane), 0, 0, 0};
    for (int plane = 0; plane < kPlanes; plane += 4) {
      const T* row = planes.at(plane, 0, lane);
      for (int64_t tile = 0; tile < tiles; ++tile, row += planes.row_stride) {
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i) {
          const V size = abs(V::load(row + i * planes.plane_stride));
          peak[i] = where(size > peak[i], size, peak[i]);
        }
      }
    }
    maximum(maximum(peak[0], peak[1]), maximum(peak[2], peak[3])).store(peaks + lane);
  }
}

// Writes one filter's gradient. `sums` has the rows of all filters for each share in turn.
template <class T>
[[gnu::flatten]] bool unmix_filter(const Convolution& args, const Planes<T>& sums, int64_t shares,
                                   const Matrix& gradient, int64_t filter, const Image& output,
                                   const Image& input, const T* input_peaks, T upstream_peak) {
  using V = Vec<T>;
  const int64_t inputs = gradient.columns / 9, width = round_up(inputs, V::kLanes);
  for (int plane = 0; plane < kPlanes; ++plane) {
    T* const total = sums.at(plane, filter, 0);
    for (int64_t share = 1; share < shares; ++share) {
      const T* const part = sums.at(plane, share * gradient.rows + filter, 0);
      for (int64_t i = 0; i < width; ++i) total[i] += part[i];
    }
  }

  const Scratch<T> taps(9 * width);
  const T* const source = sums.at(0, filter, 0);
  const int64_t plane_stride = sums.plane_stride;
  Unmixer<T> unmix(gradient.columns);
  for (int64_t lane = 0; lane < width; lane += V::kLanes) {
    unmix(
        mix_taps_adjoint, mix_tap_sizes, V::load(input_peaks + lane) * upstream_peak,
        [&](int plane) { return V::load(source + plane * plane_stride + lane); },
        [&, lane](int tap, int i) {
          return lane + i < inputs ? single_gradient(args, output, input, filter, lane + i, tap)
                                   : 0;
        },
        [&](int tap, V value) { value.store(taps + tap * width + lane); });
  }
  Matrix by_tap = gradient.block(filter, 0, 9, inputs);
  by_tap.row_stride = args.channels_last ? inputs : 1;
  by_tap.column_stride = args.channels_last ? 1 : 9;
  by_tap.store(taps.data(), width);
  return unmix.has_succeeded();
}

// The sum over the bands is cut into shares, so that small filters give work to many threads too.
// Large filters get long bands, since each band reads and writes all of their sums.
template <class T>
bool differentiate_slice(const Convolution& args, const Matrix& gradient, const Image& output,
                         const Image& input) {
  const int64_t inputs = input.channels, outputs = output.channels;
  const int64_t size = kPlanes * inputs * outputs;
  const Bands bands =
      bands_of_tiles(output, std::clamp(std::min(inputs, outputs), kBandTiles, kLongBandTiles));
  const int64_t shares = std::bit_floor<uint64_t>(
      std::clamp<int64_t>(std::min(bands.count() / 2, kMostFilterElements / size), 1, 16));
  const Planes<T> sums(shares * outputs, inputs, /*packed=*/false);
  // For each share, those of the input's channels and then those of the gradient's.
  const int64_t width = round_up(inputs, Vec<T>::kLanes);
  const int64_t peak_count = width + round_up(outputs, Vec<T>::kLanes);
  const Scratch<T> peaks(shares * peak_count);
  std::fill_n(peaks.data(), shares * peak_count, T(0));

  for_each_product(shares, bands.count() / shares * bands.most_cells() * size, [&](int64_t share) {
    const int64_t first = share * bands.count() / shares;
    for (int64_t band = first; band < (share + 1) * bands.count() / shares; ++band) {
      const int64_t tiles = bands.cells_in(band);
      const Planes<T> mixed_inputs(tiles, inputs, /*packed=*/true);
      const Planes<T> upstream(tiles, outputs, /*packed=*/false);
      mix_input_band(input, args.window, bands, band, mixed_inputs);
      mix_gradient_band(output, bands, band, upstream);
      note_peaks(mixed_inputs, tiles, inputs, peaks + share * peak_count);
      note_peaks(upstream, tiles, outputs, peaks + share * peak_count + width);
      parallel_for_each(kPlanes, [&](int64_t plane) {
        T* const total = sums.at(plane, share * outputs, 0);
        multiply_direct<T>({.rows = outputs,
                            .columns = width,
                            .depth = tiles,
                            .a = upstream.at(plane, 0, 0),
                            .a_stride = 1,
                            .a_step = upstream.row_stride,
                            .b = mixed_inputs.at(plane, 0, 0),
                            .c = total,
                            .c_stride = sums.row_stride,
                            .addend = band == first ? nullptr : total,
                            .addend_stride = sums.row_stride});
      });
    }
  });

  for (int64_t i = peak_count; i < shares * peak_count; ++i) {
    peaks[i % peak_count] = std::max(peaks[i % peak_count], peaks[i]);
  }
  std::atomic<bool> is_sound = true;
  parallel_for(outputs, grain_for(kPlanes * inputs * shares), [&](int64_t begin, int64_t end) {
    for (int64_t filter = begin; filter < end; ++filter) {
      if (!unmix_filter(args, sums, shares, gradient, filter, output, input, peaks.data(),
                        peaks[width + filter])) {
        is_sound = false;
      }
    }
  });
  return is_sound;
}

}  // namespace

bool suits(const Convolution& args, const Image& output, const Image& input) {
  const auto& [deep, down, across] = args.window;
  const auto is_plain = [&](const Slide& slide) {
    return slide.taps == 3 && slide.stride == 1 && std::abs(slide.dilation) == 1;
  };
  const DType type = compute_type(output.dtype);
  if (deep != Slide() || input.size[0] != 1 || output.size[0] != 1 || !is_plain(down) ||
      !is_plain(across) || (type != DType::Float && type != DType::Double)) {
    return false;
  }
  // Mixing a tile of one channel, or one pair's filter, costs about this many multiply-adds.
  constexpr double kMixing = 150;
  const double pairs = input.channels * output.channels;
  const double tiles = output.batch * ceil_div(output.size[1], 2) * ceil_div(output.size[2], 2);
  return tiles * (kPlanes * pairs + kMixing * (input.channels + output.channels)) +
             kMixing * pairs <
         10 * pairs * output.pixels();
}

bool convolve(const Convolution& args, const Image& output, const Image& input,
              const Matrix& filters, const Matrix& bias, const Epilogue* epilogue) {
  const auto slice =
      compute_type(output.dtype) == DType::Float ? convolve_slice<float> : convolve_slice<double>;
  return all_slices(output.channels, kPlanes * input.channels, [&](Range some) {
    return slice(args, output.select(some), input,
                 filters.block(some.begin, 0, some.size(), filters.columns),
                 bias.bytes ? bias.block(0, some.begin, 1, some.size()) : bias, epilogue);
  });
}

bool differentiate_filters(const Convolution& args, const Matrix& gradient, const Image& output,
                           const Image& input) {
  const auto slice = compute_type(output.dtype) == DType::Float ? differentiate_slice<float>
                                                                : differentiate_slice<double>;
  return all_slices(output.channels, kPlanes * input.channels, [&](Range some) {
    return slice(args, gradient.block(some.begin, 0, some.size(), gradient.columns),
                 output.select(some), input);
  });
}

}  // namespace mapdev::kernels::winograd
