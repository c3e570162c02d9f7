// sort and topk. Elements become unsigned keys that order as they should, so one radix sort and one
// selection serve every dtype and both directions.
#include "kernels/sort/sort.h"

#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "kernels/engine/flat.h"
#include "kernels/engine/parallel.h"
#include "kernels/engine/scratch.h"

namespace mapdev::kernels {
namespace {

// Threads share a slice in chunks of this many elements.
constexpr int64_t kSortChunk = 32768;

struct SortItem {
  uint64_t key;
  int64_t index;

  bool operator<(const SortItem& other) const {
    return key != other.key ? key < other.key : index < other.index;
  }
};

template <class T>
uint64_t ascending_key(T x) {
  using Word = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  constexpr Word kSign = Word{1} << (8 * sizeof(T) - 1);
  const Word bits = std::bit_cast<Word>(x);
  if constexpr (std::integral<T>) return bits ^ kSign;
  // From sign and magnitude to an offset from the middle, where the two zeros meet.
  const Word magnitude = bits & ~kSign;
  return x != x ? ~Word{0} : bits & kSign ? kSign - magnitude : kSign + magnitude;
}

// The input, slice after slice, as keys that are to ascend.
struct SortKeys {
  Flat input;
  bool descending;

  // Calls `body(index, key)` for each element in [begin, end) of the slice at `start`.
  template <class Body>
  void for_each(int64_t start, int64_t begin, int64_t end, Body body) const {
    Tile<uint64_t> tile;
    uint64_t* const keys = tile;
    for (; begin < end; begin += kTile) {
      const int64_t count = std::min(kTile, end - begin);
      load(start + begin, count, keys);
      for (int64_t i = 0; i < count; ++i) body(begin + i, keys[i]);
    }
  }

