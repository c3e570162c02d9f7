#include "runtime/memory_history.h"

#include <torch/csrc/profiler/combined_traceback.h>

#include <chrono>

namespace mapdev::runtime {

void MemoryHistory::configure(Options options, bool clears) {
  const std::lock_guard lock(mutex_);
  options_ = std::move(options);
  context_ = options_.context;
  keeps_events_ = options_.keeps_events;
  has_cpp_frames_ = options_.has_cpp_frames;
  if (clears || !options_.keeps_events) events_.clear();
}

void MemoryHistory::add(MemoryEvent event) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  event.time_us = std::chrono::duration_cast<std::chrono::microseconds>(now).count();
  const std::lock_guard lock(mutex_);
  if (!options_.keeps_events || options_.skipped_actions.contains(event.action)) return;
  if (options_.context < Context::Allocations) event.traceback = nullptr;
  events_.push_back(std::move(event));
  while (events_.size() > options_.most_events) events_.pop_front();
}

std::deque<MemoryEvent> MemoryHistory::events() const {
  const std::lock_guard lock(mutex_);
  return events_;
}

Traceback MemoryHistory::gather() const {
  return torch::CapturedTraceback::gather(/*python=*/true, /*script=*/true, has_cpp_frames_);
}

}  // namespace mapdev::runtime
