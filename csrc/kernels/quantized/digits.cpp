#include "kernels/quantized/digits.h"

#include "kernels/engine/vec.h"

namespace mapdev::kernels {
namespace {

using V = Vec<float>;
using Ints = Vec<int32_t>;

constexpr int kDigits = DigitRow::kDigits, kUnit = DigitRow::kUnit;

// A number plus this has each of its signed digits, plus 128, in a byte.
constexpr int32_t kBias = 0x808080;

// A power of two, in which the largest input counts less than 2^23.
float step_for(std::span<const float> inputs) {
  int32_t largest = 0;
  for (const float x : inputs) largest = std::max(largest, std::bit_cast<int32_t>(x) & INT32_MAX);
  return largest == 0 ? 0 : std::bit_cast<float>(std::max((largest >> 23) - 22, 1) << 23);
}

// Counts a unit of inputs, and returns whether any of them is left over. Such a one counts 0.
bool count_steps(const float* inputs, float step, int32_t* counts) {
  const V steps_in_one = 1 / step;
  Mask<float> is_left_over{};
  for (int k = 0; k < kUnit; k += V::kLanes) {
    const V x = V::load(inputs + k), scaled = x * steps_in_one;
    const V modest = where((scaled < 0x1p24 - kBias) & (scaled > -kBias), scaled, 0);
    const Ints count = __builtin_convertvector(modest.native, Ints::Native);
    const Mask<float> is_exact = V(__builtin_convertvector(count.native, V::Native)) * step == x;
    (count & Ints(is_exact.native)).store(counts + k);
    is_left_over = is_left_over | !is_exact;
  }
  return any(is_left_over);
}

// Writes one digit of each count, in the order of the codes, and returns the sum of those.
int32_t write_digits(const int32_t* counts, int digit, DigitRow::Digits& digits) {
  uint16_t pairs[kUnit / 2];
  int32_t sum = -128 * kUnit;
  for (int k = 0; k < kUnit / 2; ++k) {
    const int32_t first = (counts[k] + kBias) >> 8 * digit & 0xFF;
    const int32_t second = (counts[k + kUnit / 2] + kBias) >> 8 * digit & 0xFF;
    pairs[k] = (first | second << 8) ^ 0x8080;
    sum += first + second;
  }
  digits = std::bit_cast<DigitRow::Digits>(pairs);
  return sum;
}

}  // namespace

DigitRow::DigitRow(std::span<const float> inputs, int64_t group)
    : units(inputs.size() / kUnit), groups(inputs.size() / group) {
  for (int64_t first = 0; first < std::ssize(inputs); first += group) {
    const float step = step_for(inputs.subspan(first, group));
    if (step == 0) continue;
    int32_t sums[kDigits] = {};
    for (int64_t k = first; k < first + group; k += kUnit) {
      int32_t counts[kUnit];
      if (count_steps(&inputs[k], step, counts)) {
        for (int i = 0; i < kUnit; ++i) {
          if (counts[i] == 0 && inputs[k + i] != 0) leftovers.push_back({k + i, inputs[k + i]});
        }
      }
#pragma GCC unroll 4
      for (int digit = 0; digit < kDigits; ++digit) {
        sums[digit] += write_digits(counts, digit, units[k / kUnit].digits[digit]);
      }
    }
    Group& described = groups[first / group];
    for (int digit = 0; digit < kDigits; ++digit) {
      described.places[digit] = step * float(1 << 8 * digit);
      described.offsets[digit] = -8 * sums[digit];
      described.sum += described.places[digit] * float(sums[digit]);
    }
  }
}

}  // namespace mapdev::kernels
