#include "kernels/index/rows.h"

#include "kernels/engine/parallel.h"
#include "kernels/engine/vec.h"

namespace mapdev::kernels {
namespace {

// A longer row is cut into pieces, so that a few rows still occupy many threads.
constexpr int64_t kPiece = 2 * kGrain;
// From this length on, working on a row costs clearly more than finding it.
constexpr int64_t kLongRow = 16;

int64_t stride_within(const Operand& frame, const Operand& operand, int dim) {
  const int own = dim - (frame.ndim - operand.ndim);
  return own < 0 || operand.size(own) == 1 ? 0 : operand.stride(own);
}

// Follows the dense operand through memory, unless it is broadcast and so has no such order.
Order memory_order(const Operand& frame, const Operand& dense) {
  const Order row_major = Order::row_major(frame);
  const auto is_broadcast = [&](int dim) { return stride_within(frame, dense, dim) == 0; };
  if (dense.ndim != frame.ndim || std::ranges::any_of(row_major.dims(), is_broadcast)) {
    return row_major;
  }
  return Order::by_stride(dense);
}

// The same order, except that the dimensions along which writes may collide come in ascending
// order. That fixes the order of the collisions, whatever the layout.
Order collision_order(const Operand& frame, const Order& preferred) {
  Order order(frame);
  int next = 0;
  for (const int dim : preferred.dims()) {
    if (frame.stride(dim) != 0) {
      order.append(dim);
      continue;
    }
    while (frame.stride(next) != 0 || frame.size(next) == 1) ++next;
    order.append(next++);
  }
  return order;
}

// Fibonacci hashing spreads evenly spaced offsets evenly.
int64_t owner_of(int64_t offset, int64_t owners) {
  return (static_cast<uint64_t>(offset) * 0x9E3779B97F4A7C15 >> 32) * owners >> 32;
}

// Writes the offsets of `count` consecutive elements, each moved on by `shift`.
void list_offsets(const Flat& flat, int64_t first, int64_t count, int64_t shift, int64_t* offsets) {
  using V = Vec<int64_t>;
  const int64_t length = flat.row_length(), stride = flat.row_stride();
  const V lanes = lane_numbers<int64_t>() * stride, step = V::kLanes * stride;
  for (int64_t done = 0, column = first % length; done < count; column = 0) {
    const int64_t end = std::min(count, done + length - column);
    V next = lanes + (flat.offset(first + done) + shift);
#pragma GCC unroll 4
    for (; done + V::kLanes <= end; done += V::kLanes, next += step) next.store(offsets + done);
    next.store(offsets + done, end - done);
    done = end;
  }
}

template <class Item>
void move_batch(Item* target, const Item* source, const RowBatch batch) {
  const auto [targets, sources, count, length, target_step, source_step] = batch;
  if (length == 1) {
#pragma GCC unroll 4
    for (int64_t row = 0; row < count; ++row) target[targets[row]] = source[sources[row]];
  } else if (length < kLongRow) {
    for (int64_t row = 0; row < count; ++row) {
      Item* to = target + targets[row];
      const Item* from = source + sources[row];
      for (int64_t i = 0; i < length; ++i) to[i * target_step] = from[i * source_step];
    }
  } else if (target_step == 1 && source_step == 1) {
    for (int64_t row = 0; row < count; ++row) {
      move_bytes(target + targets[row], source + sources[row], length * sizeof(Item));
    }
  } else {
    for (int64_t row = 0; row < count; ++row) {
      move_elements(target + targets[row], target_step, source + sources[row], source_step, length,
                    sizeof(Item));
    }
  }
}

}  // namespace

Rows::Rows(Direction direction, const Operand& table, const Operand& dense, Operands indices,
           IndexRules rules)
    : direction_(direction), table_(table), dense_(dense), rules_(rules) {
  Operand frame = table;
  frame.sizes += indices.size();
  frame.strides += indices.size();
  frame.ndim -= indices.size();
  const bool may_collide = direction == Direction::ToTable;
  const Order order =
      may_collide ? collision_order(frame, memory_order(frame, dense)) : memory_order(frame, dense);

  std::span<const int> dims = order.dims();
  for (; !dims.empty(); dims = dims.first(dims.size() - 1)) {
    const int dim = dims.back();
    const auto varies = [&](const Operand& index) { return stride_within(frame, index, dim) != 0; };
    if (std::ranges::any_of(indices, varies) || (may_collide && frame.stride(dim) == 0)) break;
    const int64_t table_stride = frame.stride(dim), dense_stride = stride_within(frame, dense, dim);
    if (length_ == 1) {
      table_step_ = table_stride;
      dense_step_ = dense_stride;
    }
    if (table_stride != length_ * table_step_ || dense_stride != length_ * dense_step_) break;
    length_ *= frame.size(dim);
  }

  Order outer(frame);
  int64_t rows_that_may_collide = 1;
  for (const int dim : dims) {
    outer.append(dim);
    if (rows_that_may_collide > 1 || (may_collide && frame.stride(dim) == 0)) {
      rows_that_may_collide *= frame.size(dim);
    }
  }
  table_rows_ = Flat(frame, outer);
  dense_rows_ = Flat(dense, outer);
  indices_.reserve(indices.size());
  for (const Operand& index : indices) indices_.emplace_back(index, outer);
  deal(rows_that_may_collide);
}

// Rows that may collide stay in one chunk. If that leaves threads idle, several go through the same
// chunk, and each takes the targets that it owns.
void Rows::deal(int64_t rows_that_may_collide) {
  const int64_t rows = table_rows_.size(), piece = std::min(length_, kPiece);
  chunk_rows_ = std::min(rows, round_up(grain_for(piece), rows_that_may_collide));
  chunks_ = ceil_div(rows, chunk_rows_);
  pieces_ = ceil_div(length_, kPiece);
  owners_ = 1;
  if (rows_that_may_collide > 1 && length_ >= kLongRow) {
    owners_ = std::min(ceil_div(parallel_width(), chunks_ * pieces_),
                       ceil_div(chunk_rows_ * piece, kGrain));
  }
}

Rows::Share Rows::share_at(int64_t index) const {
  const int64_t begin = index / owners_ / pieces_ * chunk_rows_;
  const int64_t column = index / owners_ % pieces_ * kPiece;
  return {begin, std::min(begin + chunk_rows_, table_rows_.size()), column,
          std::min(kPiece, length_ - column), index % owners_};
}

RowBatch Rows::locate(const Share& share, int64_t first, int64_t* in_table,
                      int64_t* in_dense) const {
  int64_t count = std::min(kTile, share.end - first);
  list_offsets(table_rows_, first, count, share.column * table_step_, in_table);
  list_offsets(dense_rows_, first, count, share.column * dense_step_, in_dense);
  for (size_t which = 0; which < indices_.size(); ++which) add_index(which, first, count, in_table);

  if (owners_ > 1) {
    int64_t kept = 0;
    for (int64_t row = 0; row < count; ++row) {
      in_table[kept] = in_table[row];
      in_dense[kept] = in_dense[row];
      kept += owner_of(in_table[row], owners_) == share.owner;
    }
    count = kept;
  }
  return direction_ == Direction::ToTable
             ? RowBatch{in_table, in_dense, count, share.length, table_step_, dense_step_}
             : RowBatch{in_dense, in_table, count, share.length, dense_step_, table_step_};
}

void Rows::add_index(int which, int64_t first, int64_t count, int64_t* in_table) const {
  Tile<int64_t> tile;
  const int64_t* values = indices_[which].read(first, count, tile.data());
  const int64_t size = table_.size(which), stride = table_.stride(which);
  const int64_t wrap = rules_.wraps ? size : 0;

  // The loop has no branch, so that it vectorises: a bad index sets the sign bit of the result.
  const auto add_scaled = [=](auto scale) {
    int64_t faults = 0;
    for (int64_t row = 0; row < count; ++row) {
      const int64_t index = values[row] + (values[row] < 0 ? wrap : 0);
      faults |= index | (size - 1 - index);
      in_table[row] += index * scale;
    }
    return faults;
  };
  // Few instruction sets can multiply vectors of 64-bit integers.
  const int64_t faults =
      stride == 1 ? add_scaled(std::integral_constant<int64_t, 1>()) : add_scaled(stride);
  if (faults >= 0) return;
  const auto is_bad = [&](int64_t index) { return index < -wrap || index >= size; };
  refuse(which, *std::find_if(values, values + count - 1, is_bad));
}

void Rows::refuse(int which, int64_t index) const {
  throw std::out_of_range("index " + std::to_string(index) + " is out of bounds for dimension " +
                          std::to_string(rules_.first_dim + which) + " with size " +
                          std::to_string(table_.size(which)));
}

void Rows::move() const {
  const bool to_table = direction_ == Direction::ToTable;
  const Operand &target = to_table ? table_ : dense_, &source = to_table ? dense_ : table_;
  parallel_for_each(shares(), [&](int64_t share) {
    dispatch_size(target.item_size, [&]<class Item> {
      Item* const to = target.data<Item>();
      const Item* const from = source.data<const Item>();
      if (!picks_from_lines()) {
        for_each_batch(share, [&](const RowBatch& batch) { move_batch(to, from, batch); });
      } else if (to_table) {
        for_each_pick(share, [=](int64_t table, int64_t dense) { to[table] = from[dense]; });
      } else {
        for_each_pick(share, [=](int64_t table, int64_t dense) { to[dense] = from[table]; });
      }
    });
  });
}

}  // namespace mapdev::kernels
