// Running sums, products and extremes. Each is accumulated in order and in the widest type of its
// kind, as on the CPU, so threads and lanes take different slices and never parts of one.
//
// A scanner holds the state of the slices in hand. `index` counts along the scanned dimension, and
// 0 starts afresh.
//
//   void along(ScanRun<T>, int64_t index)   takes some consecutive elements of one slice
//   void across(ScanRun<T>, int64_t index)  takes one element of each of several slices
#include "kernels/reduce/scan.h"

#include <functional>

#include "kernels/engine/math.h"
#include "kernels/engine/parallel.h"
#include "kernels/pointwise/exponential.h"
#include "kernels/reduce/cast_input.h"

namespace mapdev::kernels {
namespace {

// Some elements, and where their results go. `y` may be `x`.
template <class T>
struct ScanRun {
  const T* x;
  T* y;
  int64_t* indices;
  int64_t count;

  ScanRun part(int64_t first, int64_t n) const {
    return {x + first, y + first, indices + first, n};
  }
};

// The operands as arrays of shape [outer, length, columns], scanned along the middle dimension.
struct ScanShape {
  ScanShape(const Operand& out, int scanned) {
    const Order by_stride = Order::by_stride(out);
    if (out.ndim > 0) length = out.size(scanned);
    for (const int dim : by_stride.dims()) columns = dim == scanned ? 1 : columns * out.size(dim);
    if (columns < 8 || length == 1) columns = 1;
  }

  int64_t length = 1, columns = 1;
};

template <class T>
class ScanOperands : public ScanShape {
 public:
  struct Tiles {
    Tile<T> values;
    Tile<int64_t> indices;
  };

  ScanOperands(const Operand& out, const Operand& indices, const Operand& input, int dim)
      : ScanShape(out, dim),
        order_(columns == 1 ? Order::along(out, dim) : Order::by_stride(out)),
        out_(out, order_),
        indices_(indices, order_),
        input_(input, order_, out.dtype),
        has_indices_(indices) {}

  int64_t size() const { return out_.size(); }

  ScanRun<T> open(int64_t position, int64_t count, Tiles& tiles) const {
    return {input_.read(position, count, tiles.values),
            out_.destination(position, count, tiles.values.data()),
            indices_.destination(position, count, tiles.indices.data()), count};
  }

  void close(int64_t position, const ScanRun<T>& run) const {
    out_.store(position, run.count, run.y);
    if (has_indices_) indices_.store(position, run.count, run.indices);
  }

 private:
  const Order order_;
  const Flat out_, indices_;
  const CastInput<T> input_;
  const bool has_indices_;
};

// The slices lie end to end. A tile may hold many of them, or a part of one.
template <class Scanner, class T>
void scan_rows(const ScanOperands<T>& operands) {
  const int64_t length = operands.length;
  parallel_for(operands.size(), length * grain_for(length), [&](int64_t begin, int64_t end) {
    typename ScanOperands<T>::Tiles tiles;
    Scanner scanner;
    for (int64_t position = begin; position < end; position += kTile) {
      const ScanRun<T> run = operands.open(position, std::min(kTile, end - position), tiles);
      for (int64_t done = 0, index = position % length; done < run.count; index = 0) {
        const int64_t count = std::min(run.count - done, length - index);
        scanner.along(run.part(done, count), index);
        done += count;
      }
      operands.close(position, run);
    }
  });
}

// The slices lie side by side, and a strip of them advances a row at a time.
template <class Scanner, class T>
void scan_columns(const ScanOperands<T>& operands) {
  const int64_t length = operands.length, columns = operands.columns;
  const int64_t width = std::min(columns, kTile / 2), strips = ceil_div(columns, width);
  const int64_t planes = operands.size() / (length * columns);
  parallel_for(planes * strips, grain_for(length * width), [&](int64_t begin, int64_t end) {
    typename ScanOperands<T>::Tiles tiles;
    Scanner scanner;
    for (int64_t task = begin; task < end; ++task) {
      const int64_t column = task % strips * width, count = std::min(width, columns - column);
      for (int64_t row = 0; row < length; ++row) {
        const int64_t position = (task / strips * length + row) * columns + column;
        const ScanRun<T> run = operands.open(position, count, tiles);
        scanner.across(run, row);
        operands.close(position, run);
      }
    }
  });
}

template <class Scanner, class T>
void scan(const ScanOperands<T>& operands) {
  operands.columns == 1 ? scan_rows<Scanner>(operands) : scan_columns<Scanner>(operands);
}

// Totals

template <class T>
using Running = std::conditional_t<std::same_as<T, float>, double, T>;

// Carries one total through a run, and returns the last.
template <class T, class Combine>
Running<T> accumulate_along(Running<T> total, ScanRun<T> run, Combine combine) {
  for (int64_t i = 0; i < run.count; ++i) run.y[i] = total = combine(Running<T>(run.x[i]), total);
  return total;
}

// Each total is peak + log1p(rest), where `peak` is the largest element so far and `rest` sums
// exp(x - peak) over the others. Then no exp() or log1p() waits for another, and they fill
// registers.
template <std::floating_point T>
double accumulate_along(double total, ScanRun<T> run, Logaddexp) {
  using V = Vec<double>;
  Tile<double> peaks, terms;
  double peak = total, rest = 0;
  for (int64_t i = 0; i < run.count; ++i) {
    const double x = run.x[i];
    terms[i] = x == peak ? 0 : -std::abs(x - peak);
    peaks[i] = peak = std::max(peak, x);
  }
  for_each_vec<double>(run.count,
                       [&](int64_t i, auto n) { exp(V::load(terms + i, n)).store(terms + i); });
  for (int64_t i = 0; i < run.count; ++i) {
    const bool rises = peaks[i] > (i == 0 ? total : peaks[i - 1]);
    terms[i] = rest = rises ? (rest + 1) * terms[i] : rest + terms[i];
  }
  for_each_vec<double>(run.count, [&](int64_t i, auto n) {
    (V::load(peaks + i, n) + log1p(V::load(terms + i))).store(peaks + i);
  });
  std::copy_n(peaks.data(), run.count, run.y);
  return peaks[run.count - 1];
}

template <class T, class Combine>
void accumulate_across(Running<T>* totals, ScanRun<T> run, Combine combine) {
  for (int64_t i = 0; i < run.count; ++i) totals[i] = combine(Running<T>(run.x[i]), totals[i]);
}

template <std::floating_point T>
void accumulate_across(double* totals, ScanRun<T> run, Logaddexp combine) {
  using V = Vec<double>;
  Tile<double> wide;
  std::copy_n(run.x, run.count, wide.data());
  for_each_vec<double>(run.count, [&](int64_t i, auto n) {
    combine(V::load(wide + i, n), V::load(totals + i, n)).store(totals + i);
  });
}

template <class T, class Combine>
struct Accumulating {
  Running<T> total;
  Tile<Running<T>> totals;

