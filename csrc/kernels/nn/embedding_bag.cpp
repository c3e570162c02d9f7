// A sum of bags is the product of a sparse matrix and the table of embeddings, and its gradient is
// the product of that matrix's transpose and the output's gradient. So one loop serves both, and in
// both a single thread finishes each row of the result.
#include "kernels/nn/embedding_bag.h"

#include <numeric>

#include "kernels/nn/rows.h"

namespace mapdev::kernels {
namespace {

using namespace nn;

[[noreturn]] void reject_index(const char* name, int64_t index, int64_t size) {
  throw std::out_of_range(std::string(name) + " " + std::to_string(index) +
                          " is out of range [0, " + std::to_string(size) + ")");
}

inline void check_index(const char* name, int64_t index, int64_t size) {
  if (index < 0 || index >= size) reject_index(name, index, size);
}

void check_offsets(const int64_t* offsets, int64_t count, int64_t indices) {
  if (offsets[0] != 0) {
    throw std::invalid_argument(
        "offsets[0] has to be 0, i.e., the first sequence in the mini-batch has to start from "
        "position 0. However, got " +
        std::to_string(offsets[0]));
  }
  const int64_t* const fall = std::is_sorted_until(offsets, offsets + count);
  if (fall != offsets + count) {
    throw std::invalid_argument("offsets must not decrease, but " + std::to_string(fall[0]) +
                                " follows " + std::to_string(fall[-1]));
  }
  if (offsets[count - 1] > indices) {
    throw std::out_of_range("offsets[-1] can not be greater than input's length " +
                            std::to_string(indices) + " but got offsets[-1] of " +
                            std::to_string(offsets[count - 1]));
  }
}

// An entry of the sparse matrix.
template <class T>
struct Term {
  int64_t row;
  T scale;
};

template <class T>
using Terms = std::span<const Term<T>>;

// One thread's way to the rows of a matrix, for terms that lie in a list which ends at `last`.
template <class T>
class Table {
 public:
  Table(const Operand& matrix, const Term<T>* last)
      : matrix_(matrix),
        width_(matrix.size(1)),
        pitch_(matrix.stride(0) * matrix.item_size),
        prefetched_(std::min(width_ * matrix.item_size, kMostPrefetched)),
        is_plain_(matrix.dtype == kDType<T> && matrix.stride(1) == 1),
        last_(last),
        buffer_(kGroup * width_),
        winners_(width_) {}

  void sum(Terms<T> terms, T divisor, T* out) const {
    std::fill_n(out, width_, T(0));
    size_t done = 0;
    for (; done + kGroup <= terms.size(); done += kGroup) add<kGroup>(&terms[done], out);
    for (; done < terms.size(); ++done) add<1>(&terms[done], out);
    if (divisor > 1) std::for_each(out, out + width_, [=](T& x) { x /= divisor; });
  }

  // As on the CPU, the first row wins a tie, and a NaN wins only there.
  void max(Terms<T> terms, T* __restrict out, int64_t* __restrict winners) const {
    const int64_t width = width_;
    std::fill_n(winners, width, terms.empty() ? 0 : terms[0].row);
    if (terms.empty()) return sum(terms, 1, out);
    std::copy_n(row(terms[0]), width, out);
    for (const Term<T>& term : terms.subspan(1)) {
      const T* const x = row(term);
      // Without a branch, so that the loops vectorise.
      for (int64_t i = 0, candidate = term.row; i < width; ++i) {
        winners[i] += (candidate - winners[i]) & -int64_t{x[i] > out[i]};
      }
      for (int64_t i = 0; i < width; ++i) out[i] = x[i] > out[i] ? x[i] : out[i];
    }
  }

  // Sums only the elements that `winner` won, and each of them once.
  void sum_won(Terms<T> terms, const Flat& all_winners, int64_t winner, T* __restrict out) const {
    const int64_t width = width_;
    std::fill_n(out, width, T(0));
    for (const Term<T>& term : terms) {
      if (&term != terms.data() && term.row == (&term)[-1].row) continue;
      const T* const x = row(term);
      const int64_t* const winners = all_winners.read(term.row * width, width, winners_.data());
      for (int64_t i = 0; i < width; ++i) {
        const T value = x[i];
        out[i] += winners[i] == winner ? value : 0;
      }
    }
  }

