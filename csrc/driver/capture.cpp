#include "driver/capture.h"

#include <algorithm>

namespace mapdev::driver {
namespace {

// Capturing is rare, so one lock serves all captures. Refusing takes it again.
std::recursive_mutex capture_mutex;

std::vector<std::shared_ptr<Capture>>& captures() {
  static auto& underway = *new std::vector<std::shared_ptr<Capture>>;
  return underway;
}

}  // namespace

std::atomic<int> Capture::underway_ = 0;

std::shared_ptr<Capture> Capture::of(const Stream& stream) {
  if (!is_any_underway()) return nullptr;
  const std::lock_guard lock(capture_mutex);
  for (const auto& capture : captures()) {
    if (capture->lanes_.contains(&stream)) return capture;
  }
  return nullptr;
}

void Capture::check_host_may_wait() {
  if (!is_any_underway()) return;
  const std::lock_guard lock(capture_mutex);
  for (const auto& capture : captures()) {
    const bool is_own = capture->thread_ == std::this_thread::get_id();
    if (capture->mode_ == CaptureMode::Global ||
        (capture->mode_ == CaptureMode::ThreadLocal && is_own)) {
      capture->refuse_host_wait();
    }
  }
}

void Capture::note_free(const std::byte* address) {
  const std::lock_guard lock(capture_mutex);
  for (const auto& capture : captures()) {
    if (const auto live = capture->live_allocations_.extract(address)) {
      std::get<Graph::Allocation>(capture->steps_[live.mapped()].what).is_temporary = true;
    }
  }
}

void Capture::begin(Stream& stream, CaptureMode mode) {
  const std::lock_guard lock(capture_mutex);
  if (of(stream)) throw std::runtime_error(stream.description() + " is already capturing a graph");
  first_stream_ = &stream;
  mode_ = mode;
  thread_ = std::this_thread::get_id();
  lanes_.emplace(&stream, Lane{0});
  captures().push_back(shared_from_this());
  ++underway_;
}

std::shared_ptr<Graph> Capture::end() {
  const std::lock_guard lock(capture_mutex);
  underway_ -= std::erase(captures(), shared_from_this());
  Progress& joined = lanes_.at(first_stream_).progress;
  for (auto& [stream, lane] : lanes_) {
    if (error_.empty() && joined[lane.number] < lane.progress[lane.number]) {
      error_ = "The work on " + stream->description() + " was not joined: the capturing stream " +
               "must wait for it before the capture ends.";
    }
  }
  lanes_.clear();
  live_allocations_.clear();
  if (!error_.empty()) throw std::runtime_error("The graph capture failed. " + error_);
  return std::make_shared<Graph>(std::move(steps_));
}

Capture::Lane& Capture::lane_of(const Stream& stream) {
  if (lanes_.empty()) throw std::runtime_error("The graph capture has ended in another thread.");
  return lanes_.try_emplace(&stream, Lane{static_cast<int>(lanes_.size())}).first->second;
}

void Capture::add_launch(Stream& stream, const Launch& launch, const char* site) {
  Graph::Node node{.site = site};
  node.record.assign(launch);
  const std::lock_guard lock(capture_mutex);
  Lane& lane = lane_of(stream);
  steps_.push_back({lane.number, std::move(node)});
  lane.progress[lane.number] = steps_.size();
}

void Capture::add_allocation(Stream& stream, Range range, const Origin& origin) {
  const std::lock_guard lock(capture_mutex);
  steps_.push_back({lane_of(stream).number, Graph::Allocation{range, origin}});
  live_allocations_[range.begin] = steps_.size() - 1;
}

size_t Capture::add_signal(Stream& stream) {
  const std::lock_guard lock(capture_mutex);
  const Lane& lane = lane_of(stream);
  signals_[steps_.size()] = lane.progress;
  steps_.push_back({lane.number, Graph::Signal{}});
  return steps_.size() - 1;
}

void Capture::add_wait(Stream& stream, size_t signal) {
  const std::lock_guard lock(capture_mutex);
  if (lanes_.empty()) {
    throw std::runtime_error("Cannot wait for an event of a graph capture that has ended.");
  }
  if (const auto own = of(stream); own && own.get() != this) {
    own->refuse("Waiting for an event of another capture");
  }
  Lane& lane = lane_of(stream);
  steps_.push_back({lane.number, Graph::Wait{signal}});
  for (const auto& [number, steps] : signals_.at(signal)) {
    lane.progress[number] = std::max(lane.progress[number], steps);
  }
}

void Capture::refuse(const std::string& deed) {
  const std::string message = deed + " is not permitted when a stream is capturing a graph.";
  const std::lock_guard lock(capture_mutex);
  if (error_.empty()) error_ = message;
  throw std::runtime_error(message);
}

void Capture::refuse_host_wait() {
  refuse(
      "A synchronization with the host (by synchronize(), query(), .item(), printing, a blocking "
      "copy, or an op whose result's size depends on data)");
}

}  // namespace mapdev::driver
