// An implicit matrix product. The pixels under a band of output are copied once, with their padding
// and with each one's channels side by side. A patch is then a few runs of that copy, at the same
// offsets from every patch's corner, and the microkernel reads them where they lie.
#include "kernels/conv/direct.h"

#include <vector>

#include "kernels/conv/bands.h"
#include "kernels/conv/filters.h"
#include "kernels/matmul/multiply.h"
#include "kernels/matmul/register_tile.h"

namespace mapdev::kernels::direct {
namespace {

constexpr int64_t kBandPixels = 192;
// Terms that are summed before the sums go to memory. Their filters stay in the L2 cache.
constexpr int64_t kDeepestPass = 512;

// A copy of the pixels under any one region, in which the taps of a window run forwards.
struct Staging {
  Staging(const Window& given, const Bands& bands, int64_t channels) : window(given) {
    const Extent outputs{1, bands.height(), bands.width()};
    for (int axis = kAxes - 1; axis >= 0; --axis) {
      Slide& slide = window[axis];
      if (slide.dilation < 0) {
        slide.dilation = -slide.dilation;
        slide.padding += (slide.taps - 1) * slide.dilation;
      }
      size[axis] = slide.source(outputs[axis] - 1, slide.taps - 1) - slide.source(0, 0) + 1;
      stride[axis] = axis == kAxes - 1 ? channels : size[axis + 1] * stride[axis + 1];
    }
  }

  int64_t elements() const { return size[0] * stride[0]; }

  // `corner` is the region's first output pixel.
  template <class T>
  void load(const Image& input, int64_t image, const Extent& corner, T* buffer) const {
    Box inside;
    T* start = buffer;
    for (int axis = 0; axis < kAxes; ++axis) {
      const int64_t first = window[axis].source(corner[axis], 0);
      const Range seen = steps_inside(first, 1, size[axis], input.size[axis]);
      inside[axis] = {first + seen.begin, first + seen.end};
      start += seen.begin * stride[axis];
    }
    if (volume(inside) < volume(size)) std::fill_n(buffer, elements(), T(0));
    if (volume(inside) == 0) return;
    const Pixels<T> pixels(input.crop(image, {0, input.channels}, inside), input.channels);
    const T* row = pixels.load();
    const int64_t length = inside[2].size() * input.channels;
    for (int64_t i = 0; i < inside[0].size(); ++i) {
      for (int64_t j = 0; j < inside[1].size(); ++j, row += length) {
        std::copy_n(row, length, start + i * stride[0] + j * stride[1]);
      }
    }
  }

