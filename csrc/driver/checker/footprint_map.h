// Values by their footprints, which finds those near an address without a look at the rest.
//
// Footprints are sorted by the power of two above their length, and then by address. In each such
// class, those that meet a range begin at most that far before it.
#pragma once

#include <bit>
#include <map>
#include <tuple>

#include "driver/footprint.h"

namespace mapdev::driver::checker {

// A Value has the member `bytes`. There is at most one for each footprint and tag.
template <class Value>
class FootprintMap {
 public:
  size_t size() const { return values_.size(); }
  bool empty() const { return values_.empty(); }
  void clear() { values_.clear(); }

  // `is_newer(value, old)` decides between it and one that is there.
  template <class IsNewer>
  void keep_newest(Value value, uintptr_t tag, IsNewer is_newer) {
    const Key key{std::bit_ceil<uint64_t>(value.bytes.bounds().size()), value.bytes, tag};
    const auto [place, is_new] = values_.try_emplace(key, value);
    if (!is_new && is_newer(value, place->second)) place->second = std::move(value);
  }

  // Both erase the values for which `visit` returns true.
  template <class Visit>
  void sift(Visit visit) {
    for (auto it = values_.begin(); it != values_.end();) it = step(it, visit(it->second));
  }

  // Only those whose bounds meet `range`.
  template <class Visit>
  void sift(Range range, Visit visit) {
    for (auto it = values_.begin(); it != values_.end();) {
      const uint64_t reach = std::get<0>(it->first);
      const uintptr_t begin = reinterpret_cast<uintptr_t>(range.begin);
      it = first_from(reach, reinterpret_cast<std::byte*>(begin - std::min(begin, reach)));
      while (it != values_.end() && std::get<0>(it->first) == reach) {
        const Range bounds = it->second.bytes.bounds();
        if (bounds.begin >= range.end) break;
        it = step(it, bounds.meets(range) && visit(it->second));
      }
      it = first_from(reach + 1, nullptr);
    }
  }

 private:
  using Key = std::tuple<uint64_t, Footprint, uintptr_t>;
  using Iterator = typename std::map<Key, Value>::iterator;

  Iterator step(Iterator it, bool erases) { return erases ? values_.erase(it) : std::next(it); }
  Iterator first_from(uint64_t reach, std::byte* address) {
    return values_.lower_bound({reach, Footprint(Range{address, address}), 0});
  }

  std::map<Key, Value> values_;
};

}  // namespace mapdev::driver::checker
