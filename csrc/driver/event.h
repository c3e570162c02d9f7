// An event: a point that can be recorded again, and timed. Its CUDA counterpart is cudaEvent_t.
#pragma once

#include <memory>
#include <mutex>

#include "driver/submit.h"

namespace mapdev::driver {

// It may be destroyed before it is reached.
class Event {
 public:
  explicit Event(bool timed) : timed_(timed) {}

  void record(Stream& stream);
  // The latest record. A wait on it is not moved by records that come afterwards.
  Point point() const { return latest().point; }
  double milliseconds_until(const Event& end) const;

 private:
  struct Recording {
    Point point;
    std::shared_ptr<Timing> timing;
  };

  Recording latest() const;

  const bool timed_;
  mutable std::mutex mutex_;
  Recording recording_;
};

}  // namespace mapdev::driver
