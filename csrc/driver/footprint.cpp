#include "driver/footprint.h"

#include <algorithm>

namespace mapdev::driver {

Footprint::Footprint(const Operand& operand)
    : bounds_(bounds_of(operand)), run_(operand.item_size) {
  for (int dim = operand.ndim - 1; dim >= 0; --dim) {
    const Repeat repeat{operand.strides[dim] * operand.item_size, operand.sizes[dim]};
    const int64_t reach = repeat.stride * (repeat.count - 1);
    if (repeat.stride <= run_) {
      run_ += reach;
    } else if (reach > 0) {
      repeats_.push_back(repeat);
    }
  }
  std::ranges::sort(repeats_);
  while (!repeats_.empty() && repeats_[0].stride <= run_) {
    run_ += repeats_[0].stride * (repeats_[0].count - 1);
    repeats_.erase(repeats_.begin());
  }
}

// Count our bytes up from our first, and the other's down from its last. The two meet if some
// multiples of all the strides add up to the distance between those.
bool Footprint::shares_a_byte(const Footprint& other) const {
  std::vector<Repeat> terms{{1, run_ + other.run_ - 1}};
  for (const Footprint* footprint : {this, &other}) {
    for (const Repeat& repeat : footprint->repeats_) {
      const auto same = std::ranges::find(terms, repeat.stride, &Repeat::stride);
      same == terms.end() ? terms.push_back(repeat) : void(same->count += repeat.count - 1);
    }
  }
  std::ranges::sort(terms, std::greater());
  return can_sum_to(other.bounds_.end - 1 - bounds_.begin, terms);
}

// With the longest stride first, few multiples of it leave a rest that the others can reach.
bool Footprint::can_sum_to(int64_t target, std::span<const Repeat> terms) {
  if (terms.empty()) return target == 0;
  const auto [stride, count] = terms[0];
  int64_t reach = 0;
  for (const Repeat& term : terms.subspan(1)) reach += term.stride * (term.count - 1);
  for (int64_t i = std::min(count - 1, target / stride); i >= 0; --i) {
    if (target - i * stride > reach) break;
    if (can_sum_to(target - i * stride, terms.subspan(1))) return true;
  }
  return false;
}

}  // namespace mapdev::driver
