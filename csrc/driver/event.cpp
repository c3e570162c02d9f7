#include "driver/event.h"

namespace mapdev::driver {

void Event::record(Stream& stream) {
  const auto time = timed_ ? std::make_shared<Clock::time_point>() : nullptr;
  const Mark mark = timed_ ? stream.stamp(time) : stream.mark();
  const std::lock_guard lock(mutex_);
  recording_ = {mark, time};
}

double Event::milliseconds_until(const Event& end) const {
  const Recording first = latest(), last = end.latest();
  if (!first.time || !last.time) {
    throw std::runtime_error("Both events must be recorded, with enable_timing=True.");
  }
  if (!first.mark.reached() || !last.mark.reached()) {
    throw std::runtime_error("Both events must be completed before calculating elapsed time.");
  }
  return std::chrono::duration<double, std::milli>(*last.time - *first.time).count();
}

Event::Recording Event::latest() const {
  const std::lock_guard lock(mutex_);
  return recording_;
}

}  // namespace mapdev::driver
