// The engine for ops in which each output pixel is made from a box of input pixels, channel by
// channel: pooling, interpolation and depthwise convolution.
//
// The output is cut into pieces that fit in the cache. The input of a piece is loaded with each
// pixel's channels side by side, whatever its layout and dtype, so an op is written once, on
// registers of channels, and borders and strides cost it nothing.
#pragma once

#include <vector>

#include "kernels/engine/parallel.h"
#include "kernels/engine/scratch.h"
#include "kernels/engine/vec.h"
#include "kernels/spatial/image.h"

namespace mapdev::kernels {

// What one output index reads along an axis: `count` input indices, from `first`. If the op has
// weights, theirs start at `slot`.
struct Span {
  int64_t first, count, slot;
};

struct Axis {
  std::vector<Span> spans;  // One for each output index.
  int64_t step = 1;         // Between the input indices of a span.

  // The taps that are not padding. A slot is the number of a tap.
  static Axis sliding(const Slide& slide, int64_t input_size, int64_t output_size);

  // For each input index, the output indices that read it; a slot is such an index. The step must
  // be 1, and the spans must never move backwards.
  Axis transposed(int64_t input_size) const;
  // The input indices that some outputs read.
  Range reach(Range outputs) const;
};

using Axes = std::array<Axis, kAxes>;

Axes sliding_axes(const Window& window, const Image& input, const Image& output);

struct Piece {
  int64_t image;
  Range channels;
  Box source, target;
  int64_t pitch;  // The number of channels, rounded up to whole registers.
};

// Cuts an op into pieces, by its shapes alone. Those of the same channels are numbered together.
class Pieces {
 public:
  Pieces(const Image& input, const Image& output, const Axes& axes, int lanes);

  int64_t count() const { return ceil_div(output_.channels, channels_) * per_channel(); }
  int64_t per_channel() const { return output_.batch * volume(grid_); }
  int64_t grain() const { return grain_for(channels_ * volume(shape_)); }
  Piece operator[](int64_t index) const;

 private:
  const Image& output_;
  const Axes& axes_;
  int64_t lanes_, channels_;
  Extent shape_, grid_;
};

// The pixels of one box of a piece, in scratch memory.
template <class T>
class Pixels : public Scratch<T> {
 public:
  Pixels(const Piece& piece, const Box& box)
      : Scratch<T>(volume(box) * piece.pitch), piece_(piece), box_(box) {}

  void load(const Image& image) const {
    if (volume(box_) == 0) return;
    // Stale values in the spare lanes could be denormal, and slow.
    if (piece_.channels.size() < piece_.pitch) std::fill_n(this->data(), size(), T(0));
    image.crop(piece_.image, piece_.channels, box_).load(this->data(), piece_.pitch);
  }
  void store(const Image& image) const {
    image.crop(piece_.image, piece_.channels, box_).store(this->data(), piece_.pitch);
  }
  int64_t size() const { return volume(box_) * piece_.pitch; }

 private:
  const Piece& piece_;
  const Box& box_;
};

// One output pixel, for `Registers` registers of channels.
template <class T, int Registers>
struct Site {
  static constexpr int kRegisters = Registers;

  Extent position;
  int64_t channel;  // Counted from the piece's first.
  int64_t offset;   // In the target's Pixels.
  Span d, h, w;
  const T* corner;  // The first tap, in the source's Pixels.
  Extent steps;

  // Calls `body(values, i, j, k)` for the taps, numbered from 0 in each span.
  template <class Body>
  [[gnu::always_inline]] void for_each_tap(Body body) const {
    for (int64_t i = 0; i < d.count; ++i) {
      for (int64_t j = 0; j < h.count; ++j) {
        const T* values = corner + i * steps[0] + j * steps[1];
        for (int64_t k = 0; k < w.count; ++k, values += steps[2]) body(values, i, j, k);
      }
    }
  }

  // Calls `body(register, its first lane)`, unrolled so that arrays of Vec stay in registers.
  template <class Body>
  [[gnu::always_inline]] static void for_each_register(Body body) {
#pragma GCC unroll 4
    for (int r = 0; r < Registers; ++r) body(r, r * Vec<T>::kLanes);
  }
};

template <int Registers, class T, class Body>
[[gnu::flatten]] void visit_sites(const Piece& piece, const Axes& axes, const T* source,
                                  int64_t channel, Body body) {
  const Box from = piece.source, to = piece.target;
  const int64_t pitch = piece.pitch, row = from[2].size() * pitch, plane = from[1].size() * row;
  const Span* const columns = axes[2].spans.data();
  const Extent steps{axes[0].step * plane, axes[1].step * row, axes[2].step * pitch};
  int64_t offset = channel;
  for (int64_t z = to[0].begin; z < to[0].end; ++z) {
    for (int64_t y = to[1].begin; y < to[1].end; ++y) {
      const Span d = axes[0].spans[z], h = axes[1].spans[y];
      const int64_t line = (d.first - from[0].begin) * plane + (h.first - from[1].begin) * row;
      for (int64_t x = to[2].begin; x < to[2].end; ++x, offset += pitch) {
        const Span w = columns[x];
        const T* corner = source + (line + (w.first - from[2].begin) * pitch + channel);
        body(Site<T, Registers>{{z, y, x}, channel, offset, d, h, w, corner, steps});
      }
    }
  }
}

// Calls `body(site)` for each output pixel of a piece. In float, the type that matters most, four
// registers share the cost of the loops where there are channels enough.
template <class T, class Body>
void for_each_site(const Piece& piece, const Axes& axes, const Image& input, Body body) {
  constexpr int64_t kLanes = Vec<T>::kLanes;
  const Pixels<T> source(piece, piece.source);
  source.load(input);
  int64_t channel = 0;
  if constexpr (std::same_as<T, float>) {
    for (; channel + 4 * kLanes <= piece.pitch; channel += 4 * kLanes) {
      visit_sites<4>(piece, axes, source.data(), channel, body);
    }
  }
  for (; channel < piece.pitch; channel += kLanes) {
    visit_sites<1>(piece, axes, source.data(), channel, body);
  }
}

// Calls `body(piece)` for each piece, in parallel.
template <class T, class Body>
void for_each_piece(const Image& input, const Image& output, const Axes& axes, Body body) {
  const Pieces pieces(input, output, axes, Vec<T>::kLanes);
  parallel_for(pieces.count(), pieces.grain(), [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) body(pieces[index]);
  });
}

}  // namespace mapdev::kernels