  Window window;
  Extent size, stride;
};

// Consecutive terms of a patch, counted from its corner.
struct Run {
  int64_t offset, length;
};
using Pass = std::vector<Run>;

std::vector<Pass> plan_passes(const Staging& staging, int64_t channels) {
  const auto& [deep, down, across] = staging.window;
  const int64_t joined = across.dilation == 1 ? across.taps : 1, length = joined * channels;
  const int64_t piece = ceil_div(length, ceil_div(length, kDeepestPass));
  std::vector<Pass> passes;
  int64_t room = 0;
  for (int64_t tap = 0; tap < volume(taps_of(staging.window)); tap += joined) {
    const int64_t offset = tap / across.taps / down.taps * deep.dilation * staging.stride[0] +
                           tap / across.taps % down.taps * down.dilation * staging.stride[1] +
                           tap % across.taps * across.dilation * staging.stride[2];
    for (int64_t done = 0; done < length; done += piece, room -= piece) {
      if (room < piece) passes.emplace_back(), room = kDeepestPass;
      passes.back().push_back({offset + done, std::min(piece, length - done)});
    }
  }
  return passes;
}

// Packs some filters as one panel of the microkernel's b, with its rows in the order of the runs.
template <class T>
void pack_panel(const Convolution& args, const Matrix& filters, T* panel) {
  constexpr int64_t kColumns = Microtile<T>::kColumns;
  const Scratch<T> buffer(filters.columns * kColumns);
  if (filters.rows < kColumns) std::fill_n(buffer.data(), filters.columns * kColumns, T(0));
  filters.transposed().load(buffer.data(), kColumns);

  const int64_t taps = volume(taps_of(args.window)), channels = filters.columns / taps;
  for (int64_t tap = 0; tap < taps; ++tap) {
    int64_t stored = 0;
    for (int64_t inner = taps; const Slide& slide : args.window) {
      const int64_t index = tap / (inner /= slide.taps) % slide.taps;
      stored += (slide.dilation < 0 ? slide.taps - 1 - index : index) * inner;
    }
    for (int64_t channel = 0; channel < channels; ++channel, panel += kColumns) {
      const int64_t row =
          args.channels_last ? stored * channels + channel : channel * taps + stored;
      std::memcpy(panel, buffer + row * kColumns, kColumns * sizeof(T));
    }
  }
}

// Adds one pass to a tile of pixels and filters. `product` describes b, c and the addend.
template <class T, int Rows, int Vectors = Microtile<T>::kVectors>
[[gnu::flatten]] void multiply_patches(const DirectProduct<T>& product, const T* const* corners,
                                       const Pass& pass, int64_t top, int64_t left) {
  constexpr int kColumns = Microtile<T>::kColumns;
  for (; left < product.columns; left += kColumns) {
    // The last panel may need fewer registers.
    if constexpr (Vectors > 1) {
      if (product.columns - left <= (Vectors - 1) * Vec<T>::kLanes) {
        return multiply_patches<T, Rows, Vectors - 1>(product, corners, pass, top, left);
      }
    }
    RegisterTile<T, Rows, Vectors, false> tile(product, top, left);
    const T* b = product.b + left / kColumns * product.panel_stride;
    for (const Run& run : pass) {
      const T* rows[Rows];
#pragma GCC unroll 8
      for (int i = 0; i < Rows; ++i) rows[i] = corners[top + i] + run.offset;
#pragma GCC unroll 2
      for (int64_t k = 0; k < run.length; ++k, b += kColumns) {
        tile.add([&](int i) { return rows[i][k]; },
                 [&](int j) { return Vec<T>::load(b + j * Vec<T>::kLanes); });
      }
    }
    tile.finish();
  }
}

// `product` starts with the bias as its addend.
template <class T>
void multiply_band(DirectProduct<T> product, const T* const* corners,
                   const std::vector<Pass>& passes) {
  static constexpr auto kByRows = []<int... I>(std::integer_sequence<int, I...>) {
    return std::array{&multiply_patches<T, I + 1>...};
  }(std::make_integer_sequence<int, Microtile<T>::kRows>());
  for (const Pass& pass : passes) {
    for (int64_t top = 0, height; top < product.rows; top += height) {
      height = next_tile_height<T>(product.rows - top);
      kByRows[height - 1](product, corners, pass, top, 0);
    }
    for (const Run& run : pass) product.b += run.length * Microtile<T>::kColumns;
    product.addend = product.c;
    product.addend_stride = product.c_stride;
  }
}

// Each slice of a three-dimensional output counts as an image.
Bands bands_of(const Image& output) {
  return {output.batch * output.size[0], output.size[1], output.size[2], kBandPixels};
}

template <class T>
void convolve_slice(const Convolution& args, const Image& output, const Image& input,
                    const Matrix& filters, const Matrix& bias, const Epilogue* epilogue) {
  constexpr int64_t kColumns = Microtile<T>::kColumns;
  const int64_t outputs = output.channels, depth = filters.columns, slices = output.size[0];
  const int64_t panel_size = packed_panel_size<T>(depth), panels = ceil_div(outputs, kColumns);
  const auto pack = [&](T* packed) {
    parallel_for(panels, grain_for(panel_size), [&](int64_t begin, int64_t end) {
      for (int64_t first = begin * kColumns; first < end * kColumns; first += kColumns) {
        pack_panel(args, filters.block(first, 0, std::min(kColumns, outputs - first), depth),
                   packed + first / kColumns * panel_size);
      }
    });
  };
  const Packed<T> packed(packing_of(args, filters, kFilterPanels, panels * panel_size * sizeof(T)),
                         pack);
  const Scratch<T> offsets(panels * kColumns);
  std::fill_n(offsets.data(), panels * kColumns, T(0));
  if (bias.bytes) bias.load(offsets.data(), outputs);

  const Bands bands = bands_of(output);
  const Staging staging(args.window, bands, input.channels);
  const std::vector<Pass> passes = plan_passes(staging, input.channels);
  for_each_product(bands.count(), bands.most_cells() * depth * outputs, [&](int64_t band) {
    const int64_t pixels = bands.cells_in(band), regions = bands.regions_in(band);
    const Scratch<T> staged(regions * staging.elements());
    const Scratch<const T*> corners(pixels);
    parallel_for_each(regions, [&](int64_t index) {
      const auto [image, rows, columns, first] = bands.region(band, index);
      T* const buffer = staged + index * staging.elements();
      staging.load(input, image / slices, {image % slices, rows.begin, columns.begin}, buffer);
      const T** corner = corners + first;
      for (int64_t i = 0; i < rows.size(); ++i) {
        for (int64_t j = 0; j < columns.size(); ++j) {
          *corner++ = buffer + i * args.window[1].stride * staging.stride[1] +
                      j * args.window[2].stride * staging.stride[2];
        }
      }
    });

    parallel_for(outputs, kChannelGroup, [&](int64_t begin, int64_t end) {
      const int64_t pitch = round_up(end - begin, Vec<T>::kLanes);
      const Scratch<T> results(pixels * pitch);
      multiply_band<T>({.rows = pixels,
                        .columns = pitch,
                        .depth = depth,
                        .b = packed.data() + begin / kColumns * panel_size,
                        .c = results,
                        .c_stride = pitch,
                        .addend = offsets + begin},
                       corners, passes);
      for (int64_t index = 0; index < regions; ++index) {
        const auto [image, rows, columns, first] = bands.region(band, index);
        const Box box{{{image % slices, image % slices + 1}, rows, columns}};
        const Image part = output.crop(image / slices, {begin, end}, box);
        part.store(results + first * pitch, pitch);
        finish_pixels(epilogue, part);
      }
    });
  });
}

}  // namespace

bool suits(const Convolution& args, const Image& output, const Image& input) {
  const DType type = compute_type(output.dtype);
  const int64_t taps = volume(taps_of(args.window)), outputs = output.channels;
  if ((type != DType::Float && type != DType::Double) || taps == 1) return false;
  // In planes, patches fill the registers with pixels, and the filters need no packing. That wins
  // with few filters or pixels, or where transposing the output would take as long as the sums.
  const bool fills_registers = 4 * outputs >= 3 * round_up(outputs, 2 * Vec<float>::kLanes);
  if (!output.is_channels_last() &&
      (!fills_registers || output.pixels() < outputs || taps * input.channels < 64)) {
    return false;
  }
  // A wide stride or dilation would have us copy mostly pixels that no tap reads.
  const Bands bands = bands_of(output);
  const Extent region{1, bands.height(), bands.width()};
  double staged = 1;
  for (int axis = 0; axis < kAxes; ++axis) {
    const auto [count, stride, padding, dilation] = args.window[axis];
    staged *= (region[axis] - 1.0) * stride + (count - 1.0) * std::abs(dilation) + 1;
  }
  return staged < 0.75 * taps * volume(region);
}

void convolve(const Convolution& args, const Image& output, const Image& input,
              const Matrix& filters, const Matrix& bias, const Epilogue* epilogue) {
  const auto slice =
      compute_type(output.dtype) == DType::Float ? convolve_slice<float> : convolve_slice<double>;
  all_slices(output.channels, filters.columns, [&](Range some) {
    slice(args, output.select(some), input,
          filters.block(some.begin, 0, some.size(), filters.columns),
          bias.bytes ? bias.block(0, some.begin, 1, some.size()) : bias, epilogue);
    return true;
  });
}

}  // namespace mapdev::kernels::direct
