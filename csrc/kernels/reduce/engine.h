// The reduction engine: CUDA's gpu_reduce_kernel. It turns a reducer into a kernel.
//
// A reducer is a struct that works on a state, which is a Vec or a std::array of them. Each lane
// of a state sums up some elements.
//
//   State identity()              the state of no elements
//   State lift(V x)               the state of one; lift(V x, V index) is also given its index
//   State merge(State, State)     the state of both, in whichever order they come
//   State finish(State, V count)  optional: the first fields of the result are the outputs
//
// Only the innermost loops are compiled for each reducer. All else is shared, in engine.cpp.
#pragma once

#include <array>
#include <utility>

#include "abi/launch.h"
#include "kernels/engine/vec.h"
#include "kernels/reduce/reduce.h"

namespace mapdev::kernels {

// A matrix of input with unit stride within a row. `first` is the index, along the reduced
// dimensions, of its first element.
template <class T>
struct ReduceBlock {
  const T* data;
  int64_t rows, columns, stride, first;

  // How many elements may be read from `from` on. A register may run over the end of a row, which
  // is faster than stopping there, but not over the end of the block.
  int64_t readable(const T* from) const { return data + (rows - 1) * stride + columns - from; }
};

// The states of some outputs, as a row for each field. The pitch is a whole number of registers.
template <class T>
struct ReduceStates {
  T* data;
  int64_t pitch;

  T* field(int k) const { return data + k * pitch; }
};

// Down a column, this many rows are combined in a register before the state in memory is.
inline constexpr int64_t kReduceBand = 8;

template <class T>
struct ReduceLoops {
  int fields;
  bool is_indexed;

  virtual void clear(ReduceStates<T> states) const = 0;
  // Each row of the block, or each column, joins the state of one output.
  virtual void add_rows(ReduceStates<T> states, ReduceBlock<T> block) const = 0;
  virtual void add_columns(ReduceStates<T> states, ReduceBlock<T> block) const = 0;
  virtual void merge(ReduceStates<T> states, ReduceStates<T> others) const = 0;
  virtual void finish(ReduceStates<T> states, int64_t count) const = 0;
};

template <class T>
void run_reduce_loops(const ReduceLoops<T>& loops, Reduction over, Operands operands, int outputs);

template <class T, class Reducer>
class LoopsOfReducer final : public ReduceLoops<T> {
 public:
  explicit LoopsOfReducer(Reducer reducer) : reducer_(reducer) {
    this->fields = kFields;
    this->is_indexed = kIndexed;
  }

  void clear(ReduceStates<T> states) const override {
    for (int64_t i = 0; i < states.pitch; i += kLanes) put(states, i, reducer_.identity());
  }

  [[gnu::flatten]] void add_rows(ReduceStates<T> states, ReduceBlock<T> block) const override {
    for (int64_t row = 0; row < block.rows; ++row) {
      const State before = build([&](int k) { return V(states.field(k)[row]); });
      const State lanes = reduce_row(block, block.data + row * block.stride);
      const State after = reducer_.merge(before, merge_lanes<kLanes / 2>(lanes));
      for (int k = 0; k < kFields; ++k) states.field(k)[row] = field(after, k)[0];
    }
  }

  [[gnu::flatten]] void add_columns(ReduceStates<T> states, ReduceBlock<T> block) const override {
    for (int64_t top = 0; top < block.rows; top += kReduceBand) {
      const int64_t rows = std::min(kReduceBand, block.rows - top);
      const auto add = [&](int64_t column, const State& band) {
        put(states, column, reducer_.merge(get(states, column), band));
      };
      int64_t column = 0;
      if (kLanes > 1 && rows == kReduceBand) {
        const int64_t readable = block.readable(block.data + (top + rows - 1) * block.stride);
        const int64_t end = std::min(block.columns, readable - kLanes + 1);
        for (; column < end; column += kLanes) add(column, reduce_whole_band(block, top, column));
      }
      for (; column < block.columns; column += kLanes) {
        add(column, reduce_band(block, top, rows, column));
      }
    }
  }

  void merge(ReduceStates<T> states, ReduceStates<T> others) const override {
    for (int64_t i = 0; i < states.pitch; i += kLanes) {
      put(states, i, reducer_.merge(get(states, i), get(others, i)));
    }
  }

  void finish(ReduceStates<T> states, int64_t count) const override {
    if constexpr (requires { &Reducer::finish; }) {
      for (int64_t i = 0; i < states.pitch; i += kLanes) {
        put(states, i, reducer_.finish(get(states, i), count));
      }
    }
  }

