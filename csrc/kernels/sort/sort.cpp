// sort and topk: a method for short slices, one for long ones, and two for the first few places.
#include "kernels/sort/sort.h"

#include <array>
#include <utility>

#include "kernels/engine/parallel.h"
#include "kernels/engine/scratch.h"
#include "kernels/engine/vec.h"
#include "kernels/sort/keys.h"

namespace mapdev::kernels {
namespace {

constexpr int64_t kShortSlice = 96;  // Up to here, comparing all pairs is the fastest sort.
constexpr int64_t kFewPlaces = 64;   // Up to here, the best so far are kept in order.

// A key's place is the number of keys that precede it, which takes no branch to find.
void sort_by_counting(SortKeys keys, SortOrder order) {
  using V = Vec<int64_t>;
  const int64_t length = keys.size();
  int64_t sorted[kShortSlice];
  for_each_vec<int64_t>(length, [&](int64_t first, auto count) {
    const V own = V::load(&keys[first], count), index = lane_numbers<int64_t>() + first;
    V place = 0;
    for (int64_t i = 0; i < length; ++i) {
      place -= ((keys[i] < own) | ((keys[i] == own) & (i < index))).native;
    }
    for (int lane = 0; lane < count; ++lane) sorted[place[lane]] = first + lane;
  });
  std::copy_n(sorted, order.size(), order.begin());
}

// `key` is the distance from the least key.
template <class Word>
struct RadixItem {
  Word key, index;
};

// Moves the items to `target`, in the order of one byte of their keys. Each chunk counts its
// digits, which tells it where its own items go.
template <class Item>
void radix_pass(Item* target, const Item* items, int64_t count, int shift) {
  const auto digit = [=](const Item& item) { return uint8_t(item.key >> shift); };
  const int64_t chunks = ceil_div(count, kSortChunk);
  const Scratch<std::array<int64_t, 256>> places(chunks);
  parallel_for(count, kSortChunk, [&](int64_t begin, int64_t end) {
    std::array<int64_t, 256> counts{};
    for (const Item& item : std::span(items + begin, items + end)) ++counts[digit(item)];
    places[begin / kSortChunk] = counts;
  });
  for (int64_t value = 0, total = 0; value < 256; ++value) {
    for (int64_t chunk = 0; chunk < chunks; ++chunk) {
      total += std::exchange(places[chunk][value], total);
    }
  }
  parallel_for(count, kSortChunk, [&](int64_t begin, int64_t end) {
    std::array<int64_t, 256> next = places[begin / kSortChunk];
    std::for_each(items + begin, items + end,
                  [&next, target, digit](Item item) { target[next[digit(item)]++] = item; });
  });
}

template <class Word>
void sort_by_radix(SortKeys keys, SortOrder order, int64_t least, uint64_t differing) {
  const int64_t length = keys.size();
  const Scratch<RadixItem<Word>> first(length), second(length);
  RadixItem<Word>*items = first, *spare = second;
  for (int64_t i = 0; i < length; ++i) items[i] = {Word(keys[i] - least), Word(i)};
  for (int shift = 0; shift < 64; shift += 8) {
    // A byte in which no key differs from the least needs no pass. Narrow types have many.
    if (uint8_t(differing >> shift) == 0) continue;
    radix_pass(spare, items, length, shift);
    std::swap(items, spare);
  }
  for (size_t i = 0; i < order.size(); ++i) order[i] = items[i].index;
}

// Items of half the size move twice as fast, and most keys and indices fit them.
void sort_by_radix(SortKeys keys, SortOrder order) {
  const int64_t least = std::ranges::min(keys);
  uint64_t differing = 0;
  for (const int64_t key : keys) differing |= key - least;
  if ((differing | keys.size()) >> 32)
    return sort_by_radix<uint64_t>(keys, order, least, differing);
  sort_by_radix<uint32_t>(keys, order, least, differing);
}

// Both selections look only at keys that beat the k-th best so far, and soon hardly any do.

void select_by_insertion(SortKeys keys, SortOrder order) {
  const int64_t k = order.size();
  const auto insert = [&](int64_t index, int64_t place) {
    const int64_t key = keys[index];
    for (; place > 0 && key < keys[order[place - 1]]; --place) order[place] = order[place - 1];
    order[place] = index;
  };
  for (int64_t i = 0; i < k; ++i) insert(i, i);
  for (int64_t i = k, bar = keys[order.back()]; i < std::ssize(keys); ++i) {
    if (keys[i] < bar) [[unlikely]] {
      insert(i, k - 1);
      bar = keys[order.back()];
    }
  }
}

void select_by_halving(SortKeys keys, SortOrder order) {
  const int64_t k = order.size();
  const Scratch<SortItem> buffer(2 * k);
  SortItem* const best = buffer;
  int64_t count = 0;
  for (int64_t i = 0, bar = 0; i < std::ssize(keys); ++i) {
    if (keys[i] >= bar && i >= 2 * k) continue;
    best[count++] = {keys[i], i};
    if (count < 2 * k) continue;
    std::nth_element(best, best + k - 1, best + count);
    bar = best[k - 1].first, count = k;
  }
  std::sort(best, best + count);
  for (int64_t i = 0; i < k; ++i) order[i] = best[i].second;
}

}  // namespace

void find_order(SortKeys keys, SortOrder order) {
  if (8 * order.size() <= keys.size()) {
    order.size() <= kFewPlaces ? select_by_insertion(keys, order) : select_by_halving(keys, order);
  } else {
    keys.size() <= kShortSlice ? sort_by_counting(keys, order) : sort_by_radix(keys, order);
  }
}

void run(const Sort& args, Operands operands) {
  choose_from_slices(operands, args.dim, args.descending, find_order);
}

}  // namespace mapdev::kernels
