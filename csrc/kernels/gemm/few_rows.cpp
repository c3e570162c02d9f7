// Products with a few rows of a, as in decoding and matrix-vector products. Each element of b is
// used so little that packing it would cost more than the arithmetic, so b is streamed once, in
// the order in which it lies in memory.
#include "kernels/engine/parallel.h"
#include "kernels/engine/scratch.h"
#include "kernels/engine/tile.h"
#include "kernels/engine/widen.h"
#include "kernels/gemm/multiply.h"

namespace mapdev::kernels {
namespace {

// Lines of b that are read side by side, which keeps several loads from memory in flight.
constexpr int kLines = 4;

// Points `lines` at the rows of `block`, or at copies of them. Missing ones are zeros.
template <class Stored>
void read_lines(const Matrix& block, Tile<Stored>* tiles, const Stored** lines) {
  for (int line = 0; line < kLines; ++line) {
    Stored* tile = tiles[line].data();
    if (line >= block.rows) {
      lines[line] = std::fill_n(tile, block.columns, Stored(0)) - block.columns;
    } else if constexpr (sizeof(Stored) == 2) {
      lines[line] = reinterpret_cast<const Stored*>(block.at(line, 0));
    } else {
      lines[line] = block.block(line, 0, 1, block.columns).read(tile, 0);
    }
  }
}

// For a b with contiguous columns: each element of c is a dot product. `a` is dense.
template <class T, class Stored>
void sum_dots(const T* a, int64_t rows, int64_t a_stride, const Matrix& b, T* sums) {
  using V = Vec<T>;
  Tile<Stored> tiles[kLines];
  const Stored* lines[kLines];
  for (int64_t j = 0; j < b.columns; j += kLines) {
    const int64_t width = std::min<int64_t>(kLines, b.columns - j);
    read_lines(b.block(0, j, b.rows, width).transposed(), tiles, lines);
    for (int64_t i = 0; i < rows; ++i) {
      V dots[kLines] = {0, 0, 0, 0};
      for_each_vec<T>(b.rows, [&](int64_t k, auto count) {
        const V x = V::load(a + i * a_stride + k, count);
#pragma GCC unroll 4
        for (int line = 0; line < kLines; ++line) {
          dots[line] = fma(x, load_widened(lines[line] + k, count), dots[line]);
        }
      });
      const T totals[] = {sum_lanes(dots[0]), sum_lanes(dots[1]), sum_lanes(dots[2]),
                          sum_lanes(dots[3])};
      for (int line = 0; line < width; ++line) sums[i * b.columns + j + line] += totals[line];
    }
  }
}

// For a b with contiguous rows: each row of c is a weighted sum of them.
template <class T, class Stored>
void sum_rows(const T* a, int64_t rows, int64_t a_stride, const Matrix& b, T* sums) {
  using V = Vec<T>;
  Tile<Stored> tiles[kLines];
  const Stored* lines[kLines];
  for (int64_t k = 0; k < b.rows; k += kLines) {
    const int64_t height = std::min<int64_t>(kLines, b.rows - k);
    read_lines(b.block(k, 0, height, b.columns), tiles, lines);
    for (int64_t i = 0; i < rows; ++i) {
      const auto weight = [&](int line) {
        return V(line < height ? a[i * a_stride + k + line] : T(0));
      };
      const V w0 = weight(0), w1 = weight(1), w2 = weight(2), w3 = weight(3);
      const Stored *b0 = lines[0], *b1 = lines[1], *b2 = lines[2], *b3 = lines[3];
      T* row = sums + i * b.columns;
      for_each_vec<T>(b.columns, [&](int64_t j, auto count) __attribute__((always_inline)) {
        const V first = fma(w1, load_widened(b1 + j, count), w0 * load_widened(b0 + j, count));
        const V all =
            fma(w3, load_widened(b3 + j, count), fma(w2, load_widened(b2 + j, count), first));
        (V::load(row + j, count) + all).store(row + j, count);
      });
    }
  }
}

template <class T>
void multiply_strip(const Product& product, bool by_dots) {
  const Matrix &a = product.a, &b = product.b, &c = product.c;
  const int64_t size = c.rows * c.columns;
  auto sum = by_dots ? sum_dots<T, T> : sum_rows<T, T>;
  if ((by_dots ? b.row_stride : b.column_stride) == 1) {
    try_dispatch_widened<T>(
        b.dtype, [&]<class Stored> { sum = by_dots ? sum_dots<T, Stored> : sum_rows<T, Stored>; });
  }
  const Scratch<T> total(size), part(size), a_buffer(c.rows * kTile);
  std::fill_n(total.data(), size, T(0));
  // Summing in parts keeps the rounding error of a long product small.
  for (int64_t k = 0; k < a.columns; k += kTile) {
    const int64_t depth = std::min(kTile, a.columns - k);
    a.block(0, k, c.rows, depth).load(a_buffer.data(), kTile);
    std::fill_n(part.data(), size, T(0));
    sum(a_buffer, c.rows, kTile, b.block(k, 0, depth, c.columns), part);
    for (int64_t i = 0; i < size; ++i) total[i] += part[i];
  }
  store_sums(product, total.data(), c.columns);
}

}  // namespace

template <class T>
void multiply_few_rows(const Product& product) {
  const Matrix &b = product.b, &c = product.c;
  const bool by_dots = b.row_stride == 1 && b.column_stride != 1;
  // Rows of b stream best in long runs. Columns are long runs already.
  const int64_t least = round_up(grain_for(b.rows / 4), by_dots ? 4 * kLines : 64);
  const int64_t strips = round_up(ceil_div(c.columns, kTile), parallel_width());
  const int64_t share = by_dots ? 0 : round_up(ceil_div(c.columns, strips), 16);
  parallel_for(c.columns, std::min(kTile, std::max(least, share)), [&](int64_t begin, int64_t end) {
    multiply_strip<T>(product.block(0, begin, c.rows, end - begin), by_dots);
  });
}

#define INSTANTIATE(T) template void multiply_few_rows<T>(const Product&);
MAPDEV_FOR_EACH_COMPUTE_TYPE(INSTANTIATE)

}  // namespace mapdev::kernels
