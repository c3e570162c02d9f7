// Softmax, log-softmax and their gradients along any dimension. The formulas are written once, for
// a contiguous run. Short slices, and those along an outer dimension, are packed side by side into
// such runs, one to a lane, and then differ only in that the lanes are never combined.
#include "kernels/nn/softmax.h"

#include "kernels/nn/rows.h"

namespace mapdev::kernels {
namespace {

using namespace nn;

template <class T>
struct SoftmaxRun {
  T* out;
  const T* x;        // The input or, for a gradient, that of the output.
  const T* forward;  // For a gradient, the output of the forward pass.
  int64_t length;
  bool slice_per_lane;

  // Gives each lane the result for its whole slice.
  template <class Combine>
  Vec<T> finish(Vec<T> lanes, Combine combine) const {
    return slice_per_lane ? lanes : Vec<T>(fold(lanes, combine));
  }
  template <class Term>
  Vec<T> sum(Term term) const {
    return finish(sum_vecs<T>(length, term), [](T a, T b) { return a + b; });
  }
  template <class Term>
  void write(Term term) const {
    for_each_vec<T>(length,
                    [&](int64_t i, int64_t count) { term(i, count).store(out + i, count); });
  }
};

template <class T>
using SoftmaxFormula = void (*)(SoftmaxRun<T>, SoftmaxKind);

template <class T>
[[gnu::flatten]] void softmax_of(const SoftmaxRun<T> run, SoftmaxKind kind) {
  using V = Vec<T>;
  const auto x = [&](int64_t i, int64_t count) { return V::load(run.x + i, count, -kInfinity<T>); };
  // The maximum may miss a NaN, which reaches every result through the sum.
  V top =
      reduce_vecs<T>(run.length, V(-kInfinity<T>), x, [](V a, V b) { return where(a > b, a, b); });
  top = run.finish(top, [](T a, T b) { return a > b ? a : b; });
  if (kind == SoftmaxKind::Safe) top = where(top == -kInfinity<T>, 0, top);

  const auto power = [&](int64_t i, int64_t count) { return exp_of_negative(x(i, count) - top); };
  if (kind == SoftmaxKind::Log) {
    const V sum = run.sum(power);
    const V log_sum = run.slice_per_lane ? log(sum) : V(std::log(sum[0]));
    // Adding the two terms first would lose the logarithm beside a large maximum.
    run.write([&](int64_t i, int64_t count) { return x(i, count) - top - log_sum; });
  } else {
    const V sum = run.sum([&](int64_t i, int64_t count) {
      const V term = power(i, count);
      term.store(run.out + i, count);
      return term;
    });
    const V scale = where(sum == 0, 0, 1 / sum);
    run.write([&](int64_t i, int64_t count) { return V::load(run.out + i, count) * scale; });
  }
}

template <class T>
[[gnu::flatten]] void softmax_gradient_of(const SoftmaxRun<T> run, SoftmaxKind kind) {
  using V = Vec<T>;
  const auto dy = [&](int64_t i, int64_t count) { return V::load(run.x + i, count); };
  const auto y = [&](int64_t i, int64_t count) { return V::load(run.forward + i, count); };
  if (kind == SoftmaxKind::Log) {
    const V sum = run.sum(dy);
    run.write([&](int64_t i, int64_t count) { return dy(i, count) - exp(y(i, count)) * sum; });
  } else {
    const V dot = run.sum([&](int64_t i, int64_t count) { return dy(i, count) * y(i, count); });
    run.write([&](int64_t i, int64_t count) { return (dy(i, count) - dot) * y(i, count); });
  }
}

// Applies a formula to every slice of the operands along one dimension.
template <class T>
class SoftmaxSlices {
 public:
  SoftmaxSlices(Operands operands, int dim, SoftmaxFormula<T> formula, SoftmaxKind kind)
      : formula_(formula), kind_(kind), has_forward_(operands.size() > 2) {
    const Operand& out = operands[0];
    if (out.ndim > 0) length_ = out.size(dim);
    for (int inner = dim + 1; inner < out.ndim; ++inner) columns_ *= out.size(inner);
    // Too few columns to fill a register are better gathered one at a time.
    if (columns_ < kLanes) columns_ = 1;
    const Order order = columns_ == 1 ? Order::along(out, dim) : Order::row_major(out);
    out_ = Flat(out, order);
    x_ = Flat(operands[1], order);
    forward_ = Flat(has_forward_ ? operands[2] : Operand(), order);
  }

  void compute() const { columns_ == 1 ? by_rows() : by_columns(); }

