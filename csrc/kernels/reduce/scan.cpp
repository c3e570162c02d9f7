// Running sums and products. Each is accumulated in order and in the widest type of its kind, as on
// the CPU, so threads and lanes take different slices and never parts of one.
#include "kernels/reduce/scan.h"

#include <functional>

#include "kernels/engine/parallel.h"
#include "kernels/engine/vec.h"
#include "kernels/reduce/cast_input.h"

namespace mapdev::kernels {
namespace {

template <class T>
using Running = std::conditional_t<std::same_as<T, float>, double, T>;

// The operands as arrays of shape [outer, length, columns], scanned along the middle dimension.
struct ScanShape {
  ScanShape(const Operand& out, int scanned) : order(Order::by_stride(out)) {
    if (out.ndim > 0) length = out.size(scanned);
    for (const int dim : order.dims()) columns = dim == scanned ? 1 : columns * out.size(dim);
  }

  Order order;
  int64_t length = 1, columns = 1;
};

template <class T, class Combine>
Running<T> scan_run(Running<T> total, const T* x, T* y, int64_t count, Combine combine) {
  int64_t i = 0;
  // Pairing halves the chain of dependent steps. Only a wider total can hide the change of order.
  for (; !std::same_as<T, Running<T>> && i + 2 <= count; i += 2) {
    const Running<T> first = x[i], second = x[i + 1];
    y[i] = combine(total, first);
    y[i + 1] = total = combine(total, combine(first, second));
  }
  for (; i < count; ++i) y[i] = total = combine(total, Running<T>(x[i]));
  return total;
}

// The slices lie end to end. A tile may hold many of them, or a part of one.
template <class T, class Combine>
void scan_rows(const Flat& out, const CastInput<T>& input, int64_t length, Combine combine) {
  parallel_for(out.size(), length * grain_for(length), [&](int64_t begin, int64_t end) {
    Tile<T> tile;
    Running<T> carried = 0;
    for (int64_t position = begin; position < end; position += kTile) {
      const int64_t count = std::min(kTile, end - position);
      const T* x = input.read(position, count, tile);
      T* y = out.destination(position, count, tile.data());
      Running<T> total = carried;
      for (int64_t i = 0, left = (length - position % length) % length; i < count;) {
        if (left == 0) {
          y[i] = total = x[i];
          ++i, left = length - 1;
        }
        const int64_t stop = std::min(count, i + left);
        left -= stop - i;
        total = scan_run(total, x + i, y + i, stop - i, combine);
        i = stop;
      }
      carried = total;
      out.store(position, count, y);
    }
  });
}

// The slices lie side by side, and a strip of them advances a row at a time.
template <class T, class Combine>
void scan_columns(const Flat& out, const CastInput<T>& input, int64_t length, int64_t columns,
                  Combine combine) {
  const int64_t width = std::min(columns, kTile / 2), strips = ceil_div(columns, width);
  const int64_t planes = out.size() / (length * columns);
  parallel_for(planes * strips, grain_for(length * width), [&](int64_t begin, int64_t end) {
    Tile<T> tile;
    Tile<Running<T>> running;
    Running<T>* const totals = running;
    for (int64_t task = begin; task < end; ++task) {
      const int64_t column = task % strips * width, count = std::min(width, columns - column);
      for (int64_t row = 0; row < length; ++row) {
        const int64_t position = (task / strips * length + row) * columns + column;
        const T* x = input.read(position, count, tile);
        T* y = out.destination(position, count, tile.data());
        if (row == 0) {
          std::copy_n(x, count, totals);
        } else {
          for (int64_t i = 0; i < count; ++i) totals[i] = combine(totals[i], Running<T>(x[i]));
        }
        std::copy_n(totals, count, y);
        out.store(position, count, y);
      }
    }
  });
}

}  // namespace

void run(const Scan& args, Operands operands) {
  const Operand &out = operands[0], &input = operands[1];
  const ScanShape shape(out, args.dim);
  const bool by_rows = shape.columns < 8 || shape.length == 1;
  const Order order = by_rows ? Order::along(out, args.dim) : shape.order;
  const Flat to(out, order);
  dispatch_accumulator(out.dtype, [&]<class T> {
    const CastInput<T> from(input, order, out.dtype);
    const auto scan = [&](auto combine) {
      if (by_rows) return scan_rows(to, from, shape.length, combine);
      scan_columns(to, from, shape.length, shape.columns, combine);
    };
    args.is_product ? scan(std::multiplies()) : scan(std::plus());
  });
}

}  // namespace mapdev::kernels