  static Running<T> identity() {
    if constexpr (std::same_as<Combine, Logaddexp>) return -kInfinity<double>;
    return std::same_as<Combine, std::multiplies<>> ? 1 : 0;
  }

  void along(ScanRun<T> run, int64_t index) {
    total = accumulate_along(index == 0 ? identity() : total, run, Combine());
  }

  void across(ScanRun<T> run, int64_t index) {
    if (index == 0) std::fill_n(totals.data(), run.count, identity());
    accumulate_across(totals.data(), run, Combine());
    std::copy_n(totals.data(), run.count, run.y);
  }
};

// Extremes

template <class T, class Reaches>
struct Leading {
  Tile<T> leaders;
  Tile<int64_t> indices;

  static bool takes_lead(T x, T leader) { return Reaches()(x, leader) | (x != x); }

  void along(ScanRun<T> run, int64_t index) {
    T leader = index == 0 ? run.x[0] : *leaders.data();
    int64_t since = index == 0 ? 0 : *indices.data();
    for (int64_t i = 0; i < run.count; ++i) {
      if (takes_lead(run.x[i], leader)) leader = run.x[i], since = index + i;
      run.y[i] = leader, run.indices[i] = since;
    }
    *leaders.data() = leader, *indices.data() = since;
  }

  void across(ScanRun<T> run, int64_t index) {
    T* const leader = leaders;
    int64_t* const since = indices;
    if (index == 0) std::copy_n(run.x, run.count, leader);
    for (int64_t i = 0; i < run.count; ++i) {
      const T x = run.x[i], before = leader[i];
      const int64_t earlier = since[i];
      since[i] = takes_lead(x, before) ? index : earlier;
      leader[i] = takes_lead(x, before) ? x : before;
    }
    std::copy_n(leader, run.count, run.y);
    std::copy_n(since, run.count, run.indices);
  }
};

}  // namespace

void run(const Scan& args, Operands operands) {
  dispatch_accumulator(operands[0].dtype, [&]<class T> {
    const ScanOperands<T> slices(operands[0], {}, operands[1], args.dim);
    switch (args.total) {
      case Scan::Total::Sum: return scan<Accumulating<T, std::plus<>>>(slices);
      case Scan::Total::Product: return scan<Accumulating<T, std::multiplies<>>>(slices);
      case Scan::Total::LogSumExp:
        if constexpr (!std::integral<T>) return scan<Accumulating<T, Logaddexp>>(slices);
    }
    unsupported(operands[0].dtype);
  });
}

void run(const ScanExtreme& args, Operands operands) {
  const DType narrow = compute_type(operands[0].dtype);
  dispatch<float, double, int64_t>(narrow == DType::Int32 ? DType::Int64 : narrow, [&]<class T> {
    const ScanOperands<T> slices(operands[0], operands[1], operands[2], args.dim);
    if (args.largest) return scan<Leading<T, std::greater_equal<>>>(slices);
    scan<Leading<T, std::less_equal<>>>(slices);
  });
}

}  // namespace mapdev::kernels
