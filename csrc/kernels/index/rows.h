// The indexing engine. It turns the operands of a Gather or a Scatter into checked offsets of rows,
// and deals them out to threads. A row is a run of evenly spaced elements along which no index
// changes: a whole embedding, say, or a single element if every position has its own index.
#pragma once

#include <vector>

#include "kernels/engine/flat.h"
#include "kernels/index/indexing.h"

namespace mapdev::kernels {

// Up to kTile pairs of rows. Offsets and steps are in elements.
struct RowBatch {
  const int64_t* targets;
  const int64_t* sources;
  int64_t count, length;
  int64_t target_step, source_step;
};

class Rows {
 public:
  enum class Direction { FromTable, ToTable };

  Rows(Direction direction, const Operand& table, const Operand& dense, Operands indices = {},
       IndexRules rules = {});

  // No two shares write the same element, so they may run at once.
  int64_t shares() const { return chunks_ * pieces_ * owners_; }
  int64_t most_rows_in_a_share() const { return chunk_rows_; }

  // Calls `body(batch)` on the rows of one share, in order.
  template <class Body>
  void for_each_batch(int64_t index, Body body) const {
    Tile<int64_t> in_table, in_dense;
    const Share share = share_at(index);
    for (int64_t first = share.begin; first < share.end; first += kTile) {
      body(locate(share, first, in_table, in_dense));
    }
  }

  // Whether each element has one index of its own, which picks from a line of the table that many
  // neighbours share. Listing their offsets would then take longer than moving them.
  bool picks_from_lines() const {
    return length_ == 1 && indices_.size() == 1 && table_rows_.row_stride() == 0 &&
           std::min(table_rows_.row_length(), dense_rows_.row_length()) >= 16;
  }
  // Then this calls `body(offset in the table, offset in the dense operand)` on a share, in order.
  template <class Body>
  void for_each_pick(int64_t index, Body body) const;

  // Copies every source row to its target.
  void move() const;

 private:
  // The columns [column, column + length) of those rows in [begin, end) that `owner` owns.
  struct Share {
    int64_t begin, end, column, length, owner;
  };

  void deal(int64_t rows_that_may_collide);
  Share share_at(int64_t index) const;
  RowBatch locate(const Share& share, int64_t first, int64_t* in_table, int64_t* in_dense) const;
  void add_index(int which, int64_t first, int64_t count, int64_t* in_table) const;
  [[noreturn]] void refuse(int which, int64_t index) const;

  const Direction direction_;
  const Operand &table_, &dense_;
  const IndexRules rules_;
  int64_t length_ = 1, table_step_ = 1, dense_step_ = 1;
  // These have one element for each row.
  Flat table_rows_, dense_rows_;
  std::vector<Flat> indices_;
  int64_t chunk_rows_, chunks_, pieces_, owners_;
};

template <class Body>
void Rows::for_each_pick(int64_t index, Body body) const {
  const Share share = share_at(index);
  const int64_t size = table_.size(0), stride = table_.stride(0), step = dense_rows_.row_stride();
  Tile<int64_t> tile;
  for (int64_t first = share.begin, count; first < share.end; first += count) {
    const auto rest_of_row = [&](const Flat& it) {
      return it.row_length() - first % it.row_length();
    };
    count =
        std::min({kTile, share.end - first, rest_of_row(table_rows_), rest_of_row(dense_rows_)});
    const int64_t* const values = indices_[0].read(first, count, tile.data());
    const int64_t line = table_rows_.offset(first);
    int64_t in_dense = dense_rows_.offset(first);
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i, in_dense += step) {
      int64_t picked = values[i];
      if (uint64_t(picked) >= uint64_t(size)) [[unlikely]] {
        if (!rules_.wraps || uint64_t(picked += size) >= uint64_t(size)) refuse(0, values[i]);
      }
      body(line + picked * stride, in_dense);
    }
  }
}

}  // namespace mapdev::kernels
