#include "kernels/conv/winograd_tiles.h"

#include "kernels/engine/parallel.h"

namespace mapdev::kernels::winograd {
namespace {

// Tile (i, j) sees the square of `Side` pixels that starts at (2 i + top, 2 j + left).
template <int Side, class T, class Mix>
[[gnu::flatten]] void mix_region(const Image& image, int64_t top, int64_t left, Mix mix,
                                 const Region& region, Range channels, const Planes<T>& planes) {
  using V = Vec<T>;
  const auto seen = [](Range tiles, int64_t start, int64_t size) {
    const int64_t begin = std::clamp<int64_t>(2 * tiles.begin + start, 0, size);
    return Range{begin, std::clamp(2 * (tiles.end - 1) + start + Side, begin, size)};
  };
  const Range down = seen(region.rows, top, image.size[1]);
  const Range across = seen(region.columns, left, image.size[2]);
  const int64_t width = round_up(channels.size(), V::kLanes), plane_stride = planes.plane_stride;
  const Pixels<T> pixels(image.crop(region.image, channels, {{{0, 1}, down, across}}), width,
                         /*any_strides=*/true);
  const T* const values = pixels.load();
  const Extent strides = pixels.strides();
  static constexpr T kZeros[kChannelGroup] = {};

  int64_t tile = region.first;
  for (int64_t row = region.rows.begin; row < region.rows.end; ++row) {
    for (int64_t column = region.columns.begin; column < region.columns.end; ++column, ++tile) {
      const T* square[Side * Side];
#pragma GCC unroll 16
      for (int n = 0; n < Side * Side; ++n) {
        const uint64_t i = 2 * row + top + n / Side - down.begin;
        const uint64_t j = 2 * column + left + n % Side - across.begin;
        const bool is_inside = i < uint64_t(down.size()) && j < uint64_t(across.size());
        square[n] = is_inside ? values + i * strides[1] + j * strides[2] : kZeros;
      }
      for (int64_t lane = 0; lane < width; lane += V::kLanes) {
        T* const target = planes.at(0, tile, channels.begin + lane);
        mix_square<Side>(
            mix, [&](int n) { return V::load(square[n] + lane); },
            [&](int plane, V value) { value.store(target + plane * plane_stride); });
      }
    }
  }
}

template <int Side, class T, class Mix>
void mix_band(const Image& image, int64_t top, int64_t left, Mix mix, const Bands& bands,
              int64_t band, const Planes<T>& planes) {
  const int64_t groups = ceil_div(image.channels, kChannelGroup);
  parallel_for_each(bands.regions_in(band) * groups, [&](int64_t task) {
    const int64_t first = task % groups * kChannelGroup;
    mix_region<Side>(image, top, left, mix, bands.region(band, task / groups),
                     {first, std::min(first + kChannelGroup, image.channels)}, planes);
  });
}

}  // namespace

template <class T>
void mix_input_band(const Image& input, const Window& window, const Bands& bands, int64_t band,
                    const Planes<T>& planes) {
  const auto start = [](const Slide& slide) {
    return std::min(slide.source(0, 0), slide.source(0, 2));
  };
  mix_band<4>(input, start(window[1]), start(window[2]), mix_inputs, bands, band, planes);
}

template <class T>
void mix_gradient_band(const Image& gradient, const Bands& bands, int64_t band,
                       const Planes<T>& planes) {
  mix_band<2>(gradient, 0, 0, mix_results_adjoint, bands, band, planes);
}

#define INSTANTIATE(T)                                                             \
  template void mix_input_band(const Image&, const Window&, const Bands&, int64_t, \
                               const Planes<T>&);                                  \
  template void mix_gradient_band(const Image&, const Bands&, int64_t, const Planes<T>&);
INSTANTIATE(float)
INSTANTIATE(double)

}  // namespace mapdev::kernels::winograd
