// The general matrix product. Each thread takes a block of c. It packs a slab of b, which then
// stays in its L2 cache, and runs the microkernel over it with a few rows of a that stay in L1.
// Packing also casts, so half types and odd strides need no code of their own.
#include "kernels/engine/parallel.h"
#include "kernels/engine/scratch.h"
#include "kernels/gemm/microkernel.h"
#include "kernels/gemm/multiply.h"

namespace mapdev::kernels {
namespace {

// A slab is at most kDepth by kSlabBytes: 256 KiB, or half of a small L2 cache.
constexpr int64_t kDepth = 256, kSlabBytes = 1024;
// Rows of a that are packed at once: a multiple of each microkernel's, and whole cache lines of a
// column-major matrix.
constexpr int64_t kPackedRows = 48;
// Bounds the float copy of a block of c that half types need.
constexpr int64_t kTallestBlock = 1056;

// Lays `b` out as the microkernel reads it: in panels of kColumns, the last one padded with zeros.
template <class T>
void pack_panels(const Matrix& b, T* slab) {
  constexpr int64_t kColumns = Microkernel<T>::kColumns;
  const int64_t whole = b.columns - b.columns % kColumns;
  if (b.column_stride == 1) {
    const Scratch<T> buffer(b.columns);
    for (int64_t k = 0; k < b.rows; ++k) {
      const T* values = b.block(k, 0, 1, whole).read(buffer.data(), whole);
      for (int64_t j = 0; j < whole; j += kColumns) {
        std::memcpy(static_cast<void*>(slab + j * b.rows + k * kColumns), values + j,
                    kColumns * sizeof(T));
      }
    }
  } else {
    for (int64_t j = 0; j < whole; j += kColumns) {
      b.block(0, j, b.rows, kColumns).load(slab + j * b.rows, kColumns);
    }
  }
  if (whole < b.columns) {
    T* last = slab + whole * b.rows;
    std::fill_n(last, b.rows * kColumns, T(0));
    b.block(0, whole, b.rows, b.columns - whole).load(last, kColumns);
  }
}

// Runs the microkernel over all of `a` and one slab. `task` points at the top left of c.
template <class T>
void multiply_slab(const Matrix& a, const T* slab, int64_t columns,
                   const typename Microkernel<T>::Task& task) {
  using Kernel = Microkernel<T>;
  // The padding keeps a column of the buffer from falling into a single cache set.
  const int64_t padded = a.columns + 64 / sizeof(T);
  const Scratch<T> buffer(kPackedRows * padded);
  for (int64_t top = 0; top < a.rows; top += kPackedRows) {
    const Matrix rows = a.block(top, 0, std::min(kPackedRows, a.rows - top), a.columns);
    const T* values = rows.read(buffer.data(), padded);
    const int64_t stride = values == buffer ? padded : a.row_stride;

    for (int64_t i = 0; i < rows.rows; i += Kernel::kRows) {
      for (int64_t j = 0; j < columns; j += Kernel::kColumns) {
        typename Kernel::Task block = task;
        block.a = values + i * stride;
        block.a_stride = stride;
        block.b = slab + j * a.columns;
        block.c += (top + i) * task.c_stride + j;
        if (task.addend) block.addend += (top + i) * task.addend_stride + j;
        Kernel::run(block, std::min<int64_t>(Kernel::kRows, rows.rows - i),
                    std::min<int64_t>(Kernel::kColumns, columns - j));
      }
    }
  }
}

template <class T>
void multiply_block(const Product& product) {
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

  // Slabs of equal depth, so that the last is not too thin to pay for its pass over c.
  const int64_t passes = std::max<int64_t>(ceil_div(a.columns, kDepth), 1);
  const int64_t depth = ceil_div(a.columns, passes);
  const Scratch<T> slab(depth * round_up(c.columns, Microkernel<T>::kColumns));
  for (int64_t pass = 0; pass < passes; ++pass) {
    const int64_t k = std::min(pass * depth, a.columns);
    task.depth = std::min(depth, a.columns - k);
    pack_panels(b.block(k, 0, task.depth, c.columns), slab.data());
    multiply_slab<T>(a.block(0, k, c.rows, task.depth), slab, c.columns, task);
    add_to_c(T(1));
  }
  if (!in_place) c.store(task.c, task.c_stride);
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
    if (threads == 1 || count >= 8 * threads || area * product.a.columns < kLeastWork ||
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
  const BlockShape shape = choose_blocks(product, {Microkernel<T>::kRows, Microkernel<T>::kColumns},
                                         kSlabBytes / sizeof(T));
  const int64_t across = ceil_div(c.columns, shape.width);
  parallel_for_each(ceil_div(c.rows, shape.height) * across, [&](int64_t index) {
    const int64_t top = index / across * shape.height, left = index % across * shape.width;
    const int64_t height = std::min(shape.height, c.rows - top);
    const int64_t width = std::min(shape.width, c.columns - left);
    multiply_block<T>(product.block(top, left, height, width));
  });
}

#define INSTANTIATE(T) template void multiply_packed<T>(const Product&);
MAPDEV_FOR_EACH_COMPUTE_TYPE(INSTANTIATE)

}  // namespace mapdev::kernels
