// Over one group, the sum of x * ((q - 8) * scale + zero) needs only the sums of x * (q - 8) and of
// x. With the inputs written as digits, the first is a few products of bytes, and is exact.
//
// Each lane of a register is a column, and holds a word of 8 codes.
#include "kernels/quantized/int4.h"

#include "kernels/engine/scratch.h"
#include "kernels/engine/vec.h"
#include "kernels/matmul/multiply.h"
#include "kernels/quantized/digits.h"

namespace mapdev::kernels {
namespace {

using V = Vec<float>;
using Words = Vec<int32_t>;

constexpr int kCodes = 8;                                   // In a word.
constexpr int kVectors = 2, kWidth = kVectors * V::kLanes;  // The columns of a panel.
constexpr int64_t kStrip = 32;                              // The columns that a thread takes.
constexpr int64_t kMostRows = 32;  // More pay for a wide copy of the weights.

// Which word has a term's code, and where. It has those that a thread of a tensor core's warp
// wants.
std::pair<int64_t, int> place_of(uint64_t term) {
  return {term / 32 * 4 + term % 8 / 2, term % 2 * 4 + term % 32 / 8};
}

V to_floats(Words words) { return __builtin_convertvector(words.native, V::Native); }
V scale_in(Words pairs) { return std::bit_cast<V>(pairs << 16); }
V zero_in(Words pairs) { return std::bit_cast<V>(pairs & ~0xFFFF); }

V weights_in(Words words, int code, Words pairs) {
  return fma(to_floats((words >> 4 * code & 15) - 8), scale_in(pairs), zero_in(pairs));
}

// A matrix of words as panels, in each of which the rows follow each other.
template <class Element>
class Panels {
 public:
  // `element(row, column)` reads `source`.
  Panels(const Operand& source, Arrangement arrangement, int64_t rows, int64_t columns,
         Element element)
      : rows_(rows), columns_(columns), element_(element) {
    const Packing packing{source.bytes,
                          source.bytes + rows * columns * sizeof(int32_t),
                          {arrangement, rows, source.size(source.ndim - 1)},
                          rows * (columns + kWidth) * sizeof(int32_t)};
    kept_ = find_packed<int32_t>(packing, [&](int32_t* copy) {
      parallel_for(columns, kStrip,
                   [&](int64_t begin, int64_t end) { pack(begin, end, copy + begin * rows); });
    });
  }

  // The panels of some columns: those that the driver has kept, or else `buffer`.
  const int32_t* read(int64_t begin, int64_t end, int32_t* buffer) const {
    if (kept_) return kept_ + begin * rows_;
    pack(begin, end, buffer);
    return buffer;
  }

 private:
  void pack(int64_t begin, int64_t end, int32_t* panels) const {
    for (int64_t left = begin; left < end; left += kWidth) {
      for (int64_t row = 0; row < rows_; ++row) {
        for (int64_t column = left; column < left + kWidth; ++column) {
          *panels++ = element_(row, std::min(column, columns_ - 1));
        }
      }
    }
  }

