// From elements to keys, and from the chosen indices back to elements.
#include "kernels/sort/keys.h"

#include <bit>

#include "kernels/engine/parallel.h"
#include "kernels/engine/scratch.h"

namespace mapdev::kernels {
namespace {

template <class T>
int64_t ascending_key(T x) {
  if constexpr (std::integral<T>) {
    return x;
  } else {
    // From sign and magnitude to two's complement, in which the two zeros meet.
    using Word = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
    constexpr Word kGreatest = std::numeric_limits<Word>::max();
    const Word bits = std::bit_cast<Word>(x), sign = bits >> (8 * sizeof(T) - 1);
    const Word key = ((bits & kGreatest) ^ sign) - sign;
    return x == x ? key : kGreatest;
  }
}

// Values come from the input, since a key has lost the sign of zero and the bits of NaN.
void pick_values(void* target, const void* slice, int64_t stride, SortOrder order, int item_size) {
  dispatch_size(item_size, [=]<class Item> {
    std::transform(order.begin(), order.end(), static_cast<Item*>(target),
                   [=](int64_t index) { return static_cast<const Item*>(slice)[index * stride]; });
  });
}

}  // namespace

void load_keys(const Flat& input, int64_t position, int64_t count, bool descending, int64_t* keys) {
  // UInt64 arrives as int64_t, but its highest bit is no sign.
  const int64_t flip = (descending ? -1 : 0) ^ (input.dtype() == DType::UInt64 ? INT64_MIN : 0);
  dispatch_real(input.dtype(), [&]<class T> {
    parallel_for(count, kSortChunk, [&](int64_t begin, int64_t end) {
      Tile<T> tile;
      for (; begin < end; begin += kTile) {
        const int64_t n = std::min(kTile, end - begin);
        const T* x = input.read(position + begin, n, tile.data());
        std::transform(x, x + n, keys + begin, [flip](T e) { return ascending_key(e) ^ flip; });
      }
    });
  });
}

std::optional<int64_t> nan_key(DType dtype) {
  if (compute_type(dtype) == DType::Float) return ascending_key(NAN);
  if (compute_type(dtype) == DType::Double) return ascending_key<double>(NAN);
  return std::nullopt;
}

void choose_from_slices(Operands operands, int dim, bool descending,
                        const std::function<void(SortKeys, SortOrder)>& choose) {
  const Operand &out = operands[0], &source = operands[2];
  const bool has_dims = source.ndim > 0;
  const int64_t length = has_dims ? source.size(dim) : 1, k = has_dims ? out.size(dim) : 1;
  const int64_t stride = has_dims ? source.stride(dim) : 0;
  const Order from = Order::along(source, dim);
  Order to(out);
  for (const int each : from.dims()) to.append(each);
  const Flat values(out, to), indices(operands[1], to), input(source, from);

  parallel_for(input.size() / length, grain_for(4 * length), [&](int64_t first, int64_t last) {
    const int64_t slices = last - first;
    const Scratch<int64_t> keys(slices * length), orders(slices * k);
    const Scratch<std::byte> picked(slices * k * source.item_size);
    load_keys(input, first * length, slices * length, descending, keys);
    for (int64_t slice = 0; slice < slices; ++slice) {
      const SortOrder order(orders + slice * k, k);
      choose(SortKeys(keys + slice * length, length), order);
      pick_values(picked + slice * k * source.item_size, input.address((first + slice) * length),
                  stride, order, source.item_size);
    }
    values.scatter(first * k, slices * k, picked);
    if (operands[1]) indices.scatter(first * k, slices * k, orders);
  });
}

}  // namespace mapdev::kernels
