// Conversions between the forms that sparse indices take: coordinates, positions and offsets.
#include "kernels/sparse/indices.h"

#include <numeric>

#include "kernels/engine/parallel.h"
#include "kernels/sparse/bounds.h"

namespace mapdev::kernels {
namespace {

int64_t count_batches(const Operand& offsets) { return offsets.numel() / offsets.size(-1); }

// The invariant that one matrix breaks, in the CPU's words, or an empty string.
std::string broken_invariant(const CheckCompressed& args, std::span<const int64_t> offsets,
                             std::span<const int64_t> plain) {
  const std::string major = args.by_rows ? "row" : "col", minor = args.by_rows ? "col" : "row";
  const std::string compressed = "c" + major + "_indices";
  if (std::ranges::any_of(plain, [&](int64_t i) { return i < 0 || i >= args.plain_size; })) {
    return "0 <= " + minor + "_indices < n" + minor + "s";
  }
  if (offsets.front() != 0) return compressed + "[..., 0] == 0";
  if (offsets.back() != std::ssize(plain)) return compressed + "[..., -1] == nnz";
  const auto is_bad_step = [&](int64_t a, int64_t b) { return b < a || b - a > args.plain_size; };
  if (std::ranges::adjacent_find(offsets, is_bad_step) != offsets.end()) {
    return "0 <= " + compressed + "[..., 1:] - " + compressed + "[..., :-1] <= n" + minor + "s";
  }
  for (size_t row = 0; row + 1 < offsets.size(); ++row) {
    const auto part = plain.subspan(offsets[row], offsets[row + 1] - offsets[row]);
    if (std::ranges::adjacent_find(part, std::greater_equal()) == part.end()) continue;
    return minor + "_indices[..., " + compressed + "[..., i - 1]:" + compressed +
           "[..., i]] for all i = 1, ..., n" + major +
           "s are sorted and distinct along the last dimension values";
  }
  return {};
}

}  // namespace

void run(const FlattenIndex& args, Operands operands) {
  int64_t* out = operands[0].data<int64_t>();
  const int64_t *index = operands[1].data<int64_t>(), *outer = operands[2].data<int64_t>();
  parallel_for(operands[0].numel(), kGrain, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      out[i] = (outer ? outer[i] * args.size : 0) + checked_index(index[i], args.dim, args.size);
    }
  });
}

void run(const GroupByRow&, Operands operands) {
  const std::span offsets(operands[0].data<int64_t>(), operands[0].numel());
  const std::span<const int64_t> rows(operands[2].data<int64_t>(), operands[2].numel());
  const int64_t row_count = std::ssize(offsets) - 1;
  std::ranges::fill(offsets, 0);
  if (!operands[1]) {
    if (!std::ranges::is_sorted(rows)) throw std::invalid_argument("the indices are not sorted");
    // Each row's last entry says where it ends, and an empty row ends with the one before it.
    for (size_t i = 0; i < rows.size(); ++i) {
      offsets[checked_index(rows[i], 0, row_count) + 1] = i + 1;
    }
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin(), std::ranges::max);
    return;
  }
  // A counting sort. Filling each row from its end moves its offset back to its start.
  for (const int64_t row : rows) ++offsets[checked_index(row, 0, row_count)];
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  int64_t* order = operands[1].data<int64_t>();
  for (int64_t i = std::ssize(rows) - 1; i >= 0; --i) order[--offsets[rows[i]]] = i;
}

void run(const ExpandOffsets&, Operands operands) {
  const int64_t entries = operands[0].size(-1), row_count = operands[1].size(-1) - 1;
  parallel_for_each(count_batches(operands[1]), [&](int64_t batch) {
    int64_t* rows = operands[0].data<int64_t>() + batch * entries;
    const int64_t* offsets = operands[1].data<int64_t>() + batch * (row_count + 1);
    if (offsets[0] != 0 || offsets[row_count] != entries) {
      throw std::out_of_range("compressed indices must run from 0 to " + std::to_string(entries) +
                              ", not from " + std::to_string(offsets[0]) + " to " +
                              std::to_string(offsets[row_count]));
    }
    const int64_t grain = grain_for(entries / (row_count + 1));
    parallel_for(row_count, grain, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const Segment segment = checked_segment(offsets, row, entries);
        std::fill_n(rows + segment.begin, segment.length(), row);
      }
    });
  });
}

void run(const CheckCompressed& args, Operands operands) {
  const size_t length = operands[0].size(-1), entries = operands[1].size(-1);
  for (int64_t batch = 0; batch < count_batches(operands[0]); ++batch) {
    const std::string broken =
        broken_invariant(args, {operands[0].data<int64_t>() + batch * length, length},
                         {operands[1].data<int64_t>() + batch * entries, entries});
    if (!broken.empty()) throw std::invalid_argument("`" + broken + "` is not satisfied.");
  }
}

}  // namespace mapdev::kernels
