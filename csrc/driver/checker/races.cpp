#include "driver/checker/races.h"

#include <set>

namespace mapdev::driver::checker {

VectorClock Races::past_of(Mark mark) {
  VectorClock past = logs_[mark.stream].past;
  past.advance(mark);
  return past;
}

void Races::stream_waited(Stream& stream, const VectorClock& past) {
  logs_[&stream].past.advance(past);
}

// Whatever is launched from now on follows that past, so its touches can race no more.
void Races::host_waited(const VectorClock& past) {
  host_.advance(past);
  for (auto& [stream, log] : logs_) {
    while (!log.touches.empty() && host_.includes(log.touches.front().mark)) {
      log.touches.pop_front();
    }
  }
}

const Touch* Races::find_race(const Touch& touch) {
  const VectorClock& past = logs_[touch.mark.stream].past;
  const Touch* latest = nullptr;
  for (const auto& [stream, log] : logs_) {
    if (stream == touch.mark.stream) continue;
    const uint64_t ordered = std::max(past.position_of(stream), host_.position_of(stream));
    for (auto it = log.touches.rbegin(); it != log.touches.rend(); ++it) {
      if (it->mark.position <= ordered || (latest && it->serial < latest->serial)) break;
      if ((it->is_write || touch.is_write) && it->bytes.overlaps(touch.bytes)) latest = &*it;
    }
  }
  return latest;
}

void Races::add(Touch touch) {
  constexpr size_t kSmallLog = 512;
  Log& log = logs_[touch.mark.stream];
  // Two threads that share a stream may arrive here in the other order.
  auto place = log.touches.end();
  while (place != log.touches.begin() && place[-1].mark.position > touch.mark.position) --place;
  log.touches.insert(place, std::move(touch));
  if (log.touches.size() > kSmallLog + 2 * log.compacted_size) log.compact();
}

// Of equal touches only the last matters: what races with an earlier one races with it too.
void Races::Log::compact() {
  std::set<std::pair<Footprint, bool>> seen;
  std::deque<Touch> kept;
  for (auto it = touches.rbegin(); it != touches.rend() && kept.size() < kTouchesKept; ++it) {
    if (seen.emplace(it->bytes, it->is_write).second) kept.push_front(std::move(*it));
  }
  touches = std::move(kept);
  compacted_size = touches.size();
}

void Races::forget(Range range, const VectorClock* past) {
  for (auto& [stream, log] : logs_) {
    std::erase_if(log.touches, [&](const Touch& touch) {
      return range.meets(touch.bytes.bounds()) && (!past || past->includes(touch.mark));
    });
  }
}

}  // namespace mapdev::driver::checker