 private:
  static constexpr int64_t kLanes = Vec<T>::kLanes;
  // A shorter row spends more on combining its lanes, and on its ragged end, than on its elements.
  static constexpr int64_t kShortestRow = 4 * kLanes;
  // A narrower panel uses too little of each page that it touches.
  static constexpr int64_t kNarrowestPanel = 128;

  void by_rows() const {
    parallel_for(out_.size() / length_, rows_per_block(length_), [&](int64_t begin, int64_t end) {
      const int64_t position = begin * length_, count = (end - begin) * length_;
      const Input<T> x(x_, position, count), forward(forward_, position, has_forward_ ? count : 0);
      const Output<T> out(out_, position, count);
      if (length_ < kShortestRow) return transposed({out, x, forward, count, true});
      for (int64_t row = 0; row < count; row += length_) {
        formula_({out + row, x + row, forward + row, length_, false}, kind_);
      }
    });
  }

  // Takes a run of short rows, a register's worth of rows at a time.
  void transposed(SoftmaxRun<T> rows) const {
    T x[kLanes * kShortestRow] = {}, forward[kLanes * kShortestRow] = {};
    for (int64_t i = 0; i < rows.length; i += kLanes * length_) {
      const int64_t lanes = std::min(kLanes, (rows.length - i) / length_);
      transpose(x, kLanes, rows.x + i, length_, lanes, length_, sizeof(T));
      if (has_forward_) {
        transpose(forward, kLanes, rows.forward + i, length_, lanes, length_, sizeof(T));
      }
      formula_({x, x, forward, kLanes * length_, true}, kind_);
      transpose(rows.out + i, length_, x, kLanes, length_, lanes, sizeof(T));
    }
  }

  // The operands are matrices of `length_` by `columns_`, which are cut into upright panels.
  void by_columns() const {
    const int64_t widest = std::min(
        {round_up(rows_per_block(length_), kNarrowestPanel), round_up(columns_, kLanes), kTile});
    const int64_t panels = ceil_div(columns_, widest), matrix = length_ * columns_;
    const int64_t grain = rows_per_block(length_ * widest);
    parallel_for(out_.size() / matrix * panels, grain, [&](int64_t begin, int64_t end) {
      const Scratch<T> x(pitch() * widest), forward(has_forward_ ? pitch() * widest : 0);
      for (int64_t panel = begin; panel < end; ++panel) {
        const int64_t first = panel % panels * widest, width = std::min(widest, columns_ - first);
        const int64_t position = panel / panels * matrix + first;
        pack(x_, position, width, x);
        if (has_forward_) pack(forward_, position, width, forward);
        for (int64_t run = 0; run < width * pitch(); run += kLanes * pitch()) {
          formula_({x + run, x + run, forward + run, kLanes * length_, true}, kind_);
        }
        unpack(x, position, width);
      }
    });
  }

  // Registers from one packed run to the next: odd, so that runs fall in different cache sets.
  int64_t pitch() const { return length_ | 1; }

  void pack(const Flat& source, int64_t position, int64_t width, T* packed) const {
    const int64_t length = length_, pitch = this->pitch();
    Tile<T> tile;
    for (int64_t row = 0; row < length; ++row) {
      const T* values = source.read(position + row * columns_, width, tile.data());
      for_each_vec<T>(width, [=](int64_t i, int64_t count) {
        Vec<T>::load(values + i, count).store(packed + i * pitch + row * kLanes);
      });
    }
  }

  void unpack(const T* packed, int64_t position, int64_t width) const {
    const int64_t length = length_, pitch = this->pitch();
    Tile<T> tile;
    for (int64_t row = 0; row < length; ++row) {
      T* values = out_.destination(position + row * columns_, width, tile.data());
      for_each_vec<T>(width, [=](int64_t i, int64_t count) {
        Vec<T>::load(packed + i * pitch + row * kLanes).store(values + i, count);
      });
      if (values == tile.data()) out_.store(position + row * columns_, width, values);
    }
  }

  const SoftmaxFormula<T> formula_;
  const SoftmaxKind kind_;
  const bool has_forward_;
  int64_t length_ = 1, columns_ = 1;
  Flat out_, x_, forward_;
};

}  // namespace

void run(const Softmax& args, Operands operands) {
  dispatch_floating(operands[0].dtype, [&]<class T> {
    SoftmaxSlices<T>(operands, args.dim, softmax_of<T>, args.kind).compute();
  });
}

void run(const SoftmaxBackward& args, Operands operands) {
  dispatch_floating(operands[0].dtype, [&]<class T> {
    SoftmaxSlices<T>(operands, args.dim, softmax_gradient_of<T>, args.kind).compute();
  });
}

}  // namespace mapdev::kernels
