// An event: a mark that can be recorded again, and timed. Its CUDA counterpart is cudaEvent_t.
#pragma once

#include <memory>
#include <mutex>

#include "driver/stream.h"

namespace mapdev::driver {

// It may be destroyed before it is reached.
class Event {
 public:
  explicit Event(bool timed) : timed_(timed) {}

  void record(Stream& stream);
  // The latest record. A wait on it is not moved by records that come afterwards.
  Mark mark() const { return latest().mark; }
  double milliseconds_until(const Event& end) const;

 private:
  struct Recording {
    Mark mark;
    std::shared_ptr<Clock::time_point> time;
  };

  Recording latest() const;

  const bool timed_;
  mutable std::mutex mutex_;
  Recording recording_;
};

}  // namespace mapdev::driver
