// Random whole numbers, coin tosses and choices.
#include <cmath>

#include "kernels/engine/flat.h"
#include "kernels/engine/scratch.h"
#include "kernels/random/philox.h"
#include "kernels/random/random.h"

namespace mapdev::kernels {
namespace {

// Ones with probability `p`, to the nearest 2^-32, and otherwise zeros.
const int32_t* toss_coins(PhiloxState state, int64_t first, int64_t count, double p,
                          Tile<uint32_t>& tile) {
  const uint32_t bar = std::min(std::round(p * 0x1p32), 0x1p32 - 1), is_certain = p == 1;
  random_words(state, first, count, tile);
  uint32_t* const words = tile;
  for (int64_t i = 0; i < count; ++i) words[i] = (words[i] < bar) | is_certain;
  return reinterpret_cast<const int32_t*>(words);
}

template <class T>
void check_probabilities(const T* p, int64_t count) {
  const auto is_bad = [](T x) { return !(x >= 0) | !(x <= 1); };
  if (std::count_if(p, p + count, is_bad) == 0) return;
  throw std::invalid_argument("probabilities must be in [0, 1], but one is " +
                              std::to_string(*std::find_if(p, p + count, is_bad)));
}

// Turns weights into their running total.
void accumulate_weights(double* weights, int64_t count) {
  double total = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (!(weights[i] >= 0) || std::isinf(weights[i])) {
      throw std::invalid_argument(
          "invalid multinomial distribution (encountering probability entry " +
          std::to_string(weights[i]) + ")");
    }
    weights[i] = total += weights[i];
  }
  if (total == 0 || std::isinf(total)) {
    throw std::invalid_argument("invalid multinomial distribution (sum of probabilities is " +
                                std::to_string(total) + ")");
  }
}

}  // namespace

void run(const RandomIntegers& args, Operands operands) {
  const Flat out(operands[0], Order::by_stride(operands[0]));
  for_each_random_tile(out.size(), [&](int64_t first, int64_t count) {
    Tile<uint64_t> tile;
    random_words(args.state, first, count, tile);
    const uint64_t from = args.from, range = args.range;
    for (uint64_t& word : std::span(tile.data(), count)) word = from + scale_word(word, range);
    out.store(first, count, reinterpret_cast<const int64_t*>(tile.bytes));
  });
}

void run(const Bernoulli& args, Operands operands) {
  const Order order = Order::by_stride(operands[0]);
  const Flat out(operands[0], order);
  if (!operands[1]) {
    return for_each_random_tile(out.size(), [&](int64_t first, int64_t count) {
      Tile<uint32_t> tile;
      out.store(first, count, toss_coins(args.state, first, count, args.p, tile));
    });
  }
  const Flat probabilities(operands[1], order);
  dispatch_floating(probabilities.dtype(), [&]<class T> {
    for_each_random_tile(out.size(), [&](int64_t first, int64_t count) {
      Tile<T> buffer, tile;
      const T* p = probabilities.read(first, count, buffer.data());
      check_probabilities(p, count);
      random_units(args.state, first, count, tile);
      T* const units = tile;
      for (int64_t i = 0; i < count; ++i) units[i] = units[i] < p[i];
      out.store(first, count, units);
    });
  });
}

void run(const Dropout& args, Operands operands) {
  const Order order = Order::by_stride(operands[0]);
  const Flat out(operands[0], order), mask(operands[1], order), input(operands[2], order);
  dispatch<float, double, ComplexFloat, ComplexDouble>(out.dtype(), [&]<class T> {
    for_each_random_tile(out.size(), [&](int64_t first, int64_t count) {
      Tile<uint32_t> coins;
      Tile<T> tile;
      const int32_t* kept = toss_coins(args.state, first, count, args.keep, coins);
      const T* x = input.read(first, count, tile.data());
      T* y = out.destination(first, count, tile.data());
      const RealOf<T> scale = args.scale;
      for (int64_t i = 0; i < count; ++i) y[i] = x[i] * (kept[i] * scale);
      out.store(first, count, y);
      mask.store(first, count, kept);
    });
  });
}

// The shuffle of Fisher and Yates, inside out. Each step needs the last, so one thread does it.
void run(const Permutation& args, Operands operands) {
  const Flat out(operands[0]);
  const int64_t size = out.size();
  const Scratch<int64_t> buffer(out.direct<int64_t>(0, size) ? 0 : size);
  int64_t* const values = out.destination(0, size, buffer.data());
  Tile<uint64_t> words;
  for (int64_t i = 0; i < size; ++i) {
    if (i % kTile == 0) random_words(args.state, i, std::min(kTile, size - i), words);
    values[i] = i;
    std::swap(values[i], values[scale_word(words.data()[i % kTile], i + 1)]);
  }
  out.store(0, size, values);
}

void run(const Multinomial& args, Operands operands) {
  const Flat out(operands[0]), weights(operands[1]);
  const int64_t samples = operands[0].size(-1), categories = operands[1].size(-1);
  parallel_for(out.size() / samples, grain_for(categories + 16 * samples),
               [&](int64_t begin, int64_t end) {
                 const Scratch<double> totals(categories);
                 for (int64_t row = begin; row < end; ++row) {
                   weights.load(row * categories, categories, totals.data());
                   accumulate_weights(totals, categories);
                   // Categories of weight zero must not be drawn, however the product below rounds.
                   const double total = totals[categories - 1];
                   double* const last = std::lower_bound(totals.data(), totals + categories, total);
                   for_each_random_tile(samples, [&](int64_t first, int64_t count) {
                     Tile<double> units;
                     Tile<int64_t> drawn;
                     random_units(args.state, row * round_up(samples, 4) + first, count, units);
                     for (int64_t i = 0; i < count; ++i) {
                       drawn.data()[i] =
                           std::upper_bound(totals.data(), last, units.data()[i] * total) - totals;
                     }
                     out.store(row * samples + first, count, drawn.data());
                   });
                 }
               });
}

}  // namespace mapdev::kernels
