// Stream compaction, in two passes as on a GPU: each chunk of the input counts its outputs, and a
// prefix sum of the counts tells each chunk where to write.
#include "kernels/index/compact.h"

#include <cstring>

#include "kernels/engine/flat.h"
#include "kernels/engine/parallel.h"
#include "kernels/engine/scratch.h"

namespace mapdev::kernels {
namespace {

constexpr int64_t kCompactChunk = 2 * kGrain;

int64_t checked_sum(int64_t a, int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) throw std::overflow_error("the output would be too large");
  return a;
}

// Where the output of each chunk starts.
class ChunkStarts {
 public:
  using Counter = int64_t (*)(const Operand& input, int64_t begin, int64_t end);

  ChunkStarts(const Operand& input, Counter count)
      : chunks_(ceil_div(input.numel(), kCompactChunk)), starts_(chunks_ + 1) {
    parallel_for(input.numel(), kCompactChunk, [&](int64_t begin, int64_t end) {
      starts_[begin / kCompactChunk + 1] = count(input, begin, end);
    });
    starts_[0] = 0;
    for (int64_t i = 0; i < chunks_; ++i) starts_[i + 1] = checked_sum(starts_[i], starts_[i + 1]);
  }

  int64_t at(int64_t begin) const { return starts_[begin / kCompactChunk]; }
  int64_t total() const { return starts_[chunks_]; }

 private:
  const int64_t chunks_;
  const Scratch<int64_t> starts_;
};

int64_t count_true(const Operand& mask, int64_t begin, int64_t end) {
  const uint8_t* flags = mask.data<uint8_t>();
  uint16_t count = 0;
  static_assert(kCompactChunk <= UINT16_MAX);
  for (int64_t i = begin; i < end; ++i) count += flags[i] != 0;
  return count;
}

int64_t sum_repeats(const Operand& repeats, int64_t begin, int64_t end) {
  int64_t sum = 0;
  for (const int64_t count : std::span(repeats.data<int64_t>() + begin, end - begin)) {
    if (count < 0) throw std::invalid_argument("repeats can not be negative");
    sum = checked_sum(sum, count);
  }
  return sum;
}

// Returns how many it found. No branch depends on a single flag, as those are hard to predict.
int64_t list_true(const uint8_t* flags, int64_t begin, int64_t end, int64_t* positions) {
  int64_t count = 0;
  const auto visit = [&](int64_t position) {
    positions[count] = position;
    count += flags[position] != 0;
  };
  for (uint64_t words[2]; begin + 16 <= end; begin += 16) {
    std::memcpy(words, flags + begin, sizeof words);
    if ((words[0] | words[1]) == 0) continue;
#pragma GCC unroll 16
    for (int i = 0; i < 16; ++i) visit(begin + i);
  }
  while (begin < end) visit(begin++);
  return count;
}

// Calls `body(rank, positions, count)` on runs of the first `limit` true elements, where `rank` is
// how many come before the run.
template <class Body>
void for_each_true(const Operand& mask, const ChunkStarts& starts, int64_t limit, Body body) {
  parallel_for(mask.numel(), kCompactChunk, [&](int64_t begin, int64_t end) {
    Tile<int64_t> positions;
    for (int64_t rank = starts.at(begin); begin < end && rank < limit; begin += kTile) {
      const int64_t found =
          list_true(mask.data<uint8_t>(), begin, std::min(end, begin + kTile), positions);
      body(rank, positions.data(), std::min(found, limit - rank));
      rank += found;
    }
  });
}

}  // namespace

void run(const CountTrue&, Operands operands) {
  *operands[0].data<int64_t>() = ChunkStarts(operands[1], count_true).total();
}

void run(const Nonzero&, Operands operands) {
  const Operand &out = operands[0], &mask = operands[1];
  const auto unravel = [&](int64_t rank, int64_t* positions, int64_t count) {
    const int64_t step = out.stride(0);
    for (int dim = mask.ndim - 1; dim >= 0; --dim) {
      int64_t* coordinates = out.data<int64_t>() + rank * step + dim * out.stride(1);
      const int64_t size = mask.size(dim);
      // Positions ascend, so a quotient serves until the end of its row.
      for (int64_t i = 0, row = 0; i < count; ++i) {
        if (positions[i] - row * size >= size) row = positions[i] / size;
        coordinates[i * step] = positions[i] - row * size;
        positions[i] = row;
      }
    }
  };
  for_each_true(mask, ChunkStarts(mask, count_true), out.size(0), unravel);
}

void run(const MaskedSelect&, Operands operands) {
  const Operand &out = operands[0], &mask = operands[1], &self = operands[2];
  const auto select = [&](int64_t rank, const int64_t* positions, int64_t count) {
    dispatch_size(out.item_size, [&]<class Item> {
      Item* to = out.data<Item>() + rank;
      const Item* from = self.data<Item>();
      for (const int64_t position : std::span(positions, count)) *to++ = from[position];
    });
  };
  for_each_true(mask, ChunkStarts(mask, count_true), out.numel(), select);
}

void run(const MaskedScatter&, Operands operands) {
  const Operand &self = operands[0], &mask = operands[1], &source = operands[2];
  const ChunkStarts starts(mask, count_true);
  if (source.numel() < starts.total()) {
    throw std::invalid_argument(
        "Number of elements of source < number of ones in mask: " + std::to_string(source.numel()) +
        " < " + std::to_string(starts.total()));
  }
  const auto place = [&](int64_t rank, const int64_t* positions, int64_t count) {
    dispatch_size(self.item_size, [&]<class Item> {
      Item* to = self.data<Item>();
      const Item* from = source.data<Item>() + rank;
      for (const int64_t position : std::span(positions, count)) to[position] = *from++;
    });
  };
  for_each_true(mask, starts, source.numel(), place);
}

void run(const SumRepeats&, Operands operands) {
  *operands[0].data<int64_t>() = ChunkStarts(operands[1], sum_repeats).total();
}

void run(const RepeatInterleave&, Operands operands) {
  const Operand &out = operands[0], &repeats = operands[1];
  const ChunkStarts starts(repeats, sum_repeats);
  if (starts.total() != out.numel()) {
    throw std::invalid_argument("allocated size does not match required size: output_size is " +
                                std::to_string(out.numel()) + ", but the repeats add up to " +
                                std::to_string(starts.total()));
  }
  parallel_for(repeats.numel(), kCompactChunk, [&](int64_t begin, int64_t end) {
    const int64_t* counts = repeats.data<int64_t>();
    int64_t *next = out.data<int64_t>() + starts.at(begin),
            *last = out.data<int64_t>() + out.numel();
    // Another stream may have changed the repeats since they were summed.
    for (int64_t i = begin; i < end; ++i)
      next = std::fill_n(next, std::min(counts[i], last - next), i);
  });
}

}  // namespace mapdev::kernels
