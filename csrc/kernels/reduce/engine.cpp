// The part of a reduction that no reducer changes. It cuts the outputs into groups and the reduced
// dimensions into pieces, by the input's shape and strides alone. A piece is summed in blocks and
// the pieces pairwise, so the rounding error grows with the logarithm of the length.
#include "kernels/reduce/engine.h"

#include "kernels/engine/parallel.h"
#include "kernels/engine/scratch.h"
#include "kernels/reduce/cast_input.h"

namespace mapdev::kernels {
namespace {

// Elements that one call of a reducer's loop takes. Narrow registers take fewer, or each lane's sum
// would be longer and so less accurate.
constexpr int64_t kBlock = std::min(128 * isa::kBytes, 4096);
constexpr int64_t kRowPiece = 8 * kBlock;  // The length of a piece of a row,
constexpr int64_t kColumnPiece = 128;      // and of a column.
constexpr int64_t kShortRun = 16;          // Fewer neighbours than this waste most of a register.
constexpr int64_t kBuffer = std::max(kBlock, kReduceBand* kTile);

// The input as an array of shape [outer, length, columns], whose middle dimension is reduced.
// With one column the loops run along the reduced dimension, and with more they run across it.
struct ReduceShape {
  ReduceShape(const Operand& input, uint64_t dims, bool is_indexed)
      : all(input), kept(input), reduced(input), across(input) {
    const auto is_reduced = [&](int dim) { return (dims >> dim & 1) != 0; };
    const Order by_stride = Order::by_stride(input), row_major = Order::row_major(input);
    for (const int dim : (is_indexed ? row_major : by_stride).dims()) {
      if (is_reduced(dim)) reduced.append(dim), length *= input.size(dim);
    }
    size_t inner = 0;  // How many kept dimensions lie inside all the reduced ones.
    for (const int dim : by_stride.dims()) {
      if (!is_reduced(dim)) kept.append(dim), outputs *= input.size(dim);
      inner = is_reduced(dim) ? 0 : inner + 1;
      columns = is_reduced(dim) ? 1 : columns * input.size(dim);
    }
    if (length < kShortRun && columns < kShortRun) inner = kept.dims().size(), columns = outputs;
    for (const int dim : kept.dims().first(kept.dims().size() - inner)) all.append(dim);
    for (const int dim : reduced.dims()) all.append(dim);
    for (const int dim : kept.dims().last(inner)) all.append(dim), across.append(dim);
  }

  Order all, kept, reduced, across;
  int64_t outputs = 1, length = 1, columns = 1;
};

// An output in the order of the kept dimensions, whether or not it has the reduced ones too.
Flat flatten_output(Operand out, const ReduceShape& shape, uint64_t dims) {
  const Operand& input = shape.kept.shape();
  int64_t strides[kMaxDims];
  if (out.ndim != input.ndim) {
    for (int dim = 0, own = 0; dim < input.ndim; ++dim) {
      strides[dim] = dims >> dim & 1 ? 0 : out.strides[own++];
    }
    out.ndim = input.ndim, out.sizes = input.sizes, out.strides = strides;
  }
  return Flat(out, shape.kept);
}

template <class T>
class ReduceDriver {
 public:
  ReduceDriver(const ReduceLoops<T>& loops, Reduction over, Operands operands)
      : loops_(loops),
        outputs_(operands.first(operands.size() - 1)),
        shape_(operands.back(), over.dims, loops.is_indexed),
        input_(operands.back(), shape_.all, over.dtype) {
    for (size_t k = 0; k < outputs_.size(); ++k) {
      if (outputs_[k]) flats_[k] = flatten_output(outputs_[k], shape_, over.dims);
    }
    if (shape_.columns == 1) {
      span_ = shape_.outputs;
      width_ = std::clamp<int64_t>(kBlock / std::max<int64_t>(shape_.length, 1), 1, kTile);
      piece_ = kRowPiece;
    } else {
      const Flat down(operands.back(), shape_.reduced), across(operands.back(), shape_.across);
      is_matrix_ = down.row_length() == shape_.length && across.row_length() == shape_.columns &&
                   input_.direct(0, 1) && across.row_stride() == 1;
      row_stride_ = down.row_stride();
      span_ = shape_.columns;
      // A band that has to be copied must still fit in the L1 cache.
      width_ = is_matrix_ ? kTile : kTile / 2;
      piece_ = span_ < 4 * kShortRun ? 4 * kColumnPiece : kColumnPiece;
    }
    width_ = std::min(width_, span_);
  }

  void run() const {
    if (shape_.outputs == 0) return;
    const int64_t groups = shape_.outputs / span_ * ceil_div(span_, width_);
    const int64_t pieces = std::max<int64_t>(ceil_div(shape_.length, piece_), 1);
    const int64_t pitch = round_up(width_, Vec<T>::kLanes), size = loops_.fields * pitch;
    const Scratch<T> partials(pieces > 1 ? groups * pieces * size : 0);
    const auto partial = [&](int64_t group, int64_t piece) {
      return ReduceStates<T>{partials + (piece * groups + group) * size, pitch};
    };

    const int64_t work = width_ * std::min(shape_.length, piece_);
    parallel_for(groups * pieces, 2 * grain_for(work), [&](int64_t begin, int64_t end) {
      const Scratch<T> buffer(kBuffer + size);
      const ReduceStates<T> states{buffer + kBuffer, pitch};
      for (int64_t task = begin; task < end; ++task) {
        const int64_t index = task % groups, piece = task / groups;
        const Group group = group_at(index);
        loops_.clear(states);
        add_piece(states, group, piece * piece_, buffer);
        if (pieces == 1) {
          write(states, group);
        } else {
          std::copy_n(states.data, size, partial(index, piece).data);
        }
      }
    });
    if (pieces == 1) return;

    parallel_for(groups, 2 * grain_for(pieces * size), [&](int64_t begin, int64_t end) {
      for (int64_t group = begin; group < end; ++group) {
        for (int64_t step = 1; step < pieces; step *= 2) {
          for (int64_t piece = 0; piece + step < pieces; piece += 2 * step) {
            loops_.merge(partial(group, piece), partial(group, piece + step));
          }
        }
        write(partial(group, 0), group_at(group));
      }
    });
  }

