// What the kernels of this folder share: runs of an operand as plain arrays of the compute type,
// and reductions along such a run.
#pragma once

#include "kernels/engine/flat.h"
#include "kernels/engine/math.h"
#include "kernels/engine/parallel.h"
#include "kernels/engine/scratch.h"

namespace mapdev::kernels::nn {

// Elements in a block: so few that a kernel's later passes over it find it in the L1 cache.
inline constexpr int64_t kBlock = 4096;

constexpr int64_t rows_per_block(int64_t length) {
  return std::max<int64_t>(kBlock / std::max<int64_t>(length, 1), 1);
}

// Elements to read: the operand's own if they are a contiguous run of T, and otherwise a copy.
// An absent operand reads as `absent` throughout, which spares kernels a branch.
template <class T>
class Input {
 public:
  Input(const Flat& flat, int64_t position, int64_t count, T absent = 0);
  Input(const Operand& whole, int64_t count, T absent = 0);

  const T* data() const { return data_; }
  operator const T*() const { return data_; }

 private:
  Scratch<T> buffer_;
  const T* data_;
};

// Elements to write, which are in the operand by the end of the scope. An absent one drops them.
template <class T>
class Output {
 public:
  Output(const Flat& flat, int64_t position, int64_t count);
  ~Output();

  T* data() const { return data_; }
  operator T*() const { return data_; }

 private:
  Scratch<T> buffer_;
  const Flat& flat_;
  const int64_t position_, count_;
  T* data_;
};

// Writes all of an operand, if it is present.
template <class T>
void store_all(const Operand& operand, const T* values) {
  if (operand.bytes) Flat(operand).store(0, operand.numel(), values);
}

// Combines `term(index, count)` over each register's worth of [0, length), lane by lane. The lanes
// of a term beyond `count` must hold the identity. Terms meet in fours, which hides the latency of
// `combine`, and then by block, which keeps the rounding error of a long sum small.
template <class T, class Result, class Term, class Combine>
Result reduce_vecs(int64_t length, Result identity, Term term, Combine combine) {
  constexpr int64_t kLanes = Vec<T>::kLanes;
  const auto two = [&](int64_t i) { return combine(term(i, kLanes), term(i + kLanes, kLanes)); };
  Result total = identity;
  for (int64_t i = 0; i < length;) {
    const int64_t end = std::min(length, i + kBlock);
    Result block = identity;
    for (; i + 4 * kLanes <= end; i += 4 * kLanes) {
      block = combine(block, combine(two(i), two(i + 2 * kLanes)));
    }
    for (; i < end; i += kLanes) block = combine(block, term(i, end - i));
    total = combine(total, block);
  }
  return total;
}

template <class T, class Term>
auto sum_vecs(int64_t length, Term term) {
  using Sum = decltype(term(0, 0));
  return reduce_vecs<T>(length, Sum{}, term, [](Sum a, Sum b) { return a + b; });
}

// The two sums that every normalisation takes: of some u, and of u * (x - centre).
template <class V>
struct Sums {
  V plain, weighted;

  friend Sums operator+(Sums a, Sums b) { return {a.plain + b.plain, a.weighted + b.weighted}; }
};

template <class T>
Sums<T> sum_lanes(Sums<Vec<T>> sums) {
  return {kernels::sum_lanes(sums.plain), kernels::sum_lanes(sums.weighted)};
}

// Summing the differences from one element keeps the digits that a large mean would round away.
template <class T>
[[gnu::flatten]] T mean_of(const T* x, int64_t length) {
  const T first = length ? x[0] : 0;
  const Vec<T> sum = sum_vecs<T>(
      length, [=](int64_t i, int64_t count) { return Vec<T>::load(x + i, count, first) - first; });
  return first + kernels::sum_lanes(sum) / std::max<int64_t>(length, 1);
}

}  // namespace mapdev::kernels::nn
