#include "driver/event.h"

namespace mapdev::driver {

void Event::record(Stream& stream) {
  const auto timing = timed_ && !Capture::of(stream) ? std::make_shared<Timing>() : nullptr;
  if (timing) stream.stamp(timing);
  const Point point = end_of(stream);
  const std::lock_guard lock(mutex_);
  recording_ = {point, timing};
}

double Event::milliseconds_until(const Event& end) const {
  const Recording first = latest(), last = end.latest();
  if (!first.timing || !last.timing) {
    throw std::runtime_error(
        "Both events must be recorded, with enable_timing=True and outside a graph.");
  }
  if (!first.point.mark.reached() || !last.point.mark.reached()) {
    throw std::runtime_error("Both events must be completed before calculating elapsed time.");
  }
  return std::chrono::duration<double, std::milli>(last.timing->ended - first.timing->ended)
      .count();
}

Event::Recording Event::latest() const {
  const std::lock_guard lock(mutex_);
  return recording_;
}

}  // namespace mapdev::driver
