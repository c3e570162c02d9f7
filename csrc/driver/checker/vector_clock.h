// How far each stream is known to have come, as seen from one stream or from the host.
#pragma once

#include <algorithm>
#include <map>

#include "driver/stream.h"

namespace mapdev::driver::checker {

class VectorClock {
 public:
  uint64_t position_of(const Stream* stream) const {
    const auto found = positions_.find(stream);
    return found == positions_.end() ? 0 : found->second;
  }
  bool includes(Mark mark) const { return mark.position <= position_of(mark.stream); }

  void advance(Mark mark) { advance(mark.stream, mark.position); }
  void advance(const VectorClock& other) {
    for (const auto& [stream, position] : other.positions_) advance(stream, position);
  }

 private:
  void advance(const Stream* stream, uint64_t position) {
    uint64_t& known = positions_[stream];
    known = std::max(known, position);
  }

  std::map<const Stream*, uint64_t> positions_;
};

}  // namespace mapdev::driver::checker
