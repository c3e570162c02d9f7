#include "kernels/conv/patches.h"

#include "kernels/engine/parallel.h"
#include "kernels/engine/tile.h"

namespace mapdev::kernels {
namespace {

// A matrix without its shape or dtype.
struct Strided {
  std::byte* bytes;
  int64_t row_stride, column_stride;
};

template <class Word>
void copy_words(Strided target, Strided source, int64_t rows, int64_t columns) {
  // The inner loop is along the columns. It should be long, and contiguous if it can be.
  if (std::min(rows, columns) < 4 ? rows > columns : target.row_stride < target.column_stride) {
    std::swap(rows, columns);
    std::swap(target.row_stride, target.column_stride);
    std::swap(source.row_stride, source.column_stride);
  }
  const auto for_each_row = [&](auto body) {
    for (int64_t i = 0; i < rows; ++i) {
      body(reinterpret_cast<Word*>(target.bytes) + i * target.row_stride,
           reinterpret_cast<const Word*>(source.bytes) + i * source.row_stride);
    }
  };
  const auto copy_rows = [&](auto to_step, auto from_step) {
    for_each_row([&](Word* __restrict to, const Word* __restrict from) {
      for (int64_t j = 0; j < columns; ++j) to[j * to_step] = from[j * from_step];
    });
  };

  const int64_t bytes = columns * sizeof(Word);
  if (target.column_stride != 1 || source.column_stride > 2 || bytes < 16) {
    copy_rows(target.column_stride, source.column_stride);
  } else if (source.column_stride == 0) {
    for_each_row([&](Word* to, const Word* from) { std::fill_n(to, columns, Word(*from)); });
  } else if (source.column_stride == 2) {
    copy_rows(std::integral_constant<int, 1>(), std::integral_constant<int, 2>());
  } else if (bytes < 32) {
    for_each_row([&](void* to, const void* from) { copy_by<16>(to, from, bytes); });
  } else {
    for_each_row([&](void* to, const void* from) { copy_by<32>(to, from, bytes); });
  }
}

void copy_block(Strided target, Strided source, int64_t rows, int64_t columns, int item_size) {
  switch (item_size) {
    case 1: return copy_words<uint8_t>(target, source, rows, columns);
    case 2: return copy_words<uint16_t>(target, source, rows, columns);
    case 4: return copy_words<uint32_t>(target, source, rows, columns);
    case 8: return copy_words<uint64_t>(target, source, rows, columns);
    default: return copy_words<Bits<16>>(target, source, rows, columns);
  }
}

}  // namespace

Patches::Patches(const Image& image, const Convolution& convolution, const Extent& grid)
    : window_(convolution.window),
      channels_last_(convolution.channels_last),
      is_pointwise_(window_ == Window() && grid == image.size),
      image_(is_pointwise_ ? image.with_long_rows() : image),
      grid_(is_pointwise_ ? image_.size : grid) {}

Patches::Cursor Patches::locate(int64_t row) const {
  const int64_t line = row / grid_[2], slice = line / grid_[1];
  return {slice / grid_[0], {slice % grid_[0], line % grid_[1], row % grid_[2]}};
}

void Patches::next_line(Cursor& cursor) const {
  cursor.pixel[2] = 0;
  for (const int axis : {1, 0}) {
    if (++cursor.pixel[axis] < grid_[axis]) return;
    cursor.pixel[axis] = 0;
  }
  ++cursor.image;
}

// What one tap sees along one line of the output is a matrix of pixels and channels in the image,
// with padding before and after it.
void Patches::transfer(const Matrix& block, Range rows, Range columns, bool to_image) const {
  const auto& [deep, down, across] = window_;
  const int64_t taps = volume(taps_of(window_));
  const int64_t channel_step = channels_last_ ? 1 : taps;
  const int64_t tap_step = channels_last_ ? image_.channels : 1;
  const Cursor start = locate(rows.begin);
  alignas(16) std::byte zero[16] = {};

  for (int64_t tap = 0; tap < taps; ++tap) {
    const int64_t origin = tap * tap_step - columns.begin;
    const Range channels = steps_inside(origin, channel_step, image_.channels, columns.size());
    if (channels.size() == 0) continue;
    const int64_t i = tap / across.taps / down.taps, j = tap / across.taps % down.taps;
    const int64_t k = tap % across.taps;
    const Range inside = steps_inside(across.source(0, k), across.stride, grid_[2], image_.size[2]);

    Cursor cursor = start;
    for (int64_t row = 0; row < rows.size(); next_line(cursor)) {
      const auto [z, y, begin] = cursor.pixel;
      const int64_t end = std::min(grid_[2], begin + rows.size() - row);
      const int64_t d = deep.source(z, i), h = down.source(y, j);
      const bool is_padding = d < 0 || d >= image_.size[0] || h < 0 || h >= image_.size[1];
      const int64_t left = is_padding ? end : std::clamp(inside.begin, begin, end);
      const int64_t right = std::clamp(inside.end, left, end);

      const auto move = [&](int64_t count, Strided outside) {
        if (count == 0) return;
        const Strided part{block.at(row, origin + channels.begin * channel_step), block.row_stride,
                           block.column_stride * channel_step};
        copy_block(to_image ? outside : part, to_image ? part : outside, count, channels.size(),
                   block.item_size);
        row += count;
      };
      move(left - begin, {zero, 0, 0});
      move(right - left, {image_.at(cursor.image, channels.begin, {d, h, across.source(left, k)}),
                          image_.stride[2] * across.stride, image_.channel_stride});
      move(end - right, {zero, 0, 0});
    }
  }
}

Patches::Block::Block(const Patches& patches, Range rows, Range columns)
    : patches_(patches),
      rows_(rows),
      columns_(columns),
      in_place_(patches.is_pointwise_ &&
                rows.begin % patches.grid_[2] + rows.size() <= patches.grid_[2]),
      // An odd number of cache lines, so that a column does not fall into a few cache sets.
      pitch_(round_up((patches.channels_last_ ? columns : rows).size(), 16) | 16),
      buffer_(in_place_ ? 0
                        : pitch_ * (patches.channels_last_ ? rows : columns).size() *
                              patches.image_.item_size),
      matrix_{
          buffer_, patches.image_.dtype, patches.image_.item_size, rows.size(), columns.size(), 1,
          1} {
  if (in_place_) {
    const Cursor first = patches.locate(rows.begin);
    matrix_.bytes = patches.image_.at(first.image, columns.begin, first.pixel);
    matrix_.row_stride = patches.image_.stride[2];
    matrix_.column_stride = patches.image_.channel_stride;
  } else {
    (patches.channels_last_ ? matrix_.row_stride : matrix_.column_stride) = pitch_;
  }
}

const Matrix& Patches::Block::gather() const {
  transfer(false);
  return matrix_;
}

void Patches::Block::scatter() const { transfer(true); }

// Each thread takes whole lines of the buffer.
void Patches::Block::transfer(bool to_image) const {
  if (in_place_) return;
  const bool by_rows = patches_.channels_last_;
  const int64_t lines = by_rows ? matrix_.rows : matrix_.columns;
  parallel_for(lines, 2 * grain_for(pitch_), [&](int64_t begin, int64_t end) {
    const Range rows = by_rows ? Range{rows_.begin + begin, rows_.begin + end} : rows_;
    const Range columns = by_rows ? columns_ : Range{columns_.begin + begin, columns_.begin + end};
    const Matrix part = matrix_.block(rows.begin - rows_.begin, columns.begin - columns_.begin,
                                      rows.size(), columns.size());
    patches_.transfer(part, rows, columns, to_image);
  });
}

}  // namespace mapdev::kernels
