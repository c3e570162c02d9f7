// kthvalue, median and mode: the kernels that choose one element of each slice.
#include <array>
#include <bit>

#include "kernels/engine/scratch.h"
#include "kernels/sort/keys.h"
#include "kernels/sort/sort.h"

namespace mapdev::kernels {
namespace {

constexpr int64_t kWorthSorting = 24;  // Up to this length, a sort is faster than a selection.

// Radix selection: cuts the keys' range into 256 buckets and keeps the one that holds `rank`, until
// one value is left. Returns that key, and how many of its equals come before the one sought.
std::pair<int64_t, int64_t> select_key(SortKeys keys, int64_t rank) {
  const Scratch<int64_t> buffer(keys.size());
  while (true) {
    int64_t least = INT64_MAX, greatest = INT64_MIN;
    for (const int64_t key : keys) least = std::min(least, key), greatest = std::max(greatest, key);
    if (least == greatest) return {least, rank};
    const int shift = std::max<int>(std::bit_width(uint64_t(greatest - least)), 8) - 8;
    const auto bucket = [=](int64_t key) { return uint64_t(key - least) >> shift; };

    std::array<int64_t, 256> counts{};
    for (const int64_t key : keys) ++counts[bucket(key)];
    uint64_t wanted = 0;
    while (rank >= counts[wanted]) rank -= counts[wanted++];
    int64_t *const kept = buffer, *end = kept;
    for (const int64_t key : keys) *end = key, end += bucket(key) == wanted;
    keys = SortKeys(kept, end);
  }
}

// The index of the key that a stable sort would put at `rank`.
int64_t index_of_rank(SortKeys keys, int64_t rank) {
  if (keys.size() <= kWorthSorting) {
    int64_t order[kWorthSorting];
    find_order(keys, SortOrder(order, rank + 1));
    return order[rank];
  }
  auto [key, earlier] = select_key(keys, rank);
  int64_t index = 0;
  while ((earlier -= keys[index] == key) >= 0) ++index;
  return index;
}

// The CPU reports whichever occurrence of the mode std::sort leaves last, and gradients flow there.
// The same sort makes the same choice.
int64_t index_of_mode(SortKeys keys, std::optional<int64_t> nan) {
  const int64_t length = keys.size();
  const Scratch<SortItem> buffer(length);
  SortItem* const items = buffer;
  for (int64_t i = 0; i < length; ++i) items[i] = {keys[i], i};
  std::sort(items, items + length, [](SortItem a, SortItem b) { return a.first < b.first; });
  int64_t best = 0;
  for (int64_t i = 1, run = 1, longest = 1; i < length && items[i].first != nan; ++i) {
    run = items[i].first == items[i - 1].first ? run + 1 : 1;
    if (run > longest) longest = run, best = i;
  }
  return items[best].second;
}

}  // namespace

void run(const KthValue& args, Operands operands) {
  choose_from_slices(operands, args.dim, false, [&](SortKeys keys, SortOrder chosen) {
    chosen[0] = index_of_rank(keys, args.rank);
  });
}

void run(const Median& args, Operands operands) {
  const std::optional<int64_t> nan = nan_key(operands[2].dtype);
  choose_from_slices(operands, args.dim, false, [&](SortKeys keys, SortOrder chosen) {
    const int64_t nans = nan ? std::ranges::count(keys, *nan) : 0, numbers = keys.size() - nans;
    const bool is_nan = args.skips_nan ? numbers == 0 : nans > 0;
    chosen[0] = index_of_rank(keys, is_nan ? numbers : (numbers - 1) / 2);
  });
}

void run(const Mode& args, Operands operands) {
  const std::optional<int64_t> nan = nan_key(operands[2].dtype);
  choose_from_slices(operands, args.dim, false, [&](SortKeys keys, SortOrder chosen) {
    chosen[0] = index_of_mode(keys, nan);
  });
}

}  // namespace mapdev::kernels
