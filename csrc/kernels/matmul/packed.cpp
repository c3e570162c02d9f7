// The general matrix product. Each thread takes a block of c. It packs a slab of b, which then
// stays in its L2 cache, and runs the microkernel over it with a few rows of a that stay in L1.
#include "kernels/engine/scratch.h"
#include "kernels/matmul/pairs.h"
#include "kernels/matmul/panels.h"
#include "kernels/matmul/plan.h"

namespace mapdev::kernels {
namespace {

// Rows of a that are transposed at once, or of c that an epilogue takes: a multiple of each
// microkernel's, and whole cache lines of a column-major matrix.
constexpr int64_t kBandRows = 48;

// How all blocks of one product are summed.
template <class T>
struct Passes {
  int64_t depth;
  bool is_paired;
  KeptPanels<T> kept;
};

// Runs the microkernel over all of `a` and one slab, which `whole` describes but for `a`.
template <class T>
void multiply_slab(const Matrix& a, const DirectProduct<T>& whole, const EpilogueView& epilogue) {
  const T* const in_place = a.direct<T>();
  const int64_t height = in_place || a.column_stride != 1  ? kBandRows
                         : whole.columns <= Vec<T>::kLanes ? Microtile<T>::kNarrowRows
                                                           : Microtile<T>::kRows;
  DirectProduct<T> part = whole;
  part.a_stride = in_place ? a.row_stride : padded_pitch<T>(whole.depth);
  const Scratch<T> buffer(in_place ? 0 : 2 * height * part.a_stride);
  for (int64_t top = 0; top < a.rows; top += part.rows) {
    // A last row or two would wait for each FMA, so they join the band before them.
    part.rows = a.rows - top <= height + 2 ? a.rows - top : height;
    part.a = in_place ? in_place + top * a.row_stride : buffer.data();
    part.c = whole.c + top * whole.c_stride;
    if (whole.narrow_c)
      part.narrow_c.elements = whole.narrow_c.elements + top * whole.narrow_c.stride;
    if (whole.addend) part.addend = whole.addend + top * whole.addend_stride;
    const Matrix rows = a.block(top, 0, part.rows, a.columns);
    if constexpr (std::same_as<T, float>) {
      if (whole.is_paired) load_pairs_of_columns(rows, buffer, part.a_stride);
    }
    if (!in_place && !whole.is_paired) rows.load(buffer.data(), part.a_stride);
    multiply_direct(part);
    epilogue.from(top, 0).apply(part.rows, part.columns);
  }
}

// `left` is the block's first column in the kept panels.
template <class T>
void multiply_block(const Product& product, const Passes<T>& passes, int64_t left) {
  constexpr int64_t kColumns = Microtile<T>::kColumns;
  const auto& [depth, is_paired, kept] = passes;
  const Matrix &a = product.a, &c = product.c, &addend = product.addend;
  T* const in_place = c.direct<T>();
  const int64_t pitch = padded_pitch<T>(c.columns);
  const Scratch<T> sums(in_place ? 0 : c.rows * pitch);
  const Scratch<T> slab(kept ? 0 : packed_panel_size<T>(depth) * ceil_div(c.columns, kColumns));
  // A lone narrow panel has no gaps, or it would reach only some of the cache's sets.
  const int64_t panel_pitch = std::min(kColumns, round_up(c.columns, Vec<T>::kLanes));
  DirectProduct<T> pass{.rows = c.rows,
                        .columns = c.columns,
                        .b_stride = kept ? kColumns : panel_pitch,
                        .c = in_place ? in_place : sums.data(),
                        .c_stride = in_place ? c.row_stride : pitch,
                        .alpha = value_of<T>(product.alpha),
                        .is_paired = is_paired};

  const auto add_to_c = [&](T factor) {
    pass.addend = pass.c;
    pass.addend_stride = pass.c_stride;
    pass.beta = factor;
  };
  if (addend.bytes) {
    add_to_c(value_of<T>(product.beta));
    if (const T* bias = addend.direct<T>()) {
      pass.addend = bias;
      pass.addend_stride = addend.row_stride;
    } else {
      addend.load(pass.c, pass.c_stride);
    }
  }

  // An empty sum still takes one pass, for the addend.
  const int64_t step = is_paired ? 2 * depth : depth;
  for (int64_t k = 0; k < std::max<int64_t>(a.columns, 1); k += step) {
    const Product some = product.terms(k, std::min(step, a.columns - k));
    pass.depth = is_paired ? ceil_div(some.b.rows, 2) : some.b.rows;
    pass.panel_stride = packed_panel_size<T>(pass.depth);
    pass.b = kept ? kept.at(k / step, pass.depth, left) : slab.data();
    if (!kept) pack_panels(some.b, slab.data(), panel_pitch, is_paired);
    const bool is_last = k + step >= a.columns;
    if (is_last) pass.narrow_c = HalfRows::of(c);
    const bool writes_c = is_last && (in_place || pass.narrow_c);
    multiply_slab(some.a, pass, writes_c ? product.epilogue : EpilogueView());
    add_to_c(T(1));
  }
  if (in_place || pass.narrow_c) return;
  c.store(pass.c, pass.c_stride);
  product.epilogue.apply(c.rows, c.columns);
}

template <class T>
void multiply_in_blocks(const Product& product, const Passes<T>& passes) {
  const Matrix& c = product.c;
  const BlockShape shape = choose_blocks(product, {Microtile<T>::kRows, Microtile<T>::kColumns},
                                         passes.depth, /*packs_b=*/!passes.kept);
  const int64_t across = ceil_div(c.columns, shape.width);
  parallel_for_each(ceil_div(c.rows, shape.height) * across, [&](int64_t index) {
    const int64_t top = index / across * shape.height, left = index % across * shape.width;
    const int64_t height = std::min(shape.height, c.rows - top);
    const int64_t width = std::min(shape.width, c.columns - left);
    multiply_block<T>(product.block(top, left, height, width), passes, left);
  });
}

}  // namespace

// With a kept copy, transposed or neither, each element is the same sum.
template <class T>
void multiply_packed(const Product& product) {
  const Matrix& b = product.b;
  const bool is_paired = can_multiply_in_pairs(product);
  Passes<T> passes{choose_depth(product.a, is_paired), is_paired};
  // A copy that is wider than its source takes longer to fetch, which a few rows would wait for.
  const bool is_worth_keeping = b.item_size == sizeof(T) || is_paired || product.c.rows >= 32;
  if (Microtile<T>::kTuned && product.may_keep_b && is_worth_keeping && b.rows > 0) {
    passes.kept = KeptPanels<T>(b, passes.depth, is_paired);
  }
  const bool turns = !passes.kept && Microtile<T>::kTuned && is_batch_cheaper_to_turn(product);
  multiply_in_blocks<T>(turns ? product.transposed() : product, passes);
}

// If blocks of a small c were shared out, each thread would pack nearly all of a and b. So the
// threads share the terms instead, in pieces that follow from the shapes alone.
template <class T>
void multiply_in_pieces(const Product& product) {
  const int64_t m = product.c.rows, n = product.c.columns, k = product.a.columns;
  const int64_t pieces = std::bit_floor<uint64_t>(std::min(k / kFewestTermsInPiece, kMostPieces));
  const int64_t pitch = round_up(n, kPadding<T>), size = m * pitch;
  const Scratch<T> sums(pieces * size);
  for_each_product(pieces, m * n * k / pieces, [&](int64_t piece) {
    const int64_t first = k * piece / pieces;
    const Product some = product.terms(first, k * (piece + 1) / pieces - first);
    multiply_packed<T>({some.a, some.b, Matrix::row_major<T>(sums + piece * size, m, n, pitch)});
  });
  parallel_for(m, grain_for(pieces * n), [&](int64_t top, int64_t bottom) {
    for (int64_t i = top; i < bottom; ++i) {
      T* const row = sums + i * pitch;
      for (const T* part = row + size; part < row + pieces * size; part += size) {
        for (int64_t j = 0; j < n; ++j) row[j] += part[j];
      }
    }
    store_sums(product.block(top, 0, bottom - top, n), sums + top * pitch, pitch);
  });
}

#define INSTANTIATE(T)                              \
  template void multiply_packed<T>(const Product&); \
  template void multiply_in_pieces<T>(const Product&);
MAPDEV_FOR_EACH_COMPUTE_TYPE(INSTANTIATE)

}  // namespace mapdev::kernels
