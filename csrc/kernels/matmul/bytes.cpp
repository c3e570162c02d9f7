// Products of 8-bit integers. A 32-bit lane holds two or four neighbouring terms, and one
// instruction adds their dot product to a sum, as CUDA's dp4a does.
#include "kernels/engine/scratch.h"
#include "kernels/engine/tile.h"
#include "kernels/matmul/microkernel.h"
#include "kernels/matmul/multiply.h"

namespace mapdev::kernels {
namespace {

using Lanes = Vec<int32_t>;
using Term = std::conditional_t<isa::kIntegerTerms == 2, int16_t, int8_t>;

constexpr int kTerms = isa::kIntegerTerms, kRows = Microtile<float>::kRows,
              kVectors = Microtile<float>::kVectors, kColumns = Microtile<float>::kColumns;
// Large enough to pay for packing, while the sums and `a` stay in the L2 cache.
constexpr int64_t kHeight = 28 * kRows, kWidth = 256, kDepth = 512;

constexpr int64_t kPitch = kDepth / kTerms + 16;  // Of a row of lanes.

// Writes each row as lanes, with zeros after its last term and in the rows up to `height`.
void load_lanes(Matrix matrix, int64_t height, int32_t* lanes) {
  const Scratch<std::byte> turned(matrix.rows * kDepth);
  if (matrix.row_stride == 1 && matrix.column_stride > 1) {
    transpose(turned, kDepth, matrix.bytes, matrix.column_stride, matrix.columns, matrix.rows, 1);
    matrix.bytes = turned, matrix.row_stride = kDepth, matrix.column_stride = 1;
  }
  const int64_t count = matrix.columns, step = matrix.column_stride;
  const auto widen = [&]<class Stored>(const Stored* __restrict from, Term* __restrict to) {
    if (step == 1) return void(std::copy_n(from, count, to));
    for (int64_t k = 0; k < count; ++k) to[k] = from[k * step];
  };
  for (int64_t i = 0; i < matrix.rows; ++i) {
    auto* const to = reinterpret_cast<Term*>(lanes + i * kPitch);
    matrix.dtype == DType::Int8 ? widen(reinterpret_cast<const int8_t*>(matrix.at(i, 0)), to)
                                : widen(reinterpret_cast<const uint8_t*>(matrix.at(i, 0)), to);
    std::fill_n(to + count, kTerms, 0);
  }
  std::fill(lanes + matrix.rows * kPitch, lanes + height * kPitch, 0);
}

template <bool Native>
void add_tile(const int32_t* a, const int32_t* b, int64_t words, int32_t* sums) {
  isa::Ints tile[kRows][kVectors] = {};
  for (; words > 0; --words, ++a, b += kColumns) {
#pragma GCC unroll 32
    for (int n = 0; n < kRows * kVectors; ++n) {
      isa::Ints& sum = tile[n / kVectors][n % kVectors];
      sum = isa::dot_integers<Native>(Lanes(a[n / kVectors * kPitch]).native,
                                      Lanes::load(b + n % kVectors * Lanes::kLanes).native, sum);
    }
  }
#pragma GCC unroll 32
  for (int n = 0; n < kRows * kVectors; ++n) {
    int32_t* const place = sums + n / kVectors * kWidth + n % kVectors * Lanes::kLanes;
    (Lanes::load(place) + Lanes(tile[n / kVectors][n % kVectors])).store(place);
  }
}

void multiply_byte_block(const Product& product) {
  const Matrix& c = product.c;
  const auto add = isa::has_native_integer_dot() ? add_tile<true> : add_tile<false>;
  const int64_t height = round_up(c.rows, kRows);
  const Scratch<int32_t> sums(height * kWidth), a(height * kPitch);
  const Scratch<int32_t> columns(kColumns * kPitch), panel(kColumns * kPitch);
  std::fill_n(sums.data(), height * kWidth, 0);
  for (int64_t k = 0; k < product.a.columns; k += kDepth) {
    const Product some = product.terms(k, std::min(kDepth, product.a.columns - k));
    const int64_t words = ceil_div(some.a.columns, kTerms);
    load_lanes(some.a, height, a);
    for (int64_t left = 0; left < c.columns; left += kColumns) {
      const int64_t width = std::min<int64_t>(kColumns, c.columns - left);
      load_lanes(some.b.block(0, left, some.b.rows, width).transposed(), kColumns, columns);
      transpose(panel, kColumns, columns, kPitch, kColumns, words, sizeof(int32_t));
      for (int64_t top = 0; top < c.rows; top += kRows) {
        add(a + top * kPitch, panel, words, sums + top * kWidth + left);
      }
    }
  }
  c.store(sums.data(), kWidth);
}

}  // namespace

void multiply_bytes(const Product& product) {
  const int64_t m = product.c.rows, n = product.c.columns, across = ceil_div(n, kWidth);
  const int64_t height = ceil_div(m, ceil_div(m, kHeight));
  parallel_for_each(ceil_div(m, height) * across, [&](int64_t index) {
    const int64_t top = index / across * height, left = index % across * kWidth;
    multiply_byte_block(
        product.block(top, left, std::min(height, m - top), std::min(kWidth, n - left)));
  });
}

}  // namespace mapdev::kernels
