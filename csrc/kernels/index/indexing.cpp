// Gather and Scatter. Where CUDA accumulates with atomics, here each target belongs to one thread,
// which takes its contributions in order.
#include "kernels/index/indexing.h"

#include "kernels/engine/parallel.h"
#include "kernels/engine/scratch.h"
#include "kernels/index/rows.h"

namespace mapdev::kernels {
namespace {

template <Combine How, class T>
T combined(T a, T b) {
  if constexpr (How == Combine::Add) return a + b;
  if constexpr (How == Combine::Multiply) return a * b;
  if constexpr (How == Combine::Max) return a < b || b != b ? b : a;
  if constexpr (How == Combine::Min) return b < a || b != b ? b : a;
}

template <Combine How, class T>
void combine_batch(T* __restrict target, const T* __restrict source, const RowBatch& batch) {
  const auto [targets, sources, count, length, target_step, source_step] = batch;
  if (length == 1) {
#pragma GCC unroll 4
    for (int64_t row = 0; row < count; ++row) {
      target[targets[row]] = combined<How>(target[targets[row]], source[sources[row]]);
    }
    return;
  }
  for (int64_t row = 0; row < count; ++row) {
    T* to = target + targets[row];
    const T* from = source + sources[row];
    if (target_step == 1 && source_step == 1) {
      for (int64_t i = 0; i < length; ++i) to[i] = combined<How>(to[i], from[i]);
      continue;
    }
    for (const T* end = to + length * target_step; to != end; to += target_step) {
      *to = combined<How>(*to, *from);
      from += source_step;
    }
  }
}

template <class T>
auto combiner(Combine how, DType dtype) {
  if (how == Combine::Add) return combine_batch<Combine::Add, T>;
  if (how == Combine::Multiply) return combine_batch<Combine::Multiply, T>;
  if constexpr (!Complex<T>) {
    return how == Combine::Max ? combine_batch<Combine::Max, T> : combine_batch<Combine::Min, T>;
  }
  unsupported(dtype);
}

struct RowPair {
  int64_t target, source;
};

// Lists a share's rows so that those with one target are adjacent and still in order. Returns their
// count, length and steps.
RowBatch sort_by_target(const Rows& rows, int64_t share, RowPair* pairs) {
  RowBatch all{};
  rows.for_each_batch(share, [&](const RowBatch& batch) {
    for (int64_t row = 0; row < batch.count; ++row) {
      pairs[all.count + row] = {batch.targets[row], batch.sources[row]};
    }
    all = {{}, {}, all.count + batch.count, batch.length, batch.target_step, batch.source_step};
  });
  std::stable_sort(pairs, pairs + all.count,
                   [](RowPair a, RowPair b) { return a.target < b.target; });
  return all;
}

// For dtypes that are narrower than their compute type. A target stays in a tile until all its
// contributions have arrived, and is rounded once.
template <class T>
void combine_widened(const Rows& rows, int64_t share, const Operand& table, const Operand& dense,
                     Combine how) {
  const auto combine = combiner<T>(how, table.dtype);
  const Scratch<RowPair> pairs(rows.most_rows_in_a_share());
  const RowBatch all = sort_by_target(rows, share, pairs);
  constexpr int64_t kOrigin = 0;
  Tile<T> total, part;

  for (int64_t begin = 0, end = 0; begin < all.count; begin = end) {
    while (end < all.count && pairs[end].target == pairs[begin].target) ++end;
    for (int64_t column = 0; column < all.length; column += kTile) {
      const int64_t length = std::min(kTile, all.length - column);
      std::byte* target =
          table.bytes + (pairs[begin].target + column * all.target_step) * table.item_size;
      load(target, table.dtype, all.target_step, length, total.data());
      for (int64_t row = begin; row < end; ++row) {
        load(dense.bytes + (pairs[row].source + column * all.source_step) * dense.item_size,
             dense.dtype, all.source_step, length, part.data());
        combine(total, part, {&kOrigin, &kOrigin, 1, length, 1, 1});
      }
      store(target, table.dtype, all.target_step, length, total.data());
    }
  }
}

}  // namespace

void run(const Gather& args, Operands operands) {
  Rows(Rows::Direction::FromTable, operands[0], operands[1], operands.subspan(2), args.rules)
      .move();
}

void run(const Scatter& args, Operands operands) {
  const Operand &table = operands[0], &dense = operands[1];
  const Rows rows(Rows::Direction::ToTable, table, dense, operands.subspan(2), args.rules);
  if (args.combine == Combine::Assign) return rows.move();

  parallel_for_each(rows.shares(), [&](int64_t share) {
    dispatch_all(table.dtype, [&]<class T> {
      if (table.dtype != kDType<T> || dense.dtype != kDType<T>) {
        return combine_widened<T>(rows, share, table, dense, args.combine);
      }
      if (args.combine == Combine::Add && rows.picks_from_lines()) {
        return rows.for_each_pick(share, [to = table.data<T>(), from = dense.data<T>()](
                                             int64_t i, int64_t j) { to[i] += from[j]; });
      }
      const auto combine = combiner<T>(args.combine, table.dtype);
      rows.for_each_batch(
          share, [&](const RowBatch& batch) { combine(table.data<T>(), dense.data<T>(), batch); });
    });
  });
}

}  // namespace mapdev::kernels
