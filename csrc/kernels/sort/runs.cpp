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
  const auto row_at = [&](int64_t place) { return keys + (order ? order[place] : place) * width; };
  parallel_for(rows - 1, grain_for(width), [&](int64_t begin, int64_t end) {
    for (int64_t place = begin; place < end; ++place) {
      const int64_t *row = row_at(place), *next = row_at(place + 1);
      bool differs = false;
      for (int64_t i = 0; i < width; ++i) differs |= (row[i] != next[i]) | (row[i] == nan);
      bounds[place + 1] = differs;
    }
  });
}

}  // namespace mapdev::kernels
