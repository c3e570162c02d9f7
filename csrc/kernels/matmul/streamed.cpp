// Products with up to a few dozen rows and a row-major b, as in batched decoding. Packing b first
// would take about as long as the arithmetic, with the FMA units idle. So the first tile of each
// panel reads b where it lies, and leaves a copy in the L1 cache for the tiles below it.
#include "kernels/engine/scratch.h"
#include "kernels/engine/widen.h"
#include "kernels/matmul/multiply.h"
#include "kernels/matmul/pairs.h"
#include "kernels/matmul/register_tile.h"

namespace mapdev::kernels {
namespace {

constexpr int64_t kWidestStrip = 1024;
// Rows of b that are read side by side. The prefetchers lose track of many more.
constexpr int64_t kDepth = 32;
// How far along those rows we prefetch.
constexpr int64_t kBytesAhead = 256;

template <class T, class Stored, bool Paired, int Rows>
[[gnu::flatten]] void multiply_first_tile(const DirectProduct<T>& product, const Stored* b,
                                          int64_t stride, int64_t ahead, T* copy) {
  RegisterTile<T, Rows, Microtile<T>::kVectors, false, Paired> tile(product, 0, 0);
  const auto load = [&](const Stored* row, int j) {
    if (j * Vec<T>::kLanes % kPadding<Stored> == 0) {
      __builtin_prefetch(row + j * Vec<T>::kLanes + ahead, 0, 2);
    }
    return load_widened(row + j * Vec<T>::kLanes);
  };
  tile.add_all(b, Paired ? 2 * stride : stride, [&](const Stored* row, int j) {
    Vec<T> values = load(row, j);
    if constexpr (Paired) values = pair_up(values, load(row + stride, j));
    values.store(copy);
    copy += Vec<T>::kLanes;
    return values;
  });
  tile.finish();
}

// `a` is dense, and `sums` has rows that are `pitch` apart.
template <class T, class Stored, bool Paired>
void sum_strip(const T* a, int64_t a_stride, int64_t rows, const Matrix& b, T* sums,
               int64_t pitch) {
  constexpr int64_t kColumns = Microtile<T>::kColumns, kAhead = kBytesAhead / sizeof(Stored);
  static constexpr auto kByRows = []<int... I>(std::integer_sequence<int, I...>) {
    return std::array{&multiply_first_tile<T, Stored, Paired, I + 1>...};
  }(std::make_integer_sequence<int, Microtile<T>::kRows>());
  const int64_t height = next_tile_height<T>(rows);
  alignas(64) T panel[kDepth * kColumns] = {};

  for (int64_t k = 0; k < b.rows; k += kDepth) {
    const int64_t depth = std::min(kDepth, b.rows - k);
    DirectProduct<T> first{.rows = rows,
                           .columns = kColumns,
                           .depth = Paired ? ceil_div(depth, 2) : depth,
                           .a = a + (Paired ? k / 2 : k),
                           .a_stride = a_stride,
                           .b = panel,
                           .c_stride = pitch,
                           .addend_stride = pitch,
                           .is_paired = Paired};
    DirectProduct<T> rest = first;
    rest.rows -= height;
    rest.a += height * a_stride;
    for (int64_t left = 0; left < b.columns; left += kColumns) {
      first.c = sums + left;
      rest.c = first.c + height * pitch;
      if (k > 0) first.addend = first.c, rest.addend = rest.c;
      first.columns = std::min(kColumns, b.columns - left);
      if (first.columns < kColumns || (Paired && depth % 2)) {
        const Matrix edge = b.block(k, left, depth, first.columns);
        if constexpr (Paired) {
          load_pairs_of_rows(edge, panel, kColumns);
        } else {
          edge.load(panel, kColumns);
        }
        multiply_direct(first);
        continue;
      }
      // Near the end of the strip, what comes next is the start of the rows below.
      const int64_t wrap = left + kAhead < b.columns ? 0 : depth * b.row_stride - b.columns;
      kByRows[height - 1](first, reinterpret_cast<const Stored*>(b.at(k, left)), b.row_stride,
                          kAhead + wrap, panel);
      if (rest.rows > 0) multiply_direct(rest);
    }
  }
}

template <class T, class Stored, bool Paired = false>
void stream(const Product& product) {
  const Matrix &a = product.a, &c = product.c;
  const int64_t a_stride = padded_pitch<T>(a.columns);
  const Scratch<T> dense(a.rows * a_stride);
  if constexpr (Paired) {
    load_pairs_of_columns(a, dense, a_stride);
  } else {
    a.load(dense.data(), a_stride);
  }

  // A strip's sums take at most half of the L2 cache.
  const int64_t widest =
      std::min<int64_t>(kWidestStrip, services.l2_cache_bytes / 2 / sizeof(T) / c.rows);
  const bool is_shared = c.rows * c.columns * a.columns > kLeastSharedWork;
  const int64_t strips = round_up(ceil_div(c.columns, widest), is_shared ? parallel_width() : 1);
  const int64_t width = round_up(ceil_div(c.columns, strips),
                                 std::max<int64_t>(Microtile<T>::kColumns, 2 * kPadding<T>));
  parallel_for(c.columns, width, [&](int64_t begin, int64_t end) {
    const Product strip = product.block(0, begin, c.rows, end - begin);
    const int64_t pitch = padded_pitch<T>(width);
    const Scratch<T> sums(c.rows * pitch);
    sum_strip<T, Stored, Paired>(dense, a_stride, c.rows, strip.b, sums, pitch);
    store_sums(strip, sums.data(), pitch);
  });
}

}  // namespace

void multiply_streamed(const Product& product) {
#ifdef MAPDEV_PAIR_INSTRUCTION
  if (can_multiply_in_pairs(product)) return stream<float, BFloat16, true>(product);
#endif
  if (product.b.dtype == DType::Double) return stream<double, double>(product);
  try_dispatch_widened<float>(product.b.dtype,
                              [&]<class Stored> { stream<float, Stored>(product); });
}

}  // namespace mapdev::kernels
