// Products with a few rows of a, as in decoding and matrix-vector products. Each element of b is
// used so little that packing it would cost more than the arithmetic, so b is streamed once, in
// the order in which it lies in memory.
#include "kernels/engine/scratch.h"
#include "kernels/engine/tile.h"
#include "kernels/engine/widen.h"
#include "kernels/matmul/microkernel.h"
#include "kernels/matmul/multiply.h"

namespace mapdev::kernels {
namespace {

// Lines of b that are read side by side, which keeps several loads from memory in flight.
constexpr int kLines = 4;

// Calls `body(first line, stride, index, count)` on runs of the rows of `lines`, which are copied
// only if they cannot be read where they lie.
template <class T, class Body>
void for_each_run(const Matrix& lines, Body body) {
  const auto in_place = [&]<class Stored> {
    body(reinterpret_cast<const Stored*>(lines.bytes), lines.row_stride, 0, lines.rows);
  };
  if (lines.column_stride == 1 && !lines.conj && try_dispatch_widened<T>(lines.dtype, in_place)) {
    return;
  }
  const Scratch<T> buffer(kLines * lines.columns);
  for (int64_t index = 0; index < lines.rows; index += kLines) {
    const int64_t count = std::min<int64_t>(kLines, lines.rows - index);
    lines.block(index, 0, count, lines.columns).load(buffer.data(), lines.columns);
    body(static_cast<const T*>(buffer), lines.columns, index, count);
  }
}

// Adds the dot product of `x` and each line to `sums`.
template <int Lines, class T, class Stored>
void add_dots(const T* x, const Stored* lines, int64_t stride, int64_t length, T* sums) {
  using V = Vec<T>;
  V dots[Lines] = {};
  for_each_vec<T>(length, [&](int64_t k, auto count) __attribute__((always_inline)) {
    const V values = V::load(x + k, count);
#pragma GCC unroll 4
    for (int n = 0; n < Lines; ++n) {
      dots[n] = fma(values, load_widened(lines + n * stride + k, count), dots[n]);
    }
  });
#pragma GCC unroll 4
  for (int n = 0; n < Lines; ++n) sums[n] += sum_lanes(dots[n]);
}

// Adds each line, times its weight, to `sums`.
template <int Lines, class T, class Stored>
void add_lines(const T* weights, const Stored* lines, int64_t stride, int64_t length, T* sums) {
  using V = Vec<T>;
  V factors[Lines];
#pragma GCC unroll 8
  for (int n = 0; n < Lines; ++n) factors[n] = weights[n];
  for_each_vec<T>(length, [&](int64_t j, auto count) __attribute__((always_inline)) {
    V terms = factors[0] * load_widened(lines + j, count);
#pragma GCC unroll 8
    for (int n = 1; n < Lines; ++n) {
      terms = fma(factors[n], load_widened(lines + n * stride + j, count), terms);
    }
    (V::load(sums + j, count) + terms).store(sums + j, count);
  });
}

// Adds a product of at most kTile terms to `sums`. With `ByDots`, b's columns are contiguous and
// each element of c is a dot product. Otherwise each row of c is a weighted sum of b's rows.
template <bool ByDots, class T>
void add_product(const Product& part, T* sums, int64_t pitch) {
  const int64_t rows = part.a.rows;
  const Matrix lines = ByDots ? part.b.transposed() : part.b;
  const Scratch<T> a(rows * kTile);
  part.a.load(a.data(), kTile);
  for_each_run<T>(lines, [&](const auto* first, int64_t stride, int64_t index, int64_t count) {
    const auto add = [&]<int Lines>(int64_t n) {
      for (int64_t i = 0; i < rows; ++i) {
        T *const x = a + i * kTile, *const row = sums + i * pitch;
        if constexpr (ByDots) {
          add_dots<Lines>(x, first + n * stride, stride, lines.columns, row + index + n);
        } else {
          add_lines<Lines>(x + index + n, first + n * stride, stride, lines.columns, row);
        }
      }
    };
    int64_t n = 0;
    if constexpr (!ByDots) {  // Each pass also loads and stores the sums.
      for (; n + 2 * kLines <= count; n += 2 * kLines) add.template operator()<2 * kLines>(n);
    }
    for (; n + kLines <= count; n += kLines) add.template operator()<kLines>(n);
    for (; n < count; ++n) add.template operator()<1>(n);
  });
}

// Each thread takes some columns.
template <class T>
void multiply_by_dots(const Product& product) {
  const int64_t rows = product.c.rows, depth = product.a.columns;
  const int64_t width = std::min(kTile, round_up(grain_for(depth / 4), 4 * kLines));
  parallel_for(product.c.columns, width, [&](int64_t begin, int64_t end) {
    const Product strip = product.block(0, begin, rows, end - begin);
    const Scratch<T> sums(rows * width);
    std::fill_n(sums.data(), rows * width, T(0));
    for (int64_t k = 0; k < depth; k += kTile) {
      add_product<true>(strip.terms(k, std::min(kTile, depth - k)), sums.data(), width);
    }
    store_sums(strip, sums.data(), width);
  });
}

// Memory is fastest in whole rows, so each thread takes some terms, for as many columns as fit in
// the L1 cache. The shapes alone decide which terms.
template <class T>
void multiply_by_rows(const Product& product) {
  constexpr int64_t kEnoughTasks = 8, kFewestTerms = 64, kStripBytes = 16 * 1024;
  const int64_t rows = product.c.rows, columns = product.c.columns, depth = product.a.columns;
  const int64_t strips = ceil_div(columns, kStripBytes / sizeof(T) / (rows == 1 ? 1 : 4));
  const int64_t width = round_up(ceil_div(columns, strips), kPadding<T>),
                pitch = width | kPadding<T>;
  // One thread adds up the pieces, so more than two must be longer to pay for that.
  const int64_t affordable =
      std::bit_floor<uint64_t>(std::max<int64_t>(depth / kFewestTerms / 3, 2));
  const int64_t wanted = std::min({ceil_div(kEnoughTasks, strips), depth / kFewestTerms, affordable,
                                   depth * width / (4 * kGrain)});
  const int64_t pieces = std::max({wanted, ceil_div(depth, kTile), int64_t{1}});
  const int64_t terms = round_up(ceil_div(depth, pieces), kLines), size = rows * pitch;

  // An element that comes from memory takes as long as several that are packed.
  const int64_t work = depth * width * kMultiplyAddsPerOperation;
  for_each_product(ceil_div(columns, width), work, [&](int64_t index) {
    const Product strip =
        product.block(0, index * width, rows, std::min(width, columns - index * width));
    const Scratch<T> sums(pieces * size);
    parallel_for_each(pieces, [&](int64_t piece) {
      const int64_t first = std::min(piece * terms, depth);
      std::fill_n(sums + piece * size, size, T(0));
      add_product<false>(strip.terms(first, std::min(terms, depth - first)), sums + piece * size,
                         pitch);
    });
    for (const T* part = sums + size; part < sums + pieces * size; part += size) {
      for (int64_t i = 0; i < size; ++i) sums[i] += part[i];
    }
    store_sums(strip, sums.data(), pitch);
  });
}

}  // namespace

template <class T>
void multiply_few_rows(const Product& product) {
  const Matrix& b = product.b;
  b.row_stride == 1 && b.column_stride != 1 ? multiply_by_dots<T>(product)
                                            : multiply_by_rows<T>(product);
}

#define INSTANTIATE(T) template void multiply_few_rows<T>(const Product&);
MAPDEV_FOR_EACH_COMPUTE_TYPE(INSTANTIATE)

}  // namespace mapdev::kernels
