#include "kernels/matmul/plan.h"

#include "kernels/engine/widen.h"
#include "kernels/matmul/pairs.h"

namespace mapdev::kernels {
namespace {

// Longer sums need summing in parts, which only the general methods do.
constexpr int64_t kDeepestStream = 32768;

int64_t compute_size(const Product& product) {
  int64_t size = 0;
  dispatch_all(product.c.dtype, [&]<class T> { size = sizeof(T); });
  return size;
}

bool widens_to_float(DType dtype) {
  return try_dispatch_widened<float>(dtype, []<class> {});
}

// Short sums would spend their time on adding up lanes.
bool suits_linear(const Product& product) {
  const Matrix &b = product.b, &c = product.c;
  const int64_t most_rows = b.dtype == DType::Int8 ? 16 : widens_to_float(b.dtype) ? 10 : 0;
  return compute_type(c.dtype) == DType::Float && b.row_stride == 1 && c.rows <= most_rows &&
         c.columns >= 16 && b.rows >= 256 && b.rows <= kDeepestStream;
}

// The sums cost a pass of their own, which a narrow or shallow product would feel.
bool suits_streamed(const Product& product) {
  const Matrix &b = product.b, &c = product.c;
  const DType type = compute_type(c.dtype);
  return (type == DType::Float ? widens_to_float(b.dtype)
                               : type == DType::Double && b.dtype == type) &&
         b.column_stride == 1 && c.rows > kFewRows && c.rows <= 40 &&
         c.columns >= std::max<int64_t>(128, 24 * c.rows) && b.rows >= 128 &&
         b.rows <= kDeepestStream;
}

bool suits_bytes(const Product& product) {
  // Where a lane holds four terms, they are signed. Unsigned ones wrap as a result of 8 bits does.
  const auto fits = [&](const Matrix& factor) {
    const bool may_be_unsigned = isa::kIntegerTerms == 2 || product.c.dtype == DType::UInt8;
    return factor.dtype == DType::Int8 || (factor.dtype == DType::UInt8 && may_be_unsigned);
  };
  return fits(product.a) && fits(product.b) && product.alpha.integer == 1 &&
         !product.addend.bytes && compute_type(product.c.dtype) == DType::Int32 &&
         std::min(product.c.rows, product.c.columns) > kFewRows;
}

bool suits_small(const Product& product) {
  const int64_t m = product.c.rows, n = product.c.columns, k = product.a.columns;
  const int64_t size = compute_size(product), pitch = round_up(n * size, isa::kBytes);
  // Matrices that need a cast are in the cache twice.
  const bool is_cast = product.c.dtype != compute_type(product.c.dtype);
  const int64_t room = is_cast && !can_multiply_in_pairs(product) ? kSmallBytes / 2 : kSmallBytes;
  return (n > kFewRows || k <= 16) && k <= 512 &&
         std::max({m * k * size, k * pitch, m * pitch}) <= room;
}

}  // namespace

Method choose_method(const Product& product) {
  const int64_t m = product.c.rows, n = product.c.columns, k = product.a.columns;
  if (suits_linear(product)) return Method::Linear;
  if (suits_streamed(product)) return Method::Streamed;
  if (suits_bytes(product)) return Method::Bytes;
  if (suits_small(product)) return Method::Small;
  if (n <= kFewRows) return Method::Dots;
  if (m <= kFewRows) return Method::FewRows;
  return k >= 2 * kFewestTermsInPiece && std::max(m, n) <= 192 ? Method::Pieces : Method::Packed;
}

bool is_better_turned(const Product& product) {
  const Matrix& c = product.c;
  const bool is_thin = std::min(c.rows, c.columns) <= kFewRows;
  return is_thin ? c.columns < c.rows : c.row_stride < c.column_stride;
}

bool is_batch_cheaper_to_turn(const Product& product) {
  // Transposing an element from memory takes about as long as using it in this many rows.
  constexpr int64_t kTranspositionCost = 10;
  const int64_t m = product.c.rows, n = product.c.columns, k = product.a.columns;
  if (product.b.row_stride != 1 || product.b.column_stride == 1) return false;
  const int64_t idle_rows = round_up(m, 64 / compute_size(product)) - m;
  return idle_rows * k * n + kTranspositionCost * m * (n + 4 * k) < kTranspositionCost * k * n;
}

// A deep slab makes few passes over c. A wide one makes few over a, which counts for more if each
// has to transpose it. All are equally deep, so that the last is not too thin to pay for its pass.
int64_t choose_depth(const Matrix& a, bool is_paired) {
  const int64_t deepest = a.column_stride == 1 ? 512 : 256;
  const int64_t total = std::max<int64_t>(is_paired ? ceil_div(a.columns, 2) : a.columns, 1);
  return ceil_div(total, ceil_div(total, deepest));
}

// Large blocks spend the least on packing, and many blocks let threads finish together.
BlockShape choose_blocks(const Product& product, BlockShape unit, int64_t depth, bool packs_b) {
  // Packing an element takes as long as using it in about this many rows or columns.
  constexpr int64_t kPackingCost = std::max(isa::kBytes, 32) / 2;
  constexpr int64_t kCheapToSplit = 2 * (12 * kPackingCost) * (12 * kPackingCost);
  // Bounds the float copy of a block of c that half types need.
  constexpr int64_t kTallestBlock = 1056;
  const int64_t slab_bytes = services.l2_cache_bytes / 2;
  const int64_t widest = slab_bytes / compute_size(product) / std::max<int64_t>(depth, 256);
  const int64_t m = product.c.rows, n = product.c.columns, threads = parallel_width();
  const auto cut = [&](int64_t down, int64_t across) {
    return BlockShape{std::min(m, round_up(ceil_div(m, down), unit.height)),
                      std::min(n, round_up(ceil_div(n, across), unit.width))};
  };
  // The time of the largest block, for each.
  const auto cost = [&](int64_t down, int64_t across) {
    const auto [height, width] = cut(down, across);
    return down * across * (height * width + kPackingCost * (height + width * packs_b));
  };
  int64_t down = ceil_div(m, kTallestBlock), across = ceil_div(n, widest);
  while (true) {
    const BlockShape shape = cut(down, across);
    const int64_t count = ceil_div(m, shape.height) * ceil_div(n, shape.width);
    const int64_t area = shape.height * shape.width;
    const bool can_shorten = shape.height > unit.height, can_narrow = shape.width > unit.width;
    if (threads == 1 || count >= 4 * threads || area * product.a.columns < kLeastSharedWork ||
        (count % threads == 0 && area < kCheapToSplit) || (!can_shorten && !can_narrow)) {
      return shape;
    }
    const bool would_shorten = cost(down + 1, across) <= cost(down, across + 1);
    ++(can_shorten && (would_shorten || !can_narrow) ? down : across);
  }
}

}  // namespace mapdev::kernels
