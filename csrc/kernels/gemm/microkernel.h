// The innermost loop of a matrix product: a block of c that stays in registers while it is summed.
#pragma once

#include <array>
#include <utility>

#include "kernels/engine/vec.h"

namespace mapdev::kernels {

template <class T>
struct Microkernel {
  using V = Vec<T>;

  // The block is kRows by kVectors registers. That is enough independent sums to keep two FMA units
  // busy, and leaves registers for a row of b and a value of a. Rare types get a small one.
  static constexpr bool kTuned = std::floating_point<T>;
  static constexpr int kRows = !kTuned ? 2 : isa::kBytes == 64 ? 8 : 6;
  static constexpr int kVectors = kTuned && isa::kRegisters == 32 && isa::kBytes == 16 ? 4 : 2;
  static constexpr int kColumns = kVectors * V::kLanes;

  // c = alpha * a @ b + beta * addend. All are row-major, and b's rows are kColumns apart.
  struct Task {
    int64_t depth;
    const T* a;
    int64_t a_stride;
    const T* b;
    T* c;
    int64_t c_stride;
    const T* addend;  // May be null.
    int64_t addend_stride;
    T alpha, beta;
  };

  template <int Rows>
  static void run(const Task& task) {
    V sums[Rows][kVectors];
    const T* a[Rows];
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
      a[i] = task.a + i * task.a_stride;
      __builtin_prefetch(task.c + i * task.c_stride + kColumns - 1, 1);
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) sums[i][j] = 0;
    }

    const T* b = task.b;
    const int64_t depth = task.depth;
#pragma GCC unroll 2
    for (int64_t k = 0; k < depth; ++k, b += kColumns) {
#pragma GCC unroll 8
      for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 4
        for (int j = 0; j < kVectors; ++j) {
          sums[i][j] = fma(V(a[i][k]), V::load(b + j * V::kLanes), sums[i][j]);
        }
      }
    }

    const Task copy = task;  // The stores below might otherwise change it.
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) {
        V result = sums[i][j] * copy.alpha;
        if (copy.addend) {
          result =
              fma(V::load(copy.addend + i * copy.addend_stride + j * V::kLanes), copy.beta, result);
        }
        result.store(copy.c + i * copy.c_stride + j * V::kLanes);
      }
    }
  }

  // For any block, those at the edges of c included. All do the very same sums, so they round
  // alike.
  static void run(const Task& task, int64_t rows, int64_t columns) {
    static constexpr auto kByRows = []<int... I>(std::integer_sequence<int, I...>) {
      return std::array{&run<I + 1>...};
    }(std::make_integer_sequence<int, kRows>());
    if (columns == kColumns) return kByRows[rows - 1](task);

    T block[kRows][kColumns] = {};
    Task padded = task;
    padded.c = block[0];
    padded.c_stride = padded.addend_stride = kColumns;
    if (task.addend) {
      padded.addend = block[0];
      for (int i = 0; i < rows; ++i) {
        std::copy_n(task.addend + i * task.addend_stride, columns, block[i]);
      }
    }
    kByRows[rows - 1](padded);
    for (int i = 0; i < rows; ++i) std::copy_n(block[i], columns, task.c + i * task.c_stride);
  }
};

}  // namespace mapdev::kernels
