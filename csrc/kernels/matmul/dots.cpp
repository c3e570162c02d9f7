// A few long dot products. They have too few results to share out, so the threads share the terms,
// in pieces of a fixed length.
#include "kernels/engine/scratch.h"
#include "kernels/engine/tile.h"
#include "kernels/engine/vec.h"
#include "kernels/matmul/plan.h"

namespace mapdev::kernels {
namespace {

template <class T>
T dot(const T* x, const T* y, int64_t count) {
  using V = Vec<T>;
  constexpr int kSums = 4;  // Independent ones, so that no FMA waits for the one before.
  V sums[kSums] = {0, 0, 0, 0};
  int64_t i = 0;
  for (; i + kSums * V::kLanes <= count; i += kSums * V::kLanes) {
#pragma GCC unroll 4
    for (int j = 0; j < kSums; ++j) {
      sums[j] = fma(V::load(x + i + j * V::kLanes), V::load(y + i + j * V::kLanes), sums[j]);
    }
  }
  for (; i < count; i += V::kLanes) {
    sums[0] = fma(V::load(x + i, count - i), V::load(y + i, count - i), sums[0]);
  }
  return sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

}  // namespace

template <class T>
void multiply_dots(const Product& product) {
  const Matrix &a = product.a, &c = product.c, b = product.b.transposed();
  const int64_t size = c.rows * c.columns,
                pieces = std::max<int64_t>(ceil_div(a.columns, kGrain), 1);
  const Scratch<T> sums(pieces * size);
  std::fill_n(sums.data(), pieces * size, T(0));
  parallel_for(a.columns, kGrain, [&](int64_t begin, int64_t end) {
    T* const own = sums + begin / kGrain * size;
    Tile<T> tiles[kFewRows + 1];
    for (int64_t k = begin; k < end; k += kTile) {
      const int64_t depth = std::min(kTile, end - k);
      const T* rows[kFewRows];
      for (int64_t i = 0; i < c.rows; ++i)
        rows[i] = a.block(i, k, 1, depth).read(tiles[i].data(), 0);
      for (int64_t j = 0; j < c.columns; ++j) {
        const T* const column = b.block(j, k, 1, depth).read(tiles[kFewRows].data(), 0);
        for (int64_t i = 0; i < c.rows; ++i) own[i * c.columns + j] += dot(rows[i], column, depth);
      }
    }
  });
  for (int64_t step = size; step < pieces * size; step *= 2) {
    for (int64_t first = 0; first + step < pieces * size; first += 2 * step) {
      for (int64_t i = first; i < first + size; ++i) sums[i] += sums[i + step];
    }
  }
  store_sums(product, sums.data(), c.columns);
}

#define INSTANTIATE(T) template void multiply_dots<T>(const Product&);
MAPDEV_FOR_EACH_COMPUTE_TYPE(INSTANTIATE)

}  // namespace mapdev::kernels
