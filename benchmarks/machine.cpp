// Loops that find what one core can do. They share no code with the kernels that they measure.
#include <cstdint>

namespace {

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif
using Floats [[gnu::vector_size(4 * kLanes), gnu::aligned(4)]] = float;

// Independent chains: enough for any processor's FMA units, and few enough for its registers.
#if defined(__aarch64__) || defined(__AVX512F__)
constexpr int kChains = 24;
#else
constexpr int kChains = 12;
#endif

}  // namespace

// Returns the number of operations. `data` supplies values that the compiler cannot know.
extern "C" double multiply_add(float* data, int64_t steps) {
  Floats* const registers = reinterpret_cast<Floats*>(data);
  const Floats factor = registers[kChains], term = registers[kChains + 1];
  Floats sums[kChains];
#pragma GCC unroll 24
  for (int i = 0; i < kChains; ++i) sums[i] = registers[i];
  for (int64_t step = 0; step < steps; ++step) {
#pragma GCC unroll 24
    for (int i = 0; i < kChains; ++i) sums[i] = sums[i] * factor + term;
  }
#pragma GCC unroll 24
  for (int i = 0; i < kChains; ++i) registers[i] = sums[i];
  return 2.0 * kLanes * kChains * steps;
}

// Sums four runs of memory side by side, and returns the number of bytes.
extern "C" double read_memory(float* data, int64_t count) {
  Floats* const registers = reinterpret_cast<Floats*>(data);
  const int64_t run = count / kLanes / 4;
  Floats sums[4] = {};
  for (int64_t i = 0; i < run; ++i) {
#pragma GCC unroll 4
    for (int n = 0; n < 4; ++n) sums[n] += registers[n * run + i];
  }
  registers[0] = sums[0] + sums[1] + sums[2] + sums[3];
  return 4.0 * run * sizeof(Floats);
}
