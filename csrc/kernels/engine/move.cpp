// The part of tile.h that moves elements without looking at them.
#include <utility>

#include "kernels/engine/tile.h"
#include "kernels/engine/vec.h"

namespace mapdev::kernels {
namespace {

// The lanes of one half of `a` and `b`, alternately.
template <int Half, class Register, size_t... Lane>
Register interleave(Register a, Register b, std::index_sequence<Lane...>) {
  constexpr int kLanes = sizeof...(Lane);
  return __builtin_shufflevector(a, b, (Half * kLanes / 2 + Lane / 2 + Lane % 2 * kLanes)...);
}

// Transposes a square of 16-byte rows in registers, by log2(side) rounds of perfect shuffles.
template <class Word>
void transpose_square(Word* target, int64_t target_stride, const Word* source,
                      int64_t source_stride) {
  using Register [[gnu::vector_size(16)]] = Word;
  constexpr int kSide = 16 / sizeof(Word);
  Register rows[kSide], next[kSide];
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) std::memcpy(&rows[i], source + i * source_stride, 16);
#pragma GCC unroll 4
  for (int round = 1; round < kSide; round *= 2) {
#pragma GCC unroll 8
    for (int i = 0; i < kSide / 2; ++i) {
      next[2 * i] = interleave<0>(rows[i], rows[i + kSide / 2], std::make_index_sequence<kSide>());
      next[2 * i + 1] =
          interleave<1>(rows[i], rows[i + kSide / 2], std::make_index_sequence<kSide>());
    }
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) rows[i] = next[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) std::memcpy(target + i * target_stride, &rows[i], 16);
}

// Returns the extent that whole squares covered.
template <class Word>
std::pair<int64_t, int64_t> transpose_squares(void* target, int64_t target_stride,
                                              const void* source, int64_t source_stride,
                                              int64_t rows, int64_t columns) {
  constexpr int kSide = 16 / sizeof(Word);
  rows -= rows % kSide;
  columns -= columns % kSide;
  for (int64_t row = 0; row < rows; row += kSide) {
    for (int64_t column = 0; column < columns; column += kSide) {
      transpose_square(static_cast<Word*>(target) + column * target_stride + row, target_stride,
                       static_cast<const Word*>(source) + row * source_stride + column,
                       source_stride);
    }
  }
  return {rows, columns};
}

template <class Word>
void repeat(void* target, const void* source, int64_t count) {
  Word value;
  std::memcpy(&value, source, sizeof value);
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(static_cast<Word*>(target) + i, &value, sizeof value);
}

}  // namespace

void move_elements(void* target, int64_t target_stride, const void* source, int64_t source_stride,
                   int64_t count, int item_size) {
  if (count == 0) return;
  if (target_stride == 1 && source_stride == 1) {
    std::memmove(target, source, count * item_size);
    return;
  }
  if (target_stride == 1 && source_stride == 0) {
    switch (item_size) {
      case 1: return repeat<uint8_t>(target, source, count);
      case 2: return repeat<uint16_t>(target, source, count);
      case 4: return repeat<uint32_t>(target, source, count);
      case 8: return repeat<uint64_t>(target, source, count);
    }
  }
  dispatch_size(item_size, [=]<class Item> {
    Item* to = static_cast<Item*>(target);
    const Item* from = static_cast<const Item*>(source);
    const int64_t n = count, to_step = target_stride, from_step = source_stride;
    for (int64_t i = 0; i < n; ++i) to[i * to_step] = from[i * from_step];
  });
}

void transpose(void* target, int64_t target_stride, const void* source, int64_t source_stride,
               int64_t rows, int64_t columns, int item_size) {
  const auto squares = item_size == 2   ? transpose_squares<uint16_t>
                       : item_size == 4 ? transpose_squares<uint32_t>
                       : item_size == 8 ? transpose_squares<uint64_t>
                                        : nullptr;
  const auto [done_rows, done_columns] =
      squares ? squares(target, target_stride, source, source_stride, rows, columns)
              : std::pair<int64_t, int64_t>();

  const auto to = [&](int64_t row, int64_t column) {
    return static_cast<std::byte*>(target) + (column * target_stride + row) * item_size;
  };
  const auto from = [&](int64_t row, int64_t column) {
    return static_cast<const std::byte*>(source) + (row * source_stride + column) * item_size;
  };
  for (int64_t column = done_columns; column < columns; ++column) {
    move_elements(to(0, column), 1, from(0, column), source_stride, done_rows, item_size);
  }
  for (int64_t row = done_rows; row < rows; ++row) {
    move_elements(to(row, 0), target_stride, from(row, 0), 1, columns, item_size);
  }
}

}  // namespace mapdev::kernels
