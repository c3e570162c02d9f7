// The part of tile.h that moves elements without looking at them.
#include <utility>

#include "kernels/engine/tile.h"
#include "kernels/engine/vec.h"

namespace mapdev::kernels {
namespace {

// Shuffles are cheapest within each 16 bytes of a register, so transposes work on squares that
// wide.
template <class Word>
constexpr int kSide = 16 / sizeof(Word);

template <class Word, int Squares>
struct SquareRows {
  using Type [[gnu::vector_size(16 * Squares)]] = Word;
};

// In each 16 bytes, the lanes of one half of `a` and `b`, alternately.
template <class Word, int Half, class Register, size_t... Lane>
Register interleave(Register a, Register b, std::index_sequence<Lane...>) {
  constexpr int kLanes = sizeof...(Lane), kN = kSide<Word>;
  return __builtin_shufflevector(
      a, b, (Lane / kN * kN + Half * kN / 2 + Lane % kN / 2 + Lane % 2 * kLanes)...);
}

// The same row of each of several squares that lie `stride` apart.
template <class Word, int Squares>
[[gnu::always_inline]] inline auto load_rows(const Word* source, int64_t stride) {
  if constexpr (Squares == 1) {
    typename SquareRows<Word, 1>::Type row;
    std::memcpy(&row, source, 16);
    return row;
  } else {
    const auto low = load_rows<Word, Squares / 2>(source, stride);
    const auto high = load_rows<Word, Squares / 2>(source + Squares / 2 * stride, stride);
    return [&]<size_t... Lane>(std::index_sequence<Lane...>) {
      return __builtin_shufflevector(low, high, Lane...);
    }(std::make_index_sequence<Squares * kSide<Word>>());
  }
}

// Transposes a column of squares, side by side in registers, by log2(side) perfect shuffles.
template <class Word, int Squares>
[[gnu::always_inline]] inline void transpose_column(Word* target, int64_t target_stride,
                                                    const Word* source, int64_t source_stride) {
  constexpr int kN = kSide<Word>;
  constexpr std::make_index_sequence<Squares * kN> kLanes;
  typename SquareRows<Word, Squares>::Type rows[kN], next[kN];
#pragma GCC unroll 16
  for (int i = 0; i < kN; ++i) {
    rows[i] = load_rows<Word, Squares>(source + i * source_stride, kN * source_stride);
  }
#pragma GCC unroll 4
  for (int round = 1; round < kN; round *= 2) {
#pragma GCC unroll 8
    for (int i = 0; i < kN / 2; ++i) {
      next[2 * i] = interleave<Word, 0>(rows[i], rows[i + kN / 2], kLanes);
      next[2 * i + 1] = interleave<Word, 1>(rows[i], rows[i + kN / 2], kLanes);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kN; ++i) rows[i] = next[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < kN; ++i) std::memcpy(target + i * target_stride, &rows[i], sizeof rows[i]);
}

// Takes a matrix of at least one square. Where squares do not tile it, the last ones overlap.
// More than eight rows at once would evict each other from the cache at some strides.
template <class Word, int Squares = std::min<int>(isa::kBytes / 16, 8 / kSide<Word>)>
void transpose_squares(void* target, int64_t target_stride, const void* source,
                       int64_t source_stride, int64_t rows, int64_t columns) {
  constexpr int kWidth = kSide<Word>, kHeight = Squares * kWidth;
  if constexpr (Squares > 1) {
    if (rows < kHeight) {
      return transpose_squares<Word, Squares / 2>(target, target_stride, source, source_stride,
                                                  rows, columns);
    }
  }
  for (int64_t top = 0; top < rows; top += kHeight) {
    const int64_t row = std::min(top, rows - kHeight);
    for (int64_t left = 0; left < columns; left += kWidth) {
      const int64_t column = std::min(left, columns - kWidth);
      transpose_column<Word, Squares>(
          static_cast<Word*>(target) + column * target_stride + row, target_stride,
          static_cast<const Word*>(source) + row * source_stride + column, source_stride);
    }
  }
}

template <class Word>
void repeat(void* target, const void* source, int64_t count) {
  Word value;
  std::memcpy(&value, source, sizeof value);
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(static_cast<Word*>(target) + i, &value, sizeof value);
}

}  // namespace

// glibc gives long runs to `rep movsb`, which crawls on some AMD cores if the target lies just past
// the source within a page. Blocks are aligned alike, so a small shift or pad makes that happen.
void move_bytes(void* target, const void* source, int64_t count) {
  constexpr int64_t kPage = 4096, kPiece = 1024;
  auto* const to = static_cast<std::byte*>(target);
  const auto* const from = static_cast<const std::byte*>(source);
  const uintptr_t distance = reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from);
  const bool is_slow = distance % kPage - 1 < 64 && distance >= static_cast<uintptr_t>(count);
  const int64_t piece = is_slow ? kPiece : count;
  for (int64_t done = 0; done < count; done += piece) {
    std::memmove(to + done, from + done, std::min(piece, count - done));
  }
}

void move_elements(void* target, int64_t target_stride, const void* source, int64_t source_stride,
                   int64_t count, int item_size) {
  if (count == 0) return;
  if (target_stride == 1 && source_stride == 1)
    return move_bytes(target, source, count * item_size);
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
  const auto by_squares = item_size == 2   ? transpose_squares<uint16_t>
                          : item_size == 4 ? transpose_squares<uint32_t>
                          : item_size == 8 ? transpose_squares<uint64_t>
                                           : nullptr;
  if (by_squares && std::min(rows, columns) * item_size >= 16) {
    return by_squares(target, target_stride, source, source_stride, rows, columns);
  }
  auto* const to = static_cast<std::byte*>(target);
  const auto* const from = static_cast<const std::byte*>(source);
  for (int64_t i = 0; i < std::min(rows, columns); ++i) {
    rows <= columns ? move_elements(to + i * item_size, target_stride,
                                    from + i * source_stride * item_size, 1, columns, item_size)
                    : move_elements(to + i * target_stride * item_size, 1, from + i * item_size,
                                    source_stride, rows, item_size);
  }
}

}  // namespace mapdev::kernels
