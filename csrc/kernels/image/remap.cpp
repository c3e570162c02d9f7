// Ops that only move pixels, by a table of source indices for each axis.
#include "kernels/image/remap.h"

#include <cstring>
#include <vector>

#include "kernels/engine/tile.h"
#include "kernels/image/scatter_planes.h"

namespace mapdev::kernels {
namespace {

using Sources = std::array<std::vector<int64_t>, kAxes>;

// Before it is clamped to the input. PyTorch rounds a position to float in every dtype.
int64_t source_of(const Remap& args, int axis, int64_t i, int64_t last) {
  const auto scaled = [&](double position) {
    return static_cast<int64_t>(std::min<float>(position * args.scale[axis], 0x1p62));
  };
  switch (args.rule) {
    case Remap::Nearest: return scaled(i);
    case Remap::NearestExact: return scaled(i + 0.5);
    case Remap::Reflect: return last - std::abs(last - std::abs(i - args.padding[axis]));
    default: return i - args.padding[axis];
  }
}

Sources sources_of(const Remap& args, const Image& input, const Image& output) {
  Sources sources;
  for (int axis = 0; axis < kAxes; ++axis) {
    const int64_t last = input.size[axis] - 1;
    sources[axis].resize(output.size[axis]);
    for (int64_t i = 0; i < output.size[axis]; ++i) {
      sources[axis][i] = std::clamp<int64_t>(source_of(args, axis, i, last), 0, last);
    }
  }
  return sources;
}

// Moves `channels` contiguous elements for each pixel of a row. The pixels of `run` are consecutive
// on both sides.
template <class Item>
void remap_row(void* target, int64_t target_stride, const void* source, int64_t source_stride,
               std::span<const int64_t> columns, Range run, int64_t channels) {
  Item* to = static_cast<Item*>(target);
  const Item* const from = static_cast<const Item*>(source);
  const auto move = [&](std::span<const int64_t> some) __attribute__((always_inline)) {
    if (channels == 1) {
      for (const int64_t column : some) {
        *to = from[column * source_stride];
        to += target_stride;
      }
    } else {
      for (const int64_t column : some) {
        std::copy_n(from + column * source_stride, channels, to);
        to += target_stride;
      }
    }
  };
  move(columns.first(run.begin));
  if (run.size() == 0) return;
  const Item* const middle = from + columns[run.begin] * channels;
  const int64_t bytes = run.size() * channels * sizeof(Item);
  bytes >= 32 && bytes <= 512 ? copy_by<32>(to, middle, bytes) : move_bytes(to, middle, bytes);
  to += run.size() * channels;
  move(columns.subspan(run.end));
}

// The consecutive columns around the middle of a row, which in padding are most of it. If they are
// few, it is the empty range at the end.
Range middle_run(std::span<const int64_t> columns) {
  const int64_t count = std::ssize(columns);
  Range run{count / 2, count / 2 + 1};
  while (run.begin > 0 && columns[run.begin - 1] + 1 == columns[run.begin]) --run.begin;
  while (run.end < count && columns[run.end - 1] + 1 == columns[run.end]) ++run.end;
  return run.size() >= 16 ? run : Range{count, count};
}

void copy_pixels(const Image& output, const Image& input, const Sources& sources) {
  const bool whole_pixels = output.is_channels_last() && input.is_channels_last() &&
                            output.channels * output.item_size >= 16;
  const int64_t together = whole_pixels ? output.channels : 1, planes = output.channels / together;
  const int64_t depth = output.size[0], height = output.size[1], row = output.size[2] * together;
  const bool is_dense = output.stride[2] == together;
  const std::span<const int64_t> columns = sources[2];
  const Range run = is_dense && input.stride[2] == together ? middle_run(columns)
                                                            : Range{output.size[2], output.size[2]};
  decltype(&remap_row<Bits<1>>) move_row;
  dispatch_size(output.item_size, [&]<class Item> { move_row = remap_row<Item>; });

  const int64_t rows = output.batch * planes * depth * height;
  parallel_for(rows, grain_for(row), [&](int64_t begin, int64_t end) {
    for (int64_t slice = begin / height; slice * height < end; ++slice) {
      const int64_t n = slice / depth / planes, c = slice / depth % planes, d = slice % depth;
      const int64_t top = std::max<int64_t>(begin - slice * height, 0);
      const int64_t bottom = std::min(height, end - slice * height);
      const int64_t to_step = output.stride[1] * output.item_size;
      const int64_t from_step = input.stride[1] * input.item_size;
      const std::byte* const plane = input.at(n, c, {sources[0][d], 0, 0});
      const int64_t* const lines = sources[1].data();
      std::byte* target = output.at(n, c, {d, top, 0});
      for (int64_t h = top; h < bottom; ++h, target += to_step) {
        if (is_dense && h > top && lines[h] == lines[h - 1]) {
          std::memcpy(target, target - to_step, row * output.item_size);
          continue;
        }
        move_row(target, output.stride[2], plane + lines[h] * from_step, input.stride[2], columns,
                 run, together);
      }
    }
  });
}

template <class T>
void add_pixels(const Image& grad_input, const Image& grad_output, const Sources& sources) {
  const int64_t height = grad_input.size[1], width = grad_input.size[2];
  scatter_planes<T>(grad_input, grad_output, [&](T* sums, const T* values, int64_t, Range some) {
    const int64_t pitch = some.size();
    for (const int64_t d : sources[0]) {
      for (const int64_t h : sources[1]) {
        T* const row = sums + (d * height + h) * width * pitch;
        if (pitch == 1) {
          for (const int64_t w : sources[2]) row[w] += *values++;
          continue;
        }
        for (const int64_t w : sources[2]) {
          for (int64_t c = 0; c < pitch; ++c) row[w * pitch + c] += *values++;
        }
      }
    }
  });
}

}  // namespace

void run(const Remap& args, Operands operands) {
  const Image target(operands[0], args.dims), source(operands[1], args.dims);
  if (!args.backward) return copy_pixels(target, source, sources_of(args, source, target));
  const Sources sources = sources_of(args, target, source);
  dispatch<float, double, ComplexFloat, ComplexDouble>(
      target.dtype, [&]<class T> { add_pixels<T>(target, source, sources); });
}

}  // namespace mapdev::kernels
