#include "kernels/random/philox.h"

#include <utility>

#include "abi/launch.h"
#include "kernels/engine/vec.h"
#include "kernels/random/random.h"

namespace mapdev::kernels {
namespace {

// Each lane holds one word in its low half. The high half has room for a product, and is ignored.
using isa::Words;
constexpr int kWordLanes = sizeof(Words) / sizeof(uint64_t);
constexpr uint64_t kLowHalf = 0xFFFFFFFF;

// The rounds of one hash depend on each other, so several hashes are under way at once.
constexpr int kInFlight = 2;

struct PhiloxBlock {
  Words x0, x1, x2, x3;

  void round(uint32_t key0, uint32_t key1) {
    const Words left = isa::multiply_low_halves(x0, Words{} + 0xD2511F53);
    const Words right = isa::multiply_low_halves(x2, Words{} + 0xCD9E8D57);
    *this = {(right >> 32) ^ (x1 ^ key0), right, (left >> 32) ^ (x3 ^ key1), left};
  }

  // Writes the four words of the first lane, then those of the second, and so on.
  template <int... Lane>
  void store(uint32_t* target, std::integer_sequence<int, Lane...>) const {
    const Words front = (x0 & kLowHalf) | x1 << 32, back = (x2 & kLowHalf) | x3 << 32;
    const Words zipped[] = {
        __builtin_shufflevector(front, back, (Lane / 2 + Lane % 2 * kWordLanes)...),
        __builtin_shufflevector(front, back, ((kWordLanes + Lane) / 2 + Lane % 2 * kWordLanes)...)};
    std::memcpy(target, &zipped[0], sizeof(Words));
    std::memcpy(target + 2 * kWordLanes, &zipped[1], sizeof(Words));
  }
};

void fill_words(PhiloxState state, int64_t first, int64_t count, uint32_t* words) {
  const Words low = Words{} + state.offset / 4;
  const auto lanes = std::bit_cast<Words>(lane_numbers<int64_t>());
  for (int64_t done = 0; done < count; done += 4 * kWordLanes * kInFlight) {
    PhiloxBlock blocks[kInFlight];
#pragma GCC unroll 4
    for (int k = 0; k < kInFlight; ++k) {
      const Words high = lanes + static_cast<uint64_t>((first + done) / 4 + k * kWordLanes);
      blocks[k] = {low, low >> 32, high, high >> 32};
    }
    uint32_t key0 = state.seed, key1 = state.seed >> 32;
#pragma GCC unroll 10
    for (int round = 0; round < 10; ++round, key0 += 0x9E3779B9, key1 += 0xBB67AE85) {
#pragma GCC unroll 4
      for (int k = 0; k < kInFlight; ++k) blocks[k].round(key0, key1);
    }
#pragma GCC unroll 4
    for (int k = 0; k < kInFlight; ++k) {
      blocks[k].store(words + done + 4 * k * kWordLanes,
                      std::make_integer_sequence<int, kWordLanes>());
    }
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

void run(const StoreState& args, Operands operands) {
  *operands[0].data<uint64_t>() = args.state.seed;
  *operands[1].data<uint64_t>() = args.state.offset;
}

}  // namespace mapdev::kernels
