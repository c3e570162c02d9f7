#include "kernels/matmul/panels.h"

#include "kernels/engine/widen.h"
#include "kernels/matmul/pairs.h"

namespace mapdev::kernels {
namespace {

// Copies a few rows at a time, so that memory is read in long runs. The processor's prefetcher
// follows each of them, but cannot guess the jump to the next ones.
template <class T, class Stored>
void pack_rows(const Matrix& b, int64_t panels, T* slab) {
  constexpr int64_t kColumns = Microtile<T>::kColumns, kGroup = 4;
  const int64_t size = packed_panel_size<T>(b.rows), stride = b.row_stride;
  for (int64_t k = 0; k < b.rows; k += kGroup) {
    const int64_t height = std::min(kGroup, b.rows - k);
    for (int64_t panel = 0; panel < panels; ++panel) {
      T* to = slab + panel * size + k * kColumns;
      const Stored* from = reinterpret_cast<const Stored*>(b.at(k, 0)) + panel * kColumns;
      for (int64_t row = 0; row < height; ++row, to += kColumns, from += stride) {
#pragma GCC unroll 4
        for (int j = 0; j < kColumns; j += Vec<T>::kLanes) {
          if (j % kPadding<Stored> == 0) __builtin_prefetch(from + j + 2 * kGroup * stride, 0, 2);
          load_widened(from + j).store(to + j);
        }
      }
    }
  }
}

void pack_pairs(const Matrix& b, float* slab, int64_t pitch) {
  constexpr int64_t kColumns = Microtile<float>::kColumns;
  const int64_t size = packed_panel_size<float>(ceil_div(b.rows, 2));
  const int64_t group = b.column_stride == 1 ? 8 : b.rows;
  for (int64_t k = 0; k < b.rows; k += group) {
    for (int64_t left = 0; left < b.columns; left += kColumns) {
      const Matrix part =
          b.block(k, left, std::min(group, b.rows - k), std::min(kColumns, b.columns - left));
      load_pairs_of_rows(part, slab + left / kColumns * size + k / 2 * pitch, pitch);
    }
  }
}

}  // namespace

template <class T>
void pack_panels(const Matrix& b, T* slab, int64_t pitch, bool is_paired) {
  if constexpr (std::same_as<T, float>) {
    if (is_paired) return pack_pairs(b, slab, pitch);
  }
  constexpr int64_t kColumns = Microtile<T>::kColumns;
  const int64_t size = packed_panel_size<T>(b.rows), whole = b.columns / kColumns;
  const bool by_rows =
      b.column_stride == 1 && !b.conj &&
      try_dispatch_widened<T>(b.dtype, [&]<class Stored> { pack_rows<T, Stored>(b, whole, slab); });
  for (int64_t panel = by_rows ? whole : 0; panel * kColumns < b.columns; ++panel) {
    const int64_t width = std::min(kColumns, b.columns - panel * kColumns);
    if (width % Vec<T>::kLanes != 0) std::fill_n(slab + panel * size, b.rows * pitch, T(0));
    b.block(0, panel * kColumns, b.rows, width).load(slab + panel * size, pitch);
  }
}

template <class T>
KeptPanels<T>::KeptPanels(const Matrix& b, int64_t depth, bool is_paired) {
  constexpr int64_t kColumns = Microtile<T>::kColumns;
  const int64_t terms = is_paired ? 2 * depth : depth, passes = ceil_div(b.rows, terms);
  const int64_t panels = ceil_div(b.columns, kColumns);
  slab_size_ = panels * packed_panel_size<T>(depth);
  const Packing packing =
      b.packing(is_paired ? kPairedPanels : kPanels, depth, passes * slab_size_ * sizeof(T));
  slabs_ = find_packed<T>(packing, [&](T* slabs) {
    slabs_ = slabs;
    parallel_for_each(passes * panels, [&](int64_t index) {
      const int64_t pass = index / panels, left = index % panels * kColumns;
      const int64_t rows = std::min(terms, b.rows - pass * terms);
      pack_panels(b.block(pass * terms, left, rows, std::min(kColumns, b.columns - left)),
                  const_cast<T*>(at(pass, is_paired ? ceil_div(rows, 2) : rows, left)), kColumns,
                  is_paired);
    });
  });
}

#define INSTANTIATE(T)                                         \
  template void pack_panels(const Matrix&, T*, int64_t, bool); \
  template class KeptPanels<T>;
MAPDEV_FOR_EACH_COMPUTE_TYPE(INSTANTIATE)

}  // namespace mapdev::kernels
