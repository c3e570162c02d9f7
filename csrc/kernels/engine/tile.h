// Moves a run of elements between memory, in any dtype and at any stride, and a contiguous tile of
// a compute type. Every cast in the module is compiled here, once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kernels/engine/types.h"

namespace mapdev::kernels {

// Elements in a tile. A few tiles fit in the L1 cache together.
inline constexpr int64_t kTile = 1024;

template <class T>
struct alignas(64) Tile {
  // Raw bytes, because an array of complex numbers would be zeroed.
  std::byte bytes[kTile * sizeof(T)];

  T* data() { return reinterpret_cast<T*>(bytes); }
  operator T*() { return data(); }
};

// Strides are in elements. `count` may exceed kTile.
template <class T>
void load(const void* source, DType dtype, int64_t stride, int64_t count, T* tile);
template <class T>
void store(void* target, DType dtype, int64_t stride, int64_t count, const T* tile);

// `count` contiguous elements, `runs` times over. Strides are from one run to the next.
struct Runs {
  int64_t runs, count, memory_stride, tile_stride;
};

// The same two for many runs, which may be so short that a call for each would take longer.
template <class T>
void load_runs(const void* source, DType dtype, Runs runs, T* tile);
template <class T>
void store_runs(void* target, DType dtype, Runs runs, const T* tile);

// Rounds each value to what `dtype` can hold.
template <class T>
void round_to(DType dtype, int64_t count, T* tile);

// As memmove, without the case in which that is ten times slower.
void move_bytes(void* target, const void* source, int64_t count);

// Rows of an image are often so short that a call would cost more than the copy. This takes at
// least `Bytes`, and its last move overlaps the one before it.
template <int Bytes>
[[gnu::always_inline]] inline void copy_by(void* target, const void* source, int64_t bytes) {
  const auto move = [&](int64_t at) {
    std::memcpy(static_cast<char*>(target) + at, static_cast<const char*>(source) + at, Bytes);
  };
  for (int64_t at = 0; at < bytes - Bytes; at += Bytes) move(at);
  move(bytes - Bytes);
}

// Copies without looking at the values.
void move_elements(void* target, int64_t target_stride, const void* source, int64_t source_stride,
                   int64_t count, int item_size);

// Writes the transpose of a `rows` by `columns` matrix. Both have unit stride within a row.
void transpose(void* target, int64_t target_stride, const void* source, int64_t source_stride,
               int64_t rows, int64_t columns, int item_size);

}  // namespace mapdev::kernels