 private:
  // Consecutive outputs that are worked on together.
  struct Group {
    int64_t first, count;
  };

  Group group_at(int64_t index) const {
    if (width_ == span_) return {index * span_, span_};
    const int64_t per_span = ceil_div(span_, width_), start = index % per_span * width_;
    return {index / per_span * span_ + start, std::min(width_, span_ - start)};
  }

  void add_piece(ReduceStates<T> states, Group group, int64_t begin, T* buffer) const {
    const int64_t end = std::min(shape_.length, begin + piece_);
    while (begin < end) {
      if (shape_.columns == 1) {
        const ReduceBlock<T> block = read_rows(group, begin, end, buffer);
        loops_.add_rows(states, block);
        begin += block.columns;
      } else {
        const ReduceBlock<T> block = read_columns(group, begin, end, buffer);
        loops_.add_columns(states, block);
        begin += block.rows;
      }
    }
  }

  // Either several whole rows, or a part of one that stops where a long run in memory does.
  ReduceBlock<T> read_rows(Group group, int64_t begin, int64_t end, T* buffer) const {
    const int64_t position = group.first * shape_.length + begin, run = input_.row_length();
    int64_t length = std::min(kBlock, end - begin);
    if (group.count == 1 && run >= kBlock / 16) length = std::min(length, run - position % run);
    const T* data = input_.read(position, group.count * length, buffer);
    return {data, group.count, length, length, begin};
  }

  ReduceBlock<T> read_columns(Group group, int64_t begin, int64_t end, T* buffer) const {
    const int64_t columns = shape_.columns, count = group.count;
    const int64_t position =
        (group.first / columns * shape_.length + begin) * columns + group.first % columns;
    if (is_matrix_) return {input_.direct(position, count), end - begin, count, row_stride_, begin};

    const int64_t rows =
        std::min(end - begin, std::max<int64_t>(kBlock / count / kReduceBand, 1) * kReduceBand);
    if (count == columns) {
      input_.load(position, rows * count, buffer);
    } else {
      for (int64_t row = 0; row < rows; ++row) {
        input_.load(position + row * columns, count, buffer + row * count);
      }
    }
    return {buffer, rows, count, count, begin};
  }

  void write(ReduceStates<T> states, Group group) const {
    loops_.finish(states, shape_.length);
    for (size_t k = 0; k < outputs_.size(); ++k) {
      if (outputs_[k]) flats_[k].store(group.first, group.count, states.field(k));
    }
  }

  const ReduceLoops<T>& loops_;
  const Operands outputs_;
  const ReduceShape shape_;
  const CastInput<T> input_;
  Flat flats_[2];
  int64_t span_;   // Each run of this many outputs is cut into groups,
  int64_t width_;  // of at most this many.
  int64_t piece_;
  // Whether columns can be read where they lie, and then how far apart their rows are.
  bool is_matrix_ = false;
  int64_t row_stride_ = 0;
};

// Threads share a large input, and take small ones whole.
template <class Body>
void for_each_input(Operands operands, size_t width, Body body) {
  if (operands.size() == width) return body(operands);
  const int64_t count = operands.size() / width;
  const auto run_if = [&](bool large, int64_t index) {
    const Operands group = operands.subspan(index * width, width);
    if ((group.back().numel() > 8 * kRowPiece) == large) body(group);
  };
  parallel_for_each(count, [&](int64_t index) { run_if(false, index); });
  for (int64_t index = 0; index < count; ++index) run_if(true, index);
}

}  // namespace

void gather_as(const Flat& source, int64_t position, int64_t count, DType dtype, void* target) {
  // UInt64 computes in int64_t, which serves only for casts to other integers.
  const bool stays_whole =
      compute_type(dtype) == DType::Int32 || compute_type(dtype) == DType::Int64;
  const bool needs_range = source.dtype() == DType::UInt64 && !stays_whole;
  dispatch_all(needs_range ? DType::Double : source.dtype(), [&]<class T> {
    Tile<T> tile;
    store(target, dtype, 1, count, source.read(position, count, tile.data()));
  });
}

template <class T>
void run_reduce_loops(const ReduceLoops<T>& loops, Reduction over, Operands operands, int outputs) {
  for_each_input(operands, outputs + 1,
                 [&](Operands group) { ReduceDriver<T>(loops, over, group).run(); });
}

#define INSTANTIATE(T) \
  template void run_reduce_loops(const ReduceLoops<T>&, Reduction, Operands, int);
INSTANTIATE(int32_t)
INSTANTIATE(int64_t)
INSTANTIATE(float)
INSTANTIATE(double)
INSTANTIATE(ComplexDouble)

}  // namespace mapdev::kernels