  const int64_t rows_, columns_;
  const Element element_;
  const int32_t* kept_;
};

// For each digit and each register of a panel.
using DigitSums = Words[DigitRow::kDigits][kVectors];

template <bool Native>
[[gnu::always_inline]] inline void add_unit(const DigitRow::Unit& unit, const int32_t* codes,
                                            DigitSums& sums) {
  isa::CodeDots<Native> dots[DigitRow::kDigits][kVectors];
#pragma GCC unroll 4
  for (int word = 0; word < 4; ++word, codes += kWidth) {
    for (int line = 0; line < kWidth; line += 16) __builtin_prefetch(codes + 512 + line);
#pragma GCC unroll 16
    for (int n = 0; n < 2 * DigitRow::kDigits * kVectors; ++n) {
      const int half = n / (DigitRow::kDigits * kVectors);
      const int digit = n / kVectors % DigitRow::kDigits, v = n % kVectors;
      const Words halves = Words::load(codes + v * V::kLanes) >> 4 * half & 0x0F0F0F0F;
      dots[digit][v].add(halves.native, Words(unit.digits[digit].words[half][word]).native);
    }
  }
#pragma GCC unroll 8
  for (int n = 0; n < DigitRow::kDigits * kVectors; ++n) {
    sums[n / kVectors][n % kVectors] += dots[n / kVectors][n % kVectors].total();
  }
}

// One row times one panel, but for the row's leftovers.
template <bool Native>
void add_up(const DigitRow& row, const int32_t* codes, const int32_t* pairs, float* totals) {
  const int64_t units = row.units.size() / row.groups.size();
  const DigitRow::Unit* first = row.units.data();
  std::fill_n(totals, kWidth, 0);
  for (const DigitRow::Group& group : row.groups) {
    const auto& [places, offsets, sum] = group;
    DigitSums sums = {{offsets[0], offsets[0]}, {offsets[1], offsets[1]}, {offsets[2], offsets[2]}};
    if (places[0] != 0) {  // torchao pads its rows with zeros.
      for (int64_t i = 0; i < units; ++i) add_unit<Native>(first[i], codes + i * 4 * kWidth, sums);
    }
    __builtin_prefetch(pairs + 8 * kWidth);
#pragma GCC unroll 2
    for (int v = 0; v < kVectors; ++v) {
      V dot = to_floats(sums[0][v]) * places[0];
      dot = fma(to_floats(sums[1][v]), V(places[1]), dot);
      dot = fma(to_floats(sums[2][v]), V(places[2]), dot);
      const Words pair = Words::load(pairs + v * V::kLanes);
      float* const total = totals + v * V::kLanes;
      (V::load(total) + fma(dot, scale_in(pair), zero_in(pair) * sum)).store(total);
    }
    first += units, codes += units * 4 * kWidth, pairs += kWidth;
  }
}

void add_leftovers(const DigitRow& row, int64_t group, const int32_t* codes, const int32_t* pairs,
                   float* totals) {
  for (const auto& [term, value] : row.leftovers) {
    const auto [word, code] = place_of(term);
    const int32_t* const its_pairs = pairs + (term >> std::countr_zero(uint64_t(group))) * kWidth;
    for (int column = 0; column < kWidth; column += V::kLanes) {
      const V weights = weights_in(Words::load(codes + word * kWidth + column), code,
                                   Words::load(its_pairs + column));
      fma(weights, V(value), V::load(totals + column)).store(totals + column);
    }
  }
}

bool are_finite(const float* totals) {
  V sum = 0;
  for (int column = 0; column < kWidth; column += V::kLanes) sum += V::load(totals + column) * 0;
  return !any(sum != 0);
}

// Writes a panel's weights, in rows that are a strip wide.
void widen(const int32_t* codes, const int32_t* pairs, int64_t depth, int64_t group, float* wide) {
  for (int64_t first = 0; first < depth; first += DigitRow::kUnit) {
    for (int column = 0; column < kWidth; column += V::kLanes) {
      const Words pair = Words::load(pairs + first / group * kWidth + column);
#pragma GCC unroll 32
      for (int term = 0; term < DigitRow::kUnit; ++term) {
        const auto [word, code] = place_of(term);
        const Words words = Words::load(codes + (first / kCodes + word) * kWidth + column);
        weights_in(words, code, pair).store(wide + (first + term) * kStrip + column);
      }
    }
  }
}

std::vector<DigitRow> digits_of(const Matrix& a, int64_t group) {
  std::vector<DigitRow> rows;
  const Scratch<float> inputs(a.columns);
  for (int64_t i = 0; i < a.rows; ++i) {
    a.block(i, 0, 1, a.columns).load(inputs.data(), a.columns);
    rows.emplace_back(std::span(inputs.data(), a.columns), group);
  }
  return rows;
}

}  // namespace

void run(const Int4Product& args, Operands operands) {
  const Product product{.a = Matrix::of(operands[1]), .c = Matrix::of(operands[0])};
  const int64_t rows = product.c.rows, columns = product.c.columns, depth = product.a.columns;
  const int64_t words = depth / kCodes, groups = depth / args.group;

  // The tiles are [columns / 8, units / inner, 8, 4, inner], where a unit is 4 words.
  const Operand &tiles = operands[2], &scales_and_zeros = operands[3];
  const int shift = std::countr_zero(uint64_t(tiles.size(3)));
  const Panels all_codes(tiles, kPanelsOfCodes, words, columns, [&](int64_t word, int64_t column) {
    const int64_t unit = word / 4, tile = unit >> shift, thread = column % 8 * 4 + word % 4;
    const int64_t within = ((tile * 32 + thread) << shift) + unit - (tile << shift);
    return tiles.data<int32_t>()[column / 8 * 8 * words + within];
  });
  const Panels all_pairs(scales_and_zeros, kPanelsOfScales, groups, columns,
                         [&](int64_t group, int64_t column) {
                           return scales_and_zeros.data<int32_t>()[group * columns + column];
                         });
  const bool has_few_rows = rows <= kMostRows;
  const auto digit_rows =
      digits_of(product.a.block(0, 0, has_few_rows ? rows : 0, depth), args.group);
  const auto add_digits = isa::has_native_integer_dot() ? add_up<true> : add_up<false>;

  parallel_for(columns, kStrip, [&](int64_t begin, int64_t end) {
    const Scratch<int32_t> code_buffer(kStrip * words), pair_buffer(kStrip * groups);
    const int32_t* const codes = all_codes.read(begin, end, code_buffer);
    const int32_t* const pairs = all_pairs.read(begin, end, pair_buffer);
    Product strip = product.block(0, begin, rows, end - begin);
    if (has_few_rows) {
      float totals[kMostRows * kStrip];
      bool is_finite = true;
      for (int64_t left = 0; left < end - begin; left += kWidth) {
        for (int64_t i = 0; i < rows; ++i) {
          const int32_t* const panel = codes + left * words;
          const int32_t* const its_pairs = pairs + left * groups;
          float* const sums = totals + i * kStrip + left;
          add_digits(digit_rows[i], panel, its_pairs, sums);
          add_leftovers(digit_rows[i], args.group, panel, its_pairs, sums);
          is_finite &= are_finite(sums);
        }
      }
      // Whether a result is infinite or NaN depends on the single terms.
      if (is_finite) return store_sums(strip, totals, kStrip);
    }
    const Scratch<float> wide(depth * kStrip);
    for (int64_t left = 0; left < end - begin; left += kWidth) {
      widen(codes + left * words, pairs + left * groups, depth, args.group, wide + left);
    }
    strip.b = Matrix::row_major(wide.data(), depth, end - begin, kStrip);
    multiply(strip);
  });
}

}  // namespace mapdev::kernels