 private:
  using V = Vec<T>;
  using State = decltype(std::declval<Reducer>().identity());
  static constexpr int kLanes = V::kLanes, kFields = sizeof(State) / sizeof(V);
  static constexpr bool kIndexed = requires(Reducer reducer, V x) { reducer.lift(x, x); };

  static V field(const State& state, int k) {
    if constexpr (kFields == 1) {
      return state;
    } else {
      return state[k];
    }
  }

  // The state whose fields are `make(0)`, `make(1)` and so on.
  template <class Make>
  static State build(Make make) {
    return [&]<int... K>(std::integer_sequence<int, K...>) {
      return State{make(K)...};
    }(std::make_integer_sequence<int, kFields>());
  }

  static State get(ReduceStates<T> states, int64_t i) {
    return build([&](int k) { return V::load(states.field(k) + i); });
  }

  static void put(ReduceStates<T> states, int64_t i, const State& state) {
#pragma GCC unroll 4
    for (int k = 0; k < kFields; ++k) field(state, k).store(states.field(k) + i);
  }

  State lift(V x, V index) const {
    if constexpr (kIndexed) {
      return reducer_.lift(x, index);
    } else {
      return reducer_.lift(x);
    }
  }

  State reduce_whole_band(const ReduceBlock<T>& block, int64_t top, int64_t column) const {
    const auto at = [&](int64_t row) {
      return lift(V::load(block.data + row * block.stride + column), block.first + row);
    };
    State even = at(top), odd = at(top + 1);
#pragma GCC unroll 4
    for (int row = 2; row < kReduceBand; row += 2) {
      even = reducer_.merge(even, at(top + row));
      odd = reducer_.merge(odd, at(top + row + 1));
    }
    return reducer_.merge(even, odd);
  }

  State reduce_band(const ReduceBlock<T>& block, int64_t top, int64_t rows, int64_t column) const {
    const auto address = [&](int64_t row) { return block.data + row * block.stride + column; };
    State band = reducer_.identity();
    for (int64_t row = top; row < top + rows; ++row) {
      const V x = V::load(address(row), block.readable(address(row)));
      band = reducer_.merge(band, lift(x, block.first + row));
    }
    return band;
  }

  // Several running states hide the latency of merging, and keep each sum short.
  State reduce_row(const ReduceBlock<T>& block, const T* row) const {
    const int64_t length = block.columns, first = block.first;
    const V lane = lane_numbers<T>();
    const auto at = [&](int64_t i) { return lift(V::load(row + i), lane + (first + i)); };
    const State none = reducer_.identity();
    State a = none, b = none;
    const auto add_two = [&](State& state, int64_t i) {
      state = reducer_.merge(state, reducer_.merge(at(i), at(i + kLanes)));
    };
    const int64_t half = length / (4 * kLanes) * 2 * kLanes;
    // From memory, one stream that is fetched a page ahead is the fastest on Zen 4, where a
    // register is a cache line. On Zen 3, two streams are faster than one.
    if constexpr (sizeof(V) == 64) {
      for (int64_t i = 0; i < 2 * half; i += 4 * kLanes) {
#pragma GCC unroll 4
        for (int j = 0; j < 4; ++j) __builtin_prefetch(row + i + (64 + j) * kLanes, 0, 2);
        add_two(a, i), add_two(b, i + 2 * kLanes);
      }
    } else {
      for (int64_t i = 0; i < half; i += 2 * kLanes) add_two(a, i), add_two(b, half + i);
    }
    int64_t i = 2 * half;
    for (; i + kLanes <= length; i += kLanes) a = reducer_.merge(a, at(i));
    if constexpr (kLanes > 1) {
      if (i < length) {
        const State tail = lift(V::load(row + i, block.readable(row + i)), lane + (first + i));
        b = reducer_.merge(b, build([&](int k) {
                             return where(lane < length - i, field(tail, k), field(none, k));
                           }));
      }
    }
    return reducer_.merge(a, b);
  }

  // A butterfly, after which the first lane has the state of them all.
  template <int Distance>
  State merge_lanes(const State& state) const {
    if constexpr (Distance == 0) {
      return state;
    } else {
      const State other = build([&](int k) { return swap_lanes<Distance>(field(state, k)); });
      return merge_lanes<Distance / 2>(reducer_.merge(state, other));
    }
  }

  const Reducer reducer_;
};

// Reduces each group of `outputs` outputs and one input, computing in T.
template <class T, class Reducer>
void reduce(Reducer reducer, Reduction over, Operands operands, int outputs = 1) {
  run_reduce_loops<T>(LoopsOfReducer<T, Reducer>(reducer), over, operands, outputs);
}

}  // namespace mapdev::kernels
