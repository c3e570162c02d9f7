// The general matrix product. Each thread takes a block of c. It packs a slab of b, which then
// stays in its L2 cache, and runs the microkernel over it with a few rows of a that stay in L1.
// Packing also casts, so half types and odd strides need no code of their own.
#include "kernels/engine/parallel.h"
#include "kernels/engine/scratch.h"
#include "kernels/gemm/microkernel.h"
#include "kernels/gemm/multiply.h"

namespace mapdev::kernels {
namespace {

// Half of a small L2 cache.
constexpr int64_t kSlabBytes = 256 * 1024;
// Rows of a that are packed at once: a multiple of each microkernel's, and whole cache lines of a
// column-major matrix.
constexpr int64_t kPackedRows = 48;
// Bounds the float copy of a block of c that half types need.
constexpr int64_t kTallestBlock = 1056;

// Rows and panels are a cache line longer than they need be. At a power of two apart, they would
// all compete for the same few sets of the cache.
template <class T>
constexpr int64_t kPadding = 64 / sizeof(T);

template <class T>
int64_t panel_size(int64_t depth) {
  return depth * Microkernel<T>::kColumns + kPadding<T>;
}

// The processor's own prefetcher follows a row, but cannot guess the jump to the next one.
void prefetch_rows(const Matrix& matrix, int64_t first, int64_t count) {
  for (int64_t row = first; row < std::min(first + count, matrix.rows); ++row) {
    const std::byte* start = matrix.at(row, 0);
    for (int64_t byte = 0; byte < matrix.columns * matrix.item_size; byte += 64) {
      __builtin_prefetch(start + byte, 0, 2);
    }
  }
}

// Lays `b` out as the microkernel reads it: in panels of kColumns, the last one padded with zeros.
template <class T>
void pack_panels(const Matrix& b, T* slab) {
  constexpr int64_t kColumns = Microkernel<T>::kColumns;
  const int64_t depth = b.rows, size = panel_size<T>(depth), whole = b.columns / kColumns;
  if (b.column_stride == 1) {
    constexpr int64_t kGroup = 4;
    const Scratch<T> buffer(kGroup * b.columns);
    for (int64_t k = 0; k < depth; k += kGroup) {
      const int64_t height = std::min(kGroup, depth - k);
      const T* values = b.block(k, 0, height, whole * kColumns).read(buffer.data(), b.columns);
      const int64_t stride = values == buffer ? b.columns : b.row_stride;
      if (stride > b.columns) prefetch_rows(b, k + 2 * kGroup, kGroup);
      for (int64_t panel = 0; panel < whole; ++panel) {
        T* to = slab + panel * size + k * kColumns;
        const T* from = values + panel * kColumns;
        for (int64_t row = 0; row < height; ++row, to += kColumns, from += stride) {
#pragma GCC unroll 4
          for (int j = 0; j < kColumns; j += Vec<T>::kLanes) Vec<T>::load(from + j).store(to + j);
        }
      }
    }
  } else {
    for (int64_t panel = 0; panel < whole; ++panel) {
      b.block(0, panel * kColumns, depth, kColumns).load(slab + panel * size, kColumns);
    }
  }
  if (const int64_t rest = b.columns % kColumns) {
    std::fill_n(slab + whole * size, size, T(0));
    b.block(0, whole * kColumns, depth, rest).load(slab + whole * size, kColumns);
  }
}

// Runs the microkernel over all of `a` and one slab. `corner` is the task at the top left of c.
template <class T>
void multiply_slab(const Matrix& a, const T* slab, int64_t columns,
                   const typename Microkernel<T>::Task& corner) {
  using Kernel = Microkernel<T>;
  const int64_t padded = a.columns + kPadding<T>, size = panel_size<T>(a.columns);
  const Scratch<T> buffer(kPackedRows * padded);
  typename Kernel::Task task = corner;
  for (int64_t top = 0; top < a.rows; top += kPackedRows) {
    const Matrix rows = a.block(top, 0, std::min(kPackedRows, a.rows - top), a.columns);
    const T* values = rows.read(buffer.data(), padded);
    task.a_stride = values == buffer ? padded : a.row_stride;

    for (int64_t i = 0; i < rows.rows; i += Kernel::kRows) {
      const int64_t height = std::min<int64_t>(Kernel::kRows, rows.rows - i);
      task.a = values + i * task.a_stride;
      task.b = slab;
      for (int64_t j = 0; j < columns; j += Kernel::kColumns, task.b += size) {
        task.c = corner.c + (top + i) * corner.c_stride + j;
        if (corner.addend) task.addend = corner.addend + (top + i) * corner.addend_stride + j;
        Kernel::run(task, height, std::min<int64_t>(Kernel::kColumns, columns - j));
      }
    }
  }
}

template <class T>
void multiply_block(const Product& product, int64_t depth) {
  const auto& [a, b, c, alpha, addend, beta] = product;
  T* const in_place = c.direct<T>();
  const Scratch<T> sums(in_place ? 0 : c.rows * c.columns);
  typename Microkernel<T>::Task task{};
  task.c = in_place ? in_place : sums.data();
  task.c_stride = in_place ? c.row_stride : c.columns;
  task.alpha = value_of<T>(alpha);

  const auto add_to_c = [&](T factor) {
    task.addend = task.c;
    task.addend_stride = task.c_stride;
    task.beta = factor;
  };
  if (addend.bytes) {
    add_to_c(value_of<T>(beta));
    if (const T* bias = addend.direct<T>()) {
      task.addend = bias;
      task.addend_stride = addend.row_stride;
    } else {
      addend.load(task.c, task.c_stride);
    }
  }

  const Scratch<T> slab(panel_size<T>(depth) * ceil_div(c.columns, Microkernel<T>::kColumns));
  // An empty sum still takes one pass, for the addend.
  for (int64_t k = 0; k < std::max<int64_t>(a.columns, 1); k += depth) {
    task.depth = std::min(depth, a.columns - k);
    pack_panels(b.block(k, 0, task.depth, c.columns), slab.data());
    multiply_slab<T>(a.block(0, k, c.rows, task.depth), slab, c.columns, task);
    add_to_c(T(1));
  }
  if (!in_place) c.store(task.c, task.c_stride);
}

// A deep slab makes few passes over c. A wide one makes few over a, which counts for more if each
// has to pack it. All are equally deep, so that the last is not too thin to pay for its pass.
template <class T>
int64_t choose_depth(const Matrix& a) {
  const int64_t deepest = a.direct<T>() ? 512 : 256, total = std::max<int64_t>(a.columns, 1);
  return ceil_div(total, ceil_div(total, deepest));
}

struct BlockShape {
  int64_t height, width;
};

// Large blocks spend the least on packing, and many blocks let threads finish together.
BlockShape choose_blocks(const Product& product, BlockShape unit, int64_t widest) {
  constexpr int64_t kLeastWork = 2 * kGrain * kMultiplyAddsPerOperation;
  constexpr int64_t kCheapToSplit = 2 * 192 * 192;
  const int64_t m = product.c.rows, n = product.c.columns, threads = parallel_width();
  int64_t down = ceil_div(m, kTallestBlock), across = ceil_div(n, widest);
  while (true) {
    const BlockShape shape{round_up(ceil_div(m, down), unit.height),
                           round_up(ceil_div(n, across), unit.width)};
    const int64_t count = ceil_div(m, shape.height) * ceil_div(n, shape.width);
    const int64_t area = shape.height * shape.width;
    const bool can_shorten = shape.height > unit.height, can_narrow = shape.width > unit.width;
    if (threads == 1 || count >= 4 * threads || area * product.a.columns < kLeastWork ||
        (count % threads == 0 && area < kCheapToSplit) || (!can_shorten && !can_narrow)) {
      return shape;
    }
    ++(can_shorten && (shape.height >= shape.width || !can_narrow) ? down : across);
  }
}

}  // namespace

template <class T>
void multiply_packed(const Product& product) {
  const Matrix& c = product.c;
  const int64_t depth = choose_depth<T>(product.a);
  const int64_t widest = kSlabBytes / sizeof(T) / std::max<int64_t>(depth, 256);
  const BlockShape shape =
      choose_blocks(product, {Microkernel<T>::kRows, Microkernel<T>::kColumns}, widest);
  const int64_t across = ceil_div(c.columns, shape.width);
  parallel_for_each(ceil_div(c.rows, shape.height) * across, [&](int64_t index) {
    const int64_t top = index / across * shape.height, left = index % across * shape.width;
    const int64_t height = std::min(shape.height, c.rows - top);
    const int64_t width = std::min(shape.width, c.columns - left);
    multiply_block<T>(product.block(top, left, height, width), depth);
  });
}

#define INSTANTIATE(T) template void multiply_packed<T>(const Product&);
MAPDEV_FOR_EACH_COMPUTE_TYPE(INSTANTIATE)

}  // namespace mapdev::kernels
