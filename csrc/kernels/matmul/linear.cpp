// A linear layer on a small batch, as in decoding. The weights are read once, where they lie, and
// narrow ones are widened in registers, so that the time is that of fetching them.
//
// A register of bfloat16 weights is taken as 32-bit words, and a shift and a mask give one float
// register for each half of a word. That leaves the weights out of order, so the inputs are put in
// that order. The other narrow types have instructions of their own, which keep the order.
#include <array>

#include "kernels/engine/parallel.h"
#include "kernels/engine/scratch.h"
#include "kernels/engine/widen.h"
#include "kernels/matmul/multiply.h"

namespace mapdev::kernels {
namespace {

using V = Vec<float>;
using Words = Vec<int32_t>;

constexpr int kMostRows = 4;

template <class Weight>
constexpr int kParts = sizeof(int32_t) / sizeof(Weight);

// One of the float registers that a register of weights becomes.
template <class Weight>
V widen(const Weight* weights, int part) {
  if constexpr (std::same_as<Weight, int8_t>) {
    return __builtin_convertvector(isa::load_signed_bytes(weights + part * V::kLanes), V::Native);
  } else if constexpr (std::same_as<Weight, BFloat16>) {
    const Words words = Words::load(reinterpret_cast<const int32_t*>(weights));
    return std::bit_cast<V>(part == 0 ? words << 16 : words & ~0xFFFF);
  } else {
    return load_widened(weights + part * V::kLanes);
  }
}

// Fills rows of `length`, which is whole registers of weights, with zeros after the inputs.
template <class Weight>
void arrange_inputs(const Matrix& a, int64_t length, float* arranged) {
  constexpr int kStep = kParts<Weight>, kSpan = kStep * V::kLanes;
  a.load(arranged, length);
  for (int64_t i = 0; i < a.rows; ++i) {
    std::fill(arranged + i * length + a.columns, arranged + (i + 1) * length, 0);
  }
  if (!std::same_as<Weight, BFloat16>) return;
  for (float* span = arranged; span < arranged + a.rows * length; span += kSpan) {
    float plain[kSpan];
    std::copy_n(span, kSpan, plain);
    for (int k = 0; k < kSpan; ++k) span[k % kStep * V::kLanes + k / kStep] = plain[k];
  }
}

// Some rows of `a` times all of `b`, whose columns are taken a few at a time.
template <class Weight, int Rows>
void sum_band(const float* a, int64_t a_stride, const Matrix& b, float* sums) {
  constexpr int kLines = Rows <= 2 || isa::kRegisters == 32 ? 4 : 2,
                kSpan = kParts<Weight> * V::kLanes;
  const int64_t depth = b.rows;
  // The processor's prefetcher follows several long lines, but not short ones. For those, `ahead`
  // walks through later lines.
  const int64_t line_bytes = depth * sizeof(Weight), step = line_bytes <= 8192 ? 64 : 0;
  const int64_t lines_ahead = round_up(ceil_div(4096, line_bytes), kLines);
  for (int64_t j = 0; j < b.columns; j += kLines) {
    const Weight* lines[kLines];
    for (int line = 0; line < kLines; ++line)
      lines[line] = reinterpret_cast<const Weight*>(b.at(0, std::min(j + line, b.columns - 1)));
    V dots[Rows][kLines] = {};
    // `weights(line)` is a register's worth.
    const auto add_span = [&](int64_t k, auto weights) __attribute__((always_inline)) {
#pragma GCC unroll 16
      for (int n = 0; n < kParts<Weight> * kLines; ++n) {
        const int part = n / kLines, line = n % kLines;
        const V wide = widen(weights(line), part);
#pragma GCC unroll 4
        for (int i = 0; i < Rows; ++i) {
          dots[i][line] =
              fma(V::load(a + i * a_stride + k + part * V::kLanes), wide, dots[i][line]);
        }
      }
    };
    const auto* ahead =
        reinterpret_cast<const std::byte*>(lines[0] + lines_ahead * b.column_stride);
    int64_t k = 0;
    for (; k + kSpan <= depth; k += kSpan) {
#pragma GCC unroll 4
      for (size_t i = 0; i < kLines * sizeof(V); i += 64, ahead += step) __builtin_prefetch(ahead);
      add_span(k, [&](int line) { return lines[line] + k; });
    }
    if (k < depth) {
      Weight tails[kLines][kSpan] = {};
      for (int line = 0; line < kLines; ++line)
        std::copy(lines[line] + k, lines[line] + depth, tails[line]);
      add_span(k, [&](int line) { return tails[line]; });
    }
#pragma GCC unroll 16
    for (int n = 0; n < Rows * kLines; ++n) {
      const int i = n / kLines, line = n % kLines;
      if (j + line < b.columns) sums[i * b.columns + j + line] = sum_lanes(dots[i][line]);
    }
  }
}

template <class Weight>
void stream(const Product& product) {
  static constexpr std::array kByRows{sum_band<Weight, 1>, sum_band<Weight, 2>, sum_band<Weight, 3>,
                                      sum_band<Weight, kMostRows>};
  const int64_t rows = product.c.rows, depth = product.a.columns;
  // The extra cache line keeps the rows in different sets of the cache.
  const int64_t length = round_up(depth + 16, kParts<Weight> * V::kLanes);
  const Scratch<float> a(rows * length);
  arrange_inputs<Weight>(product.a, length, a);

  // A strip of weights stays in the L2 cache for the bands after the first.
  const int64_t width = round_up(ceil_div(64 * 1024, depth * sizeof(Weight)), 4);
  parallel_for(product.c.columns, width, [&](int64_t begin, int64_t end) {
    const Product strip = product.block(0, begin, rows, end - begin);
    const Scratch<float> sums(rows * (end - begin));
    for (int64_t i = 0; i < rows; i += kMostRows) {
      kByRows[std::min<int64_t>(kMostRows, rows - i) - 1](a + i * length, length, strip.b,
                                                          sums + i * (end - begin));
    }
    store_sums(strip, sums.data(), end - begin);
  });
}

}  // namespace

void multiply_linear(const Product& product) {
  if (product.b.dtype == DType::Int8) return stream<int8_t>(product);
  try_dispatch_widened<float>(product.b.dtype, [&]<class Weight> { stream<Weight>(product); });
}

}  // namespace mapdev::kernels
