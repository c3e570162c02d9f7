// The heart of unique: which rows differ from the one before, in sorted or in the given order.
#include <numeric>

#include "kernels/engine/parallel.h"
#include "kernels/engine/scratch.h"
#include "kernels/sort/keys.h"
#include "kernels/sort/sort.h"

namespace mapdev::kernels {
namespace {

// In lexicographic order.
void sort_rows(const int64_t* keys, int64_t width, SortOrder order) {
  if (width == 1) return find_order(SortKeys(keys, order.size()), order);
  std::iota(order.begin(), order.end(), int64_t{0});
  std::sort(order.begin(), order.end(), [=](int64_t a, int64_t b) {
    const int64_t *row = keys + a * width, *end = row + width;
    const auto [own, other] = std::mismatch(row, end, keys + b * width);
    return own == end ? a < b : *own < *other;
  });
}

// Whether the row at each place differs from the one before. `Width` may be a constant.
template <class Width>
void compare_rows(bool* differs, const int64_t* keys, Width width, const int64_t* order,
                  std::optional<int64_t> nan, int64_t begin, int64_t end) {
  const auto row_at = [=](int64_t place) { return keys + (order ? order[place] : place) * width; };
  for (int64_t place = begin; place < end; ++place) {
    const int64_t *row = row_at(place), *before = row_at(place - 1);
    bool found = false;
    for (int64_t i = 0; i < width; ++i) found |= (row[i] != before[i]) | (row[i] == nan);
    differs[place] = found;
  }
}

}  // namespace

void run(const FindRuns&, Operands operands) {
  const Operand& matrix = operands[2];
  const int64_t rows = matrix.size(0), width = matrix.size(1);
  bool* const bounds = operands[0].data<bool>();
  int64_t* const order = operands[1].data<int64_t>();
  bounds[0] = bounds[rows] = true;
  if (rows == 0) return;

  const Scratch<int64_t> keys(rows * width);
  load_keys(Flat(matrix), 0, rows * width, false, keys);
  if (order) sort_rows(keys, width, SortOrder(order, rows));
  const std::optional<int64_t> nan = nan_key(matrix.dtype);
  parallel_for(rows - 1, grain_for(width), [&](int64_t begin, int64_t end) {
    const auto compare = [&](auto n) {
      compare_rows(bounds, keys, n, order, nan, begin + 1, end + 1);
    };
    width == 1 ? compare(std::integral_constant<int64_t, 1>()) : compare(width);
  });
}

}  // namespace mapdev::kernels