  void load(int64_t position, int64_t count, uint64_t* __restrict keys) const {
    // UInt64 arrives as int64_t, and its highest bit is no sign.
    const uint64_t flip =
        (descending ? ~uint64_t{0} : 0) ^ uint64_t { input.dtype() == DType::UInt64 } << 63;
    dispatch_real(input.dtype(), [&]<class T> {
      Tile<T> tile;
      const T* x = input.read(position, count, tile.data());
      for (int64_t i = 0; i < count; ++i) keys[i] = ascending_key(x[i]) ^ flip;
    });
  }
};

void insertion_sort(SortItem* items, int64_t count) {
  for (int64_t i = 1; i < count; ++i) {
    const SortItem item = items[i];
    int64_t place = i;
    for (; place > 0 && item.key < items[place - 1].key; --place) items[place] = items[place - 1];
    items[place] = item;
  }
}

// Moves the items to `target`, in the order of one byte of `key - least`. Each chunk counts its
// digits, which tells it where its own items go.
void radix_pass(SortItem* target, const SortItem* items, int64_t count, uint64_t least, int shift) {
  const auto digit = [=](const SortItem& item) { return uint8_t((item.key - least) >> shift); };
  const int64_t chunks = ceil_div(count, kSortChunk);
  const Scratch<std::array<int64_t, 256>> places(chunks);
  parallel_for(count, kSortChunk, [&, digit, items](int64_t begin, int64_t end) {
    std::array<int64_t, 256> counts{};
    for (int64_t i = begin; i < end; ++i) ++counts[digit(items[i])];
    places[begin / kSortChunk] = counts;
  });
  for (int64_t value = 0, total = 0; value < 256; ++value) {
    for (int64_t chunk = 0; chunk < chunks; ++chunk) {
      total += std::exchange(places[chunk][value], total);
    }
  }
  parallel_for(count, kSortChunk, [&](int64_t begin, int64_t end) {
    std::array<int64_t, 256> next = places[begin / kSortChunk];
    const auto digit_of = digit;
    SortItem* const to = target;
    for (const SortItem item : std::span(items + begin, items + end))
      to[next[digit_of(item)]++] = item;
  });
}

// Sorts stably, and returns whichever of the two arrays the result is in.
SortItem* sort_items(SortItem* items, SortItem* spare, int64_t count) {
  if (count <= 64) {
    insertion_sort(items, count);
    return items;
  }
  // A byte in which no key differs from the least needs no pass. Narrow types have many.
  uint64_t least = items[0].key, differing = 0;
  for (int64_t i = 0; i < count; ++i) least = std::min(least, items[i].key);
  for (int64_t i = 0; i < count; ++i) differing |= items[i].key - least;
  for (int shift = 0; shift < 64; shift += 8) {
    if (uint8_t(differing >> shift) == 0) continue;
    radix_pass(spare, items, count, least, shift);
    std::swap(items, spare);
  }
  return items;
}

// Leaves the first `k` of a slice, sorted, in `best`, which has room for 2k from each chunk.
// A chunk collects whatever beats its k-th best so far, and soon hardly anything does.
void select_items(const SortKeys& keys, int64_t start, int64_t length, int64_t k, SortItem* best) {
  const int64_t chunks = ceil_div(length, kSortChunk);
  const Scratch<int64_t> counts(chunks);
  parallel_for(length, kSortChunk, [&](int64_t begin, int64_t end) {
    SortItem* const own = best + begin / kSortChunk * 2 * k;
    int64_t count = 0;
    uint64_t bar = 0;
    keys.for_each(start, begin, end, [&](int64_t index, uint64_t key) {
      if (key >= bar && index >= begin + 2 * k) [[likely]] {
        return;
      }
      own[count++] = {key, index};
      if (count < 2 * k) return;
      std::nth_element(own, own + k - 1, own + count);
      bar = own[k - 1].key;
      count = k;
    });
    counts[begin / kSortChunk] = count;
  });
  SortItem* last = best + counts[0];
  for (int64_t chunk = 1; chunk < chunks; ++chunk) {
    std::memmove(last, best + chunk * 2 * k, counts[chunk] * sizeof(SortItem));
    last += counts[chunk];
  }
  std::nth_element(best, best + k - 1, last);
  std::sort(best, best + k);
}

}  // namespace

void run(const Sort& args, Operands operands) {
  const Operand &values = operands[0], &input = operands[2];
  const int64_t length = input.ndim ? input.size(args.dim) : 1;
  const int64_t k = input.ndim ? values.size(args.dim) : 1;
  const Order from = Order::along(input, args.dim);
  Order to(values);
  for (const int dim : from.dims()) to.append(dim);
  const SortKeys keys{Flat(input, from), args.descending};
  const Flat sorted(values, to), indices(operands[1], to);
  const bool selects = 16 * k <= std::min(length, kSortChunk);
  const int64_t room = selects ? ceil_div(length, kSortChunk) * 2 * k : 2 * length;

  const int64_t slices = sorted.size() / k, work = selects ? length : 8 * length;
  parallel_for(slices, grain_for(work), [&](int64_t first, int64_t last) {
    const Scratch<SortItem> items(room);
    const Scratch<int64_t> order(k);
    const Scratch<std::byte> picked(k * input.item_size);
    for (int64_t slice = first; slice < last; ++slice) {
      const int64_t start = slice * length;
      const SortItem* result = items;
      if (selects) {
        select_items(keys, start, length, k, items);
      } else {
        parallel_for(length, kSortChunk, [&](int64_t begin, int64_t end) {
          keys.for_each(start, begin, end, [to = items.data()](int64_t index, uint64_t key) {
            to[index] = {key, index};
          });
        });
        result = sort_items(items, items + length, length);
      }

      // Values come from the input, since a key has lost the sign of zero and the bits of NaN.
      dispatch_size(input.item_size, [&]<class Item> {
        const Item* source = reinterpret_cast<const Item*>(keys.input.address(start));
        const int64_t stride = length > 1 ? input.stride(args.dim) : 0;
        Item* const target = reinterpret_cast<Item*>(picked.data());
        for (int64_t i = 0, *index = order; i < k; ++i) {
          index[i] = result[i].index;
          target[i] = source[index[i] * stride];
        }
      });
      sorted.scatter(slice * k, k, picked);
      indices.scatter(slice * k, k, order);
    }
  });
}

}  // namespace mapdev::kernels
