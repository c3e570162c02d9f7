// Some of the bytes of a range. It takes a bit for each, but only while it is partly full.
#pragma once

#include <functional>

#include "driver/footprint.h"

namespace mapdev::driver::checker {

class ByteSet {
 public:
  explicit ByteSet(Range range) : range_(range) {}

  // Bytes beyond the range are ignored, here and below.
  void assign(const Footprint& bytes, bool are_members);
  bool has_any(const Footprint& bytes) const { return any(bytes, true); }
  bool has_all(const Footprint& bytes) const { return !any(bytes, false); }
  // Visits the runs of those that are not members.
  void for_each_gap(const Footprint& bytes, const std::function<void(Range)>& visit) const;

 private:
  // Whether any of them is a member or, for false, is not.
  bool any(const Footprint& bytes, bool is_member) const;
  // The offsets of a run within the range.
  std::pair<int64_t, int64_t> clip(Range run) const;
  // The first offset in [from, to) whose byte is a member or is not, and otherwise `to`.
  int64_t find(int64_t from, int64_t to, bool is_member) const;

  Range range_;
  int64_t members_ = 0;
  std::vector<uint64_t> words_;
};

}  // namespace mapdev::driver::checker
