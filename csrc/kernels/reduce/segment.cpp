// segment_reduce and its gradient. A thread takes whole segments, a strip of columns at a time.
#include "kernels/reduce/segment.h"

#include "kernels/engine/flat.h"
#include "kernels/engine/parallel.h"
#include "kernels/reduce/reducers.h"

namespace mapdev::kernels {
namespace {

using How = SegmentReduce::How;

// Calls `body` with the reducer that does the work of `how`.
template <class T, class Body>
auto with_reducer(How how, Body body) {
  using V = Vec<T>;
  switch (how) {
    case How::Product: return body(Multiplying<V>());
    case How::Max: return body(Comparing<V, true>());
    case How::Min: return body(Comparing<V, false>());
    default: return body(Adding<V>());
  }
}

template <class T>
T initial_value(const SegmentReduce& args) {
  return args.initial.value_or(
      with_reducer<T>(args.how, [](auto reducer) { return reducer.identity()[0]; }));
}

template <class T>
[[gnu::noinline]] void merge_into(T* totals, const T* x, int64_t count, How how) {
  with_reducer<T>(how, [=](auto reducer) {
    constexpr int kLanes = Vec<T>::kLanes;
    int64_t i = 0;
    for (; i + kLanes <= count; i += kLanes) {
      reducer.merge(Vec<T>::load(totals + i), Vec<T>::load(x + i)).store(totals + i);
    }
    for (; i < count; ++i) totals[i] = reducer.merge(totals[i], x[i])[0];
  });
}

// Some columns of one segment.
template <class T>
struct Strip {
  const Flat& data;
  int64_t start, rows, columns;  // The position of its first element in `data`, and their layout.
  int64_t width;
  int64_t result;  // The position of its first result.

  // Calls `body(position, block, count)` on `count` whole rows at a time, after each element has
  // been replaced with `function(element, column)`.
  template <class Function, class Body>
  void for_each_block(Function function, Body body) const {
    Tile<T> tile;
    const int64_t step = width == columns ? kTile / width : 1;
    for (int64_t row = 0; row < rows; row += step) {
      const int64_t position = start + row * columns, count = std::min(step, rows - row);
      data.load(position, count * width, tile.data());
      for (T *line = tile, *end = line + count * width; line < end; line += width) {
        for (int64_t i = 0; i < width; ++i) line[i] = function(line[i], i);
      }
      body(position, tile.data(), count);
    }
  }

  // A block is folded in half until one row is left, which fills registers however narrow it is.
  template <class Function>
  void reduce(T* totals, How how, T initial, Function function) const {
    std::fill_n(totals, width, initial);
    for_each_block(function, [&](int64_t, T* block, int64_t count) {
      for (; count > 1; count -= count / 2) {
        merge_into(block, block + (count - count / 2) * width, count / 2 * width, how);
      }
      merge_into(totals, block, width, how);
    });
  }

  template <class Function>
  void transform(const Flat& target, Function function) const {
    for_each_block(function, [&](int64_t position, const T* block, int64_t count) {
      target.store(position, count * width, block);
    });
  }
};

template <class T, class Body>
void for_each_strip(const Operand& input, const Operand& offsets, Body body) {
  const Flat data(input);
  const int64_t length = input.size(1), columns = input.size(2), segments = offsets.size(1) - 1;
  const int64_t strips = ceil_div(columns, kTile), tasks = input.size(0) * segments * strips;
  if (tasks == 0) return;
  parallel_for(tasks, grain_for(16 + data.size() / tasks), [&](int64_t first, int64_t last) {
    for (int64_t task = first; task < last; ++task) {
      const int64_t segment = task / strips, outer = segment / segments;
      const int64_t column = task % strips * kTile;
      const int64_t* bounds = offsets.data<int64_t>() + segment + outer;
      const int64_t begin = bounds[0], end = bounds[1];
      if (begin < 0 || begin > end || end > length) {
        throw std::out_of_range("the segment from " + std::to_string(begin) + " to " +
                                std::to_string(end) + " is out of bounds for a dimension of size " +
                                std::to_string(length));
      }
      body(Strip<T>{data, (outer * length + begin) * columns + column, end - begin, columns,
                    std::min(kTile, columns - column), segment * columns + column});
    }
  });
}

// The elements that tie for the extreme share its gradient.
template <class T>
void differentiate_extreme(const Strip<T>& strip, const Flat& target, const T* grad, const T* out) {
  const auto wins = [=](T x, int64_t i) { return (x == out[i]) | (x != x); };
  Tile<T> tile;
  T* const winners = tile;
  strip.reduce(winners, How::Sum, 0, wins);
  strip.transform(target, [=](T x, int64_t i) { return wins(x, i) ? grad[i] / winners[i] : 0; });
}

// The product of the other elements is out / x, except where x is zero or NaN.
template <class T>
void differentiate_product(const Strip<T>& strip, const Flat& target, const T* grad, const T* out,
                           T initial) {
  Tile<T> tiles[3];
  T *const zeros = tiles[0], *const nans = tiles[1], *const rest = tiles[2];
  const auto divides = [](T x) { return std::abs(x) > 0; };
  strip.reduce(zeros, How::Sum, 0, [](T x, int64_t) { return x == 0; });
  strip.reduce(nans, How::Sum, 0, [](T x, int64_t) { return x != x; });
  strip.reduce(rest, How::Product, initial, [=](T x, int64_t) { return divides(x) ? x : 1; });
  strip.transform(target, [=](T x, int64_t i) {
    if (divides(x)) return grad[i] * out[i] / x;
    return grad[i] * rest[i] * (nans[i] > (x != x) ? kNaN<T> : zeros[i] > (x == 0) ? 0 : 1);
  });
}

}  // namespace

void run(const SegmentReduce& args, Operands operands) {
  const Flat out(operands[0]);
  dispatch_floating(out.dtype(), [&]<class T> {
    const T initial = initial_value<T>(args);
    for_each_strip<T>(operands[1], operands[2], [&](const Strip<T>& strip) {
      Tile<T> tile;
      T* const totals = tile;
      strip.reduce(totals, args.how, initial, [](T x, int64_t) { return x; });
      // The mean of nothing is the initial value if there is one, and otherwise 0 / 0.
      if (args.how == How::Mean && (strip.rows > 0 || !args.initial)) {
        for (T& total : std::span(totals, strip.width)) total /= strip.rows;
      }
      out.store(strip.result, strip.width, totals);
    });
  });
}

void run(const SegmentReduceBackward& args, Operands operands) {
  const Flat target(operands[0]), grads(operands[3]), outs(operands[4]);
  const How how = args.forward.how;
  dispatch_floating(target.dtype(), [&]<class T> {
    const T initial = initial_value<T>(args.forward);
    for_each_strip<T>(operands[1], operands[2], [&](const Strip<T>& strip) {
      Tile<T> tiles[2];
      const T* grad = grads.read(strip.result, strip.width, tiles[0].data());
      if (how == How::Sum || how == How::Mean) {
        const T shares = how == How::Mean ? strip.rows : 1;
        return strip.transform(target, [=](T, int64_t i) { return grad[i] / shares; });
      }
      const T* out = outs.read(strip.result, strip.width, tiles[1].data());
      if (how == How::Product) return differentiate_product(strip, target, grad, out, initial);
      differentiate_extreme(strip, target, grad, out);
    });
  });
}

}  // namespace mapdev::kernels
