// The bytes that an operand covers. Two views of one tensor can interleave without sharing any.
#pragma once

#include <cstdint>
#include <vector>

#include "abi/launch.h"

namespace mapdev::driver {

// Consecutive bytes, at the addresses that kernels use.
struct Range {
  std::byte *begin = nullptr, *end = nullptr;

  int64_t size() const { return end - begin; }
  bool meets(Range other) const { return begin < other.end && other.begin < end; }
  bool contains(Range other) const { return begin <= other.begin && other.end <= end; }
  auto operator<=>(const Range&) const = default;
};

// Whether the operand is in memory at all, and not absent, empty or passed by value.
inline bool has_footprint(const Operand& operand) {
  return operand && operand.access != Access::Value && operand.bytes && operand.numel() > 0;
}

// From its first byte to its last.
inline Range bounds_of(const Operand& operand) {
  int64_t last = 0;
  for (int dim = 0; dim < operand.ndim; ++dim)
    last += (operand.size(dim) - 1) * operand.stride(dim);
  return {operand.bytes, operand.bytes + (last + 1) * operand.item_size};
}

class Footprint {
 public:
  explicit Footprint(const Operand& operand);
  explicit Footprint(Range range) : bounds_(range), run_(range.size()) {}

  Range bounds() const { return bounds_; }
  bool is_dense() const { return repeats_.empty(); }
  // Exact, for any strides.
  bool overlaps(const Footprint& other) const {
    return bounds_.meets(other.bounds_) && shares_a_byte(other);
  }

  template <class Visit>
  void for_each_run(Visit visit) const {
    visit_runs(bounds_.begin, repeats_.size(), visit);
  }

  auto operator<=>(const Footprint&) const = default;

 private:
  struct Repeat {
    int64_t stride, count;
    auto operator<=>(const Repeat&) const = default;
  };

  bool shares_a_byte(const Footprint& other) const;
  static bool can_sum_to(int64_t target, std::span<const Repeat> terms);

  template <class Visit>
  void visit_runs(std::byte* start, size_t depth, Visit& visit) const {
    if (depth == 0) return visit(Range{start, start + run_});
    const auto [stride, count] = repeats_[depth - 1];
    for (int64_t i = 0; i < count; ++i) visit_runs(start + i * stride, depth - 1, visit);
  }

  Range bounds_;
  int64_t run_;                  // So many bytes in a row,
  std::vector<Repeat> repeats_;  // repeated by these, the shortest stride first.
};

}  // namespace mapdev::driver
