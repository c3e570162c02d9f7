// PyTorch checks a sparse tensor's indices only on request, so a kernel trusts none of them.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace mapdev::kernels {

[[noreturn, gnu::noinline]] inline void reject_sparse_index(int64_t index, int64_t dim,
                                                            int64_t size) {
  throw std::out_of_range("sparse index " + std::to_string(index) +
                          " is out of bounds for dimension " + std::to_string(dim) + " with size " +
                          std::to_string(size));
}

inline int64_t checked_index(int64_t index, int64_t dim, int64_t size) {
  if (static_cast<uint64_t>(index) >= static_cast<uint64_t>(size)) [[unlikely]] {
    reject_sparse_index(index, dim, size);
  }
  return index;
}

struct Segment {
  int64_t begin, end;

  int64_t length() const { return end - begin; }
};

[[noreturn, gnu::noinline]] inline void reject_segment(Segment segment, int64_t count) {
  throw std::out_of_range("the offsets " + std::to_string(segment.begin) + " and " +
                          std::to_string(segment.end) + " are not in order between 0 and " +
                          std::to_string(count));
}

// The part of `count` entries that belongs to one row.
inline Segment checked_segment(const int64_t* offsets, int64_t row, int64_t count) {
  const Segment segment{offsets[row], offsets[row + 1]};
  if (segment.begin < 0 || segment.begin > segment.end || segment.end > count) [[unlikely]] {
    reject_segment(segment, count);
  }
  return segment;
}

}  // namespace mapdev::kernels
