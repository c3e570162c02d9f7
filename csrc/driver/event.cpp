#include "driver/event.h"

#include <future>

#include "driver/driver.h"

namespace mapdev::driver {

void Event::record(Stream& stream) {
  if (shared_) return record_shared(stream);
  const auto timing = timed_ && !Capture::of(stream) ? std::make_shared<Timing>() : nullptr;
  if (timing) stream.stamp(timing);
  const Point point = end_of(stream);
  const std::lock_guard lock(mutex_);
  recording_ = {point, timing};
}

void Event::record_shared(Stream& stream) {
  if (const auto capture = Capture::of(stream)) capture->refuse("Recording an interprocess event");
  // Queueing may wait, and so be interrupted. The record begins only once its end is in the queue.
  std::promise<uint64_t> begun;
  stream.call([shared = shared_, number = begun.get_future().share(), &stream] {
    shared->end_record(number.get(), stream.pending_error().has_value());
  });
  const Point point = end_of(stream);
  if (point.past) checker::told_other_processes(*point.past);
  const std::lock_guard lock(mutex_);
  recording_ = {point, nullptr};
  begun.set_value(own_number_ = shared_->begin_record());
}

Point Event::point() const {
  if (shared_) start();  // A forked child may have the lock, and has no worker to end a record.
  const std::lock_guard lock(mutex_);
  const uint64_t number = shared_ ? shared_->latest() : 0;
  if (number == own_number_) return recording_.point;
  return {.past = checker::known_to_other_processes(), .foreign = shared_, .number = number};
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
