// searchsorted, bucketize and isin, each a bisection for a tile of values at a time.
#include "kernels/index/search.h"

#include "kernels/engine/flat.h"
#include "kernels/engine/parallel.h"
#include "kernels/index/bisect.h"

namespace mapdev::kernels {
namespace {

// Calls `body(position, values, count, results)` on tiles of the values that never cross a multiple
// of `row`, and stores the results.
template <class T, class Result, class Body>
void search_tiles(Operands operands, int64_t row, Body body) {
  const Flat out(operands[0]), values(operands[1]);
  parallel_for(out.size(), 4 * kTile, [&](int64_t begin, int64_t end) {
    Tile<T> tile;
    Tile<Result> results;
    for (int64_t count; begin < end; begin += count) {
      count = std::min({kTile, end - begin, row - begin % row});
      body(begin, values.read(begin, count, tile.data()), count, results.data());
      out.store(begin, count, results.data());
    }
  });
}

// NaN sorts last but is less than nothing, so it would lead a bisection astray.
template <class T>
int64_t count_before_nans(const T* sorted, int64_t size) {
  return std::partition_point(sorted, sorted + size, [](T x) { return x == x; }) - sorted;
}

}  // namespace

void run(const SearchSorted& args, Operands operands) {
  const Operand &values = operands[1], &sequences = operands[2];
  const int64_t size = sequences.size(-1);
  const int64_t row = sequences.ndim == 1 ? values.numel() : values.size(-1);
  dispatch_real(sequences.dtype, [&]<class T> {
    search_tiles<T, int64_t>(operands, row,
                             [&](int64_t position, const T* tile, int64_t count, int64_t* places) {
                               bisect(sequences.data<T>() + position / row * size, size, tile,
                                      count, args.right, places);
                             });
  });
}

void run(const IsIn& args, Operands operands) {
  const Operand& set = operands[2];
  dispatch_real(set.dtype, [&]<class T> {
    const T* members = set.data<T>();
    const bool is_sorted = set.numel() > IsIn::kMostUnsorted;
    const int64_t size = is_sorted ? count_before_nans(members, set.numel()) : set.numel();
    const auto test = [&](int64_t, const T* values, int64_t count, int32_t* answers) {
      const int32_t if_found = !args.invert;
      std::fill_n(answers, count, args.invert);
      if (is_sorted) {
        Tile<int64_t> places;
        bisect(members, size, values, count, /*right=*/false, places.data());
        for (int64_t i = 0; i < count; ++i) {
          if (places[i] < size && members[places[i]] == values[i]) answers[i] = if_found;
        }
        return;
      }
      for (const T member : std::span(members, size)) {
        for (int64_t i = 0; i < count; ++i)
          answers[i] = values[i] == member ? if_found : answers[i];
      }
    };
    search_tiles<T, int32_t>(operands, operands[1].numel(), test);
  });
}

}  // namespace mapdev::kernels
