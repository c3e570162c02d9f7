// Over one group, the sum of x * ((q - 8) * scale + zero) needs only the sums of x * q and of x. So
// a weight costs a mask, a conversion and a multiply-add, and its scale comes once in a group.
//
// Each lane of a register is a column, and holds a word of 8 codes. A code is masked where it lies
// in its half of the word, which makes it up to 4,096 times too large. Its input is that much
// smaller.
#include "kernels/quantized/int4.h"

#include "kernels/engine/scratch.h"
#include "kernels/matmul/multiply.h"

namespace mapdev::kernels {
namespace {

using V = Vec<float>;
using Words = Vec<int32_t>;

constexpr int kCodes = 8;                                   // In a word.
constexpr int kVectors = 2, kWidth = kVectors * V::kLanes;  // The columns of a panel.
constexpr int64_t kStrip = 32;                              // The columns that a thread takes.
constexpr int kRowsAtOnce = 4;
constexpr int64_t kMostRows = 32;  // More pay for a wide copy of the weights.

// Which term a code is. A word has those that one thread of a tensor core's warp wants.
int64_t term_of(int64_t word, int code) {
  return word / 4 * 32 + code % 4 * 8 + word % 4 * 2 + code / 4;
}

constexpr int excess_of(int code) { return 1 << 4 * (code % 4); }

V enlarged_code(Words words, int code) {
  const Words masked = (code < 4 ? words : words >> 16) & 15 * excess_of(code);
  return __builtin_convertvector(masked.native, V::Native);
}

V scale_in(Words pairs) { return std::bit_cast<V>(pairs << 16); }
V zero_in(Words pairs) { return std::bit_cast<V>(pairs & ~0xFFFF); }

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

// The rows of `a`, in the order and at the scale of the codes.
struct Inputs {
  Inputs(const Matrix& a, int64_t group)
      : depth(a.columns), group(group), values(a.rows * depth), sums(a.rows * depth / group) {
    const Scratch<float> plain(a.rows * depth);
    a.load(plain.data(), depth);
    for (int64_t first = 0; first < a.rows * depth; first += group) {
      V sum = 0, size = 0;
      for (int64_t k = first; k < first + group; k += V::kLanes) {
        const V x = V::load(plain + k);
        sum += x, size += where(x < 0, -x, x);
      }
      sums[first / group] = sum_lanes(sum);
      const float total_size = sum_lanes(size);
      are_modest &= total_size < 1e30f;
      if (total_size != 0) used_depth = std::max(used_depth, first % depth + group);
    }
    for (int64_t word = 0; word < a.rows * depth / kCodes; ++word) {
#pragma GCC unroll 8
      for (int code = 0; code < kCodes; ++code) {
        values[word * kCodes + code] = plain[term_of(word, code)] * (1.0f / excess_of(code));
      }
    }
  }

  const int64_t depth, group;
  const Scratch<float> values, sums;  // The second has one for each group.
  int64_t used_depth = 0;             // Beyond it are only zeros, with which torchao pads its rows.
  bool are_modest = true;             // If not, the two sums could both be infinite, and give NaN.
};

// Some rows times one panel. The rows of `totals` are a strip wide.
template <int Rows>
void add_up(const Inputs& inputs, int64_t top, const int32_t* codes, const int32_t* pairs,
            float* totals) {
  constexpr int kChains = Rows == 1 ? 3 : Rows == 2 ? 2 : 1;  // Or each sum waits for the last.
  const int64_t depth = inputs.depth, groups = depth / inputs.group;
  const float* const x = inputs.values + top * depth;
  for (int i = 0; i < Rows; ++i) std::fill_n(totals + i * kStrip, kWidth, 0);
  for (int64_t group = 0, k = 0; group < groups; ++group, pairs += kWidth) {
    V dots[Rows * kVectors][kChains] = {};
    const int64_t end = std::min(k + inputs.group, inputs.used_depth);
    for (; k < end; k += kCodes, codes += kWidth) {
      for (int line = 0; line < kWidth; line += 16) __builtin_prefetch(codes + 512 + line);
#pragma GCC unroll 64
      for (int n = 0; n < kCodes * kVectors * Rows; ++n) {
        const int code = n / (kVectors * Rows), v = n / Rows % kVectors, i = n % Rows;
        V& dot = dots[i * kVectors + v][code % kChains];
        dot = fma(enlarged_code(Words::load(codes + v * V::kLanes), code),
                  V(x[i * depth + k + code]), dot);
      }
    }
    __builtin_prefetch(pairs + 8 * kWidth);
#pragma GCC unroll 8
    for (int n = 0; n < Rows * kVectors; ++n) {
      const int i = n / kVectors, column = n % kVectors * V::kLanes;
      const V sum = inputs.sums[(top + i) * groups + group];
      V dot = fma(sum, V(-8), dots[n][0]);
#pragma GCC unroll 2
      for (int chain = 1; chain < kChains; ++chain) dot += dots[n][chain];
      const Words pair = Words::load(pairs + column);
      float* const total = totals + i * kStrip + column;
      fma(dot, scale_in(pair), fma(sum, zero_in(pair), V::load(total))).store(total);
    }
  }
}

// Writes a panel's weights, in rows that are a strip wide.
void widen(const int32_t* codes, const int32_t* pairs, int64_t depth, int64_t group, float* wide) {
  for (int64_t word = 0; word < depth / kCodes; ++word) {
    for (int column = 0; column < kWidth; column += V::kLanes) {
      const Words words = Words::load(codes + word * kWidth + column);
      const Words pair = Words::load(pairs + word * kCodes / group * kWidth + column);
#pragma GCC unroll 8
      for (int code = 0; code < kCodes; ++code) {
        const V steps = fma(enlarged_code(words, code), V(1.0f / excess_of(code)), V(-8));
        fma(steps, scale_in(pair), zero_in(pair))
            .store(wide + term_of(word, code) * kStrip + column);
      }
    }
  }
}

}  // namespace

void run(const Int4Product& args, Operands operands) {
  static constexpr std::array kByRows{add_up<1>, add_up<2>, add_up<3>, add_up<kRowsAtOnce>};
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
  const Inputs inputs(product.a.block(0, 0, has_few_rows ? rows : 0, depth), args.group);

  parallel_for(columns, kStrip, [&](int64_t begin, int64_t end) {
    const Scratch<int32_t> code_buffer(kStrip * words), pair_buffer(kStrip * groups);
    const int32_t* const codes = all_codes.read(begin, end, code_buffer);
    const int32_t* const pairs = all_pairs.read(begin, end, pair_buffer);
    Product strip = product.block(0, begin, rows, end - begin);
    if (has_few_rows && inputs.are_modest) {
      float totals[kMostRows * kStrip];
      for (int64_t left = 0; left < end - begin; left += kWidth) {
        for (int64_t top = 0; top < rows; top += kRowsAtOnce) {
          kByRows[std::min<int64_t>(rows - top, kRowsAtOnce) - 1](inputs, top, codes + left * words,
                                                                  pairs + left * groups,
                                                                  totals + top * kStrip + left);
        }
      }
      return store_sums(strip, totals, kStrip);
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