 private:
  // Rows that are added at once, to spare loads and stores of the sum.
  static constexpr int kGroup = 4;
  static constexpr int64_t kLookAhead = 16, kCacheLine = 64;
  // The hardware follows a longer row by itself.
  static constexpr int64_t kMostPrefetched = 512;

  // The rows are scattered, so the processor is told of those that come next.
  [[gnu::always_inline]] const T* row(const Term<T>& term, int slot = 0) const {
    if (last_ - &term > kLookAhead) {
      const std::byte* const ahead = matrix_.bytes + (&term)[kLookAhead].row * pitch_;
      for (int64_t i = 0; i < prefetched_; i += kCacheLine) __builtin_prefetch(ahead + i);
    }
    const std::byte* const start = matrix_.bytes + term.row * pitch_;
    if (is_plain_) return reinterpret_cast<const T*>(start);
    load(start, matrix_.dtype, matrix_.stride(1), width_, buffer_ + slot * width_);
    return buffer_ + slot * width_;
  }

  template <int Count>
  void add(const Term<T>* terms, T* out) const {
    using V = Vec<T>;
    const T* rows[Count];
    V scales[Count];
#pragma GCC unroll 4
    for (int k = 0; k < Count; ++k) rows[k] = row(terms[k], k), scales[k] = terms[k].scale;
    for_each_vec<T>(width_, [&](int64_t i, auto count) {
      V total = V::load(out + i, count);
#pragma GCC unroll 4
      for (int k = 0; k < Count; ++k) total = fma(V::load(rows[k] + i, count), scales[k], total);
      total.store(out + i, count);
    });
  }

  const Operand matrix_;
  const int64_t width_, pitch_, prefetched_;
  const bool is_plain_;
  const Term<T>* const last_;
  const Scratch<T> buffer_;
  const Scratch<int64_t> winners_;
};

// The grain for `rows` of a result that share `terms` between them.
int64_t grain_for_rows(int64_t rows, int64_t terms, int64_t width) {
  return grain_for((terms / std::max<int64_t>(rows, 1) + 1) * (width + 8));
}

template <class T>
void reduce_bags(const EmbeddingBag& args, Operands operands) {
  const int64_t bags = operands[0].size(0), width = operands[0].size(1);
  const int64_t rows = operands[4].size(0), total = operands[5].numel();
  const int64_t counted = operands[6].numel();
  const Flat outs(operands[0]), all_owners(operands[1]), all_sizes(operands[2]);
  const Flat all_winners(operands[3]), all_indices(operands[5]);
  const Flat all_scales(operands[7]);
  const Input<int64_t> offsets(operands[6], counted);
  check_offsets(offsets, counted, total);
  const auto start_of = [&](int64_t bag) { return bag < counted ? offsets[bag] : total; };

  parallel_for(counted, grain_for_rows(counted, total, width), [&](int64_t begin, int64_t end) {
    const int64_t first = start_of(begin), count = start_of(end) - first;
    const Input<int64_t> indices(all_indices, first, count);
    const Input<T> scales(all_scales, first, count, 1);
    const Output<int64_t> owners(all_owners, first, count), sizes(all_sizes, begin, end - begin);
    const Scratch<Term<T>> terms(count);
    Term<T>* last = terms;
    for (int64_t bag = begin, i = 0; bag < end; ++bag) {
      const Term<T>* const start = last;
      for (const int64_t stop = start_of(bag + 1) - first; i < stop; ++i) {
        owners[i] = bag;
        if (bag == bags) continue;
        check_index("index", indices[i], rows);
        if (indices[i] != args.padding) *last++ = {indices[i], scales[i]};
      }
      sizes[bag - begin] = last - start;
    }

    const int64_t elements = (std::min(end, bags) - begin) * width;
    const Output<T> out(outs, begin * width, elements);
    const Output<int64_t> winners(all_winners, begin * width, operands[3] ? elements : 0);
    const Table<T> table(operands[4], last);
    const Term<T>* next = terms;
    for (int64_t i = 0, bag = 0; i < elements; i += width, ++bag) {
      const Terms<T> members(next, sizes[bag]);
      next += members.size();
      if (args.mode == BagMode::Max) {
        table.max(members, out + i, winners + i);
      } else {
        table.sum(members, args.mode == BagMode::Mean ? members.size() : 1, out + i);
      }
    }
  });
}

// The indices of a backward pass, and the bag of each. They are checked, as any caller may give
// them.
class Members {
 public:
  Members(Operands operands, int64_t rows, int64_t padding)
      : count(operands[2].numel()),
        indices(operands[2], count),
        owners(operands[3], count),
        bags_(operands[1].size(0)),
        rows_(rows),
        padding_(padding) {}

