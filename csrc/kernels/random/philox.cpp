#include "kernels/random/philox.h"

#include <utility>

#include "kernels/engine/vec.h"
#include "kernels/random/philox_block.h"

namespace mapdev::kernels {
namespace {

using isa::Words;
constexpr int kWordLanes = sizeof(Words) / sizeof(uint64_t);
constexpr uint64_t kLowHalf = 0xFFFFFFFF;

// Writes the four words of the first lane, then those of the second, and so on.
template <int... Lane>
void store(const PhiloxBlock& block, uint32_t* target, std::integer_sequence<int, Lane...>) {
  const auto [x0, x1, x2, x3] = block;
  const Words front = (x0 & kLowHalf) | x1 << 32, back = (x2 & kLowHalf) | x3 << 32;
  const Words zipped[] = {
      __builtin_shufflevector(front, back, (Lane / 2 + Lane % 2 * kWordLanes)...),
      __builtin_shufflevector(front, back, ((kWordLanes + Lane) / 2 + Lane % 2 * kWordLanes)...)};
  std::memcpy(target, &zipped[0], sizeof(Words));
  std::memcpy(target + 2 * kWordLanes, &zipped[1], sizeof(Words));
}

void fill_words(PhiloxState state, int64_t first, int64_t count, uint32_t* words) {
  constexpr int kBlockWords = 4 * kWordLanes;
  const Words low = Words{} + state.offset / 4;
  const auto lanes = std::bit_cast<Words>(lane_numbers<int64_t>());
  const auto counters = [&](int64_t word) {
    const Words high = lanes + static_cast<uint64_t>(word / 4);
    return PhiloxBlock{low, low >> 32, high, high >> 32};
  };
  for (int64_t done = 0; done < count; done += 2 * kBlockWords) {
    PhiloxBlock a = counters(first + done), b = counters(first + done + kBlockWords);
    hash_blocks(state.seed, a, b);
    store(a, words + done, std::make_integer_sequence<int, kWordLanes>());
    store(b, words + done + kBlockWords, std::make_integer_sequence<int, kWordLanes>());
  }
}

// The high bits of a word become the fraction of a number in [1, 2). The subtraction is exact, and
// leaves the middle of one of 2^23, or 2^52, equal steps.
template <class T, class Word>
void fill_units(PhiloxState state, int64_t first, int64_t count, T* __restrict units) {
  using Limits = std::numeric_limits<T>;
  Tile<Word> words;
  random_words(state, first, count, words);
  for (int64_t i = 0; i < count; ++i) {
    const Word fraction = words.data()[i] >> (8 * sizeof(T) - (Limits::digits - 1));
    units[i] = std::bit_cast<T>(std::bit_cast<Word>(T(1)) | fraction) - (1 - Limits::epsilon() / 2);
  }
}

}  // namespace

void random_words(PhiloxState state, int64_t first, int64_t count, Tile<uint32_t>& tile) {
  fill_words(state, first, count, tile);
}

void random_words(PhiloxState state, int64_t first, int64_t count, Tile<uint64_t>& tile) {
  fill_words(state, 2 * first, 2 * count, reinterpret_cast<uint32_t*>(tile.bytes));
}

void random_units(PhiloxState state, int64_t first, int64_t count, Tile<float>& tile) {
  fill_units<float, uint32_t>(state, first, count, tile);
}

void random_units(PhiloxState state, int64_t first, int64_t count, Tile<double>& tile) {
  fill_units<double, uint64_t>(state, first, count, tile);
}

}  // namespace mapdev::kernels
