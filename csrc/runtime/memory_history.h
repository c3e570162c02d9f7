// What the allocator has done, and for which Python lines: the traces of a memory snapshot.
#pragma once

#include <c10/core/Allocator.h>

#include <atomic>
#include <deque>
#include <mutex>
#include <set>
#include <string>
#include <string_view>

#include "driver/memory.h"
#include "runtime/memory_pool.h"

namespace mapdev::runtime {

// A torch::CapturedTraceback, or null.
using Traceback = std::shared_ptr<c10::GatheredContext>;

struct MemoryEvent {
  std::string_view action;  // By the memory viewer's names: "alloc", "segment_free" and so on.
  driver::DevicePtr address;
  size_t size;
  int stream;
  PoolId pool;
  Traceback traceback;
  size_t device_free = 0;  // For "oom".
  int64_t time_us = 0;
};

class MemoryHistory {
 public:
  // What has a traceback. Each includes those before it.
  enum class Context { None, LiveBlocks, Allocations, Frees };

  struct Options {
    bool keeps_events = false;
    Context context = Context::None;
    bool has_cpp_frames = false;
    size_t most_events = 0;
    std::set<std::string, std::less<>> skipped_actions = {};
  };

  void configure(Options options, bool clears);

  // The caller must hold no lock, as this takes the interpreter's.
  Traceback traceback(Context needed) const { return context_ >= needed ? gather() : nullptr; }
  bool keeps_events() const { return keeps_events_.load(std::memory_order_relaxed); }
  void add(MemoryEvent event);
  std::deque<MemoryEvent> events() const;

 private:
  Traceback gather() const;

  std::atomic<Context> context_ = Context::None;
  std::atomic<bool> keeps_events_ = false, has_cpp_frames_ = false;
  mutable std::mutex mutex_;
  Options options_;
  std::deque<MemoryEvent> events_;
};

}  // namespace mapdev::runtime