  bool has_gradient(int64_t i) const {
    if (owners[i] == bags_) return false;
    check_index("bag", owners[i], bags_);
    check_index("index", indices[i], rows_);
    return indices[i] != padding_;
  }

  const int64_t count;
  const Input<int64_t> indices, owners;

 private:
  const int64_t bags_, rows_, padding_;
};

template <class T>
void spread_bags(const EmbeddingBagBackward& args, Operands operands) {
  const int64_t rows = operands[0].size(0), width = operands[0].size(1);
  const Members members(operands, rows, args.padding);
  const Input<T> sizes(operands[4], operands[1].size(0), 1), scales(operands[6], members.count, 1);

  // A counting sort by index transposes the matrix, and keeps each row's terms in their order.
  const Scratch<int64_t> starts(rows + 1);
  const Scratch<Term<T>> terms(members.count);
  std::fill_n(starts.data(), rows + 1, 0);
  for (int64_t i = 0; i < members.count; ++i) {
    if (members.has_gradient(i)) ++starts[members.indices[i]];
  }
  std::partial_sum(starts.data(), starts + rows + 1, starts.data());
  for (int64_t i = members.count - 1; i >= 0; --i) {
    if (!members.has_gradient(i)) continue;
    const int64_t bag = members.owners[i];
    terms[--starts[members.indices[i]]] = {bag, scales[i] / sizes[bag]};
  }

  const Flat grad_weight(operands[0]), winners(operands[5]);
  parallel_for(rows, grain_for_rows(rows, members.count, width), [&](int64_t begin, int64_t end) {
    const Output<T> out(grad_weight, begin * width, (end - begin) * width);
    const Table<T> table(operands[1], terms + starts[end]);
    for (int64_t row = begin; row < end; ++row) {
      const Terms<T> uses(terms + starts[row], terms + starts[row + 1]);
      T* const gradient = out + (row - begin) * width;
      if (args.mode == BagMode::Max) {
        table.sum_won(uses, winners, row, gradient);
      } else {
        table.sum(uses, args.scale_by_frequency ? uses.size() : 1, gradient);
      }
    }
  });
}

template <class T>
void dot_members(const EmbeddingBagSampleBackward& args, Operands operands) {
  const int64_t width = operands[4].size(1);
  const Members members(operands, operands[4].size(0), args.padding);
  const Flat dots(operands[0]), grad_out(operands[1]), weight(operands[4]);
  parallel_for(members.count, grain_for(width + 8), [&](int64_t begin, int64_t end) {
    const Output<T> out(dots, begin, end - begin);
    const Scratch<T> buffer(2 * width);
    for (int64_t i = begin; i < end; ++i) {
      out[i - begin] = 0;
      if (!members.has_gradient(i)) continue;
      const T* const dy = grad_out.read(members.owners[i] * width, width, buffer.data());
      const T* const x = weight.read(members.indices[i] * width, width, buffer + width);
      out[i - begin] = sum_lanes(sum_vecs<T>(width, [=](int64_t j, int64_t count) {
        return Vec<T>::load(dy + j, count) * Vec<T>::load(x + j, count);
      }));
    }
  });
}

}  // namespace

void run(const EmbeddingBag& args, Operands operands) {
  dispatch_floating(operands[0].dtype, [&]<class T> { reduce_bags<T>(args, operands); });
}

void run(const EmbeddingBagBackward& args, Operands operands) {
  dispatch_floating(operands[0].dtype, [&]<class T> { spread_bags<T>(args, operands); });
}

void run(const EmbeddingBagSampleBackward& args, Operands operands) {
  dispatch_floating(operands[0].dtype, [&]<class T> { dot_members<T>(args, operands); });
}

}  // namespace mapdev::kernels
