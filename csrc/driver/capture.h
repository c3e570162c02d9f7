// Turns what is submitted to a stream into a graph, and runs none of it. Its CUDA counterpart is
// cudaStreamBeginCapture, whose rules it keeps.
//
// Another stream joins a capture by waiting for one of its events, and the first stream must wait
// for it in turn before the end. An error spoils the capture, and is raised again by end().
#pragma once

#include <map>
#include <thread>

#include "driver/graph.h"
#include "driver/stream.h"

namespace mapdev::driver {

// Which threads are forbidden to synchronise, even with streams outside the capture.
enum class CaptureMode { Global, ThreadLocal, Relaxed };

class Capture : public std::enable_shared_from_this<Capture> {
 public:
  static bool is_any_underway() { return underway_.load(std::memory_order_relaxed) > 0; }
  // Null if the stream is not capturing.
  static std::shared_ptr<Capture> of(const Stream& stream);
  // Throws if the mode of some capture forbids this thread to wait.
  static void check_host_may_wait();
  static void note_free(const std::byte* address);

  void begin(Stream& stream, CaptureMode mode);
  // Whether it throws or not, the streams capture no more.
  std::shared_ptr<Graph> end();
  const Stream& first_stream() const { return *first_stream_; }

  void add_launch(Stream& stream, const Launch& launch, const char* site);
  void add_allocation(Stream& stream, Range range, const Origin& origin);
  // Returns what add_wait needs.
  size_t add_signal(Stream& stream);
  void add_wait(Stream& stream, size_t signal);

  [[noreturn]] void refuse(const std::string& deed);
  [[noreturn]] void refuse_host_wait();

 private:
  // For each lane, how many steps of the capture lie before its last kernel that is known here.
  using Progress = std::map<int, size_t>;

  struct Lane {
    int number;
    Progress progress = {};
  };

  Lane& lane_of(const Stream& stream);

  static std::atomic<int> underway_;

  const Stream* first_stream_ = nullptr;
  CaptureMode mode_ = CaptureMode::Global;
  std::thread::id thread_;
  std::string error_;
  std::map<const Stream*, Lane> lanes_;
  std::vector<Graph::Step> steps_;
  std::map<size_t, Progress> signals_;
  std::map<const std::byte*, size_t> live_allocations_;  // With their steps.
};

}  // namespace mapdev::driver
