// A row of a sparse product is a weighted sum of rows of the dense matrix. One thread adds them, in
// the order of the entries and in registers.
#include "kernels/sparse/product.h"

#include <utility>

#include "kernels/engine/parallel.h"
#include "kernels/engine/scratch.h"
#include "kernels/engine/vec.h"
#include "kernels/sparse/bounds.h"

namespace mapdev::kernels {
namespace {

// The terms of one row of the product.
template <class T>
struct Terms {
  Segment entries;
  const int64_t* columns;
  const T *values, *dense;
  int64_t width, height;

  T weight(int64_t entry) const { return values ? values[entry] : T(1); }
  const T* row(int64_t entry) const {
    return dense + checked_index(columns[entry], 1, height) * width;
  }
};

// Calls `body(terms, position)` for each row, with the position of its first element in `out`.
template <class T, class Body>
void for_each_row(Operands operands, Body body) {
  const int64_t rows = operands[0].size(0), width = operands[0].size(1), nnz = operands[2].numel();
  parallel_for(rows, grain_for((nnz / rows + 1) * width / 4), [&](int64_t begin, int64_t end) {
    Terms<T> terms{.columns = operands[2].data<int64_t>(),
                   .values = operands[3].data<T>(),
                   .dense = operands[4].data<T>(),
                   .width = width,
                   .height = operands[4].size(0)};
    for (int64_t row = begin; row < end; ++row) {
      terms.entries = checked_segment(operands[1].data<int64_t>(), row, nnz);
      body(terms, row * width);
    }
  });
}

// Computes `Registers` vectors of the row, from element `first` on.
template <int Registers, class T>
void sum_vectors(const Terms<T> terms, int64_t first, T* out) {
  using V = Vec<T>;
  V sums[Registers];
#pragma GCC unroll 8
  for (V& sum : sums) sum = 0;
  for (int64_t entry = terms.entries.begin; entry < terms.entries.end; ++entry) {
    const V weight = terms.weight(entry);
    const T* row = terms.row(entry) + first;
#pragma GCC unroll 8
    for (int k = 0; k < Registers; ++k)
      sums[k] = fma(weight, V::load(row + k * V::kLanes), sums[k]);
  }
#pragma GCC unroll 8
  for (int k = 0; k < Registers; ++k) sums[k].store(out + first + k * V::kLanes);
}

template <class T>
T sum_element(const Terms<T> terms, int64_t index) {
  T sum = 0;
  for (int64_t entry = terms.entries.begin; entry < terms.entries.end; ++entry) {
    // A complex infinity times one is NaN, so absent values are not multiplied by.
    sum += terms.values ? terms.values[entry] * terms.row(entry)[index] : terms.row(entry)[index];
  }
  return sum;
}

template <class T>
void sum_terms(const Terms<T>& terms, T* out) {
  constexpr int64_t kLanes = Vec<T>::kLanes;
  int64_t done = 0;
  if constexpr (!Complex<T>) {
    for (; done + 8 * kLanes <= terms.width; done += 8 * kLanes) sum_vectors<8>(terms, done, out);
    for (; done + 4 * kLanes <= terms.width; done += 4 * kLanes) sum_vectors<4>(terms, done, out);
    // The last vector overlaps the one before it, so that it need not be loaded in part.
    for (; done < terms.width && terms.width >= kLanes; done += kLanes) {
      sum_vectors<1>(terms, std::min(done, terms.width - kLanes), out);
    }
  }
  for (; done < terms.width; ++done) out[done] = sum_element(terms, done);
}

// The entries are the outer loop, so that the lanes of a whole row are compared independently.
// `places` has room for the row in whole vectors, and gets each winner's place among the entries.
template <class T>
void pick_terms(const Terms<T> terms, bool greatest, T* out, typename Mask<T>::Native* places) {
  using V = Vec<T>;
  typename Mask<T>::Native place{};
  const V sign = greatest ? 1 : -1;
  for (int64_t entry = terms.entries.begin; entry < terms.entries.end; ++entry, place += 1) {
    const V weight = terms.weight(entry);
    const T* row = terms.row(entry);
    const bool is_first = entry == terms.entries.begin;
    for_each_vec<T>(terms.width, [&](int64_t i, auto count) {
      const V term = weight * V::load(row + i, count);
      const V best = is_first ? term : V::load(out + i, count);
      const Mask<T> wins = (sign * term > sign * best) | (term != term);
      where(wins, term, best).store(out + i, count);
      auto& winner = places[i / V::kLanes];
      winner = is_first ? place : wins.native ? place : winner;
    });
  }
}

template <class T>
T dot_rows(const T* a, const T* b, int64_t length) {
  using V = Vec<T>;
  V even = 0, odd = 0;  // Two sums hide the latency of each other's additions.
  for_each_vec<T>(length, [&](int64_t i, auto count) {
    even = std::exchange(odd, fma(V::load(a + i, count), V::load(b + i, count), even));
  });
  return sum_lanes(even + odd);
}

}  // namespace

void run(const SparseProduct&, Operands operands) {
  dispatch_all(operands[0].dtype, [&]<class T> {
    for_each_row<T>(operands, [&](const Terms<T>& terms, int64_t position) {
      sum_terms(terms, operands[0].data<T>() + position);
    });
  });
}

void run(const SparseExtreme& args, Operands operands) {
  int64_t* winners = operands[5].data<int64_t>();
  const int64_t nnz = operands[2].numel();
  dispatch_floating(operands[0].dtype, [&]<class T> {
    for_each_row<T>(operands, [&](const Terms<T>& terms, int64_t position) {
      constexpr int kLanes = Vec<T>::kLanes;
      T* out = operands[0].data<T>() + position;
      const bool is_empty = terms.entries.length() == 0;
      if (is_empty) std::fill_n(out, terms.width, T(0));
      if (terms.entries.length() > INT32_MAX) throw std::length_error("a row has too many entries");
      const Scratch<typename Mask<T>::Native> places(ceil_div(terms.width, kLanes));
      pick_terms<T>(terms, args.greatest, out, places);
      for (int64_t i = 0; winners && i < terms.width; ++i) {
        winners[position + i] =
            is_empty ? nnz : terms.entries.begin + places.data()[i / kLanes][i % kLanes];
      }
    });
  });
}

// Each row needs those before it, so threads share out the right-hand sides.
void run(const SparseSolve& args, Operands operands) {
  const int64_t rows = operands[0].size(0), width = operands[0].size(1), nnz = operands[2].numel();
  const int64_t *offsets = operands[1].data<int64_t>(), *columns = operands[2].data<int64_t>();
  dispatch<float, double, ComplexFloat, ComplexDouble>(operands[0].dtype, [&]<class T> {
    T* const x = operands[0].data<T>();
    const T* const values = operands[3].data<T>();
    const int64_t grain = std::max<int64_t>(grain_for(nnz + rows), 16);  // Whole cache lines.
    parallel_for(width, grain, [&](int64_t begin, int64_t end) {
      for (int64_t step = 0; step < rows; ++step) {
        const int64_t row = args.is_upper ? rows - 1 - step : step;
        const Segment entries = checked_segment(offsets, row, nnz);
        T diagonal = 0;
        for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
          const int64_t column = checked_index(columns[entry], 1, rows);
          if (column == row) diagonal += values[entry];
          if (args.is_upper ? column <= row : column >= row) continue;
          for (int64_t i = begin; i < end; ++i) {
            x[row * width + i] -= values[entry] * x[column * width + i];
          }
        }
        if (args.has_unit_diagonal) continue;
        for (int64_t i = begin; i < end; ++i) x[row * width + i] /= diagonal;
      }
    });
  });
}

void run(const SampledProduct&, Operands operands) {
  const Operand &out = operands[0], &a = operands[3], &b = operands[4];
  const int64_t *rows = operands[1].data<int64_t>(), *columns = operands[2].data<int64_t>();
  const int64_t depth = a.size(1);
  dispatch<float, double, ComplexFloat, ComplexDouble>(out.dtype, [&]<class T> {
    parallel_for(out.numel(), grain_for(depth), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        out.data<T>()[i] =
            dot_rows(a.data<T>() + checked_index(rows[i], 0, a.size(0)) * depth,
                     b.data<T>() + checked_index(columns[i], 1, b.size(0)) * depth, depth);
      }
    });
  });
}

}  // namespace mapdev::kernels
