// A number that only rises and that threads can wait for: a timeline semaphore. Streams and the
// thread pool do all their waiting on these.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>

namespace mapdev::driver {

using Clock = std::chrono::steady_clock;

// Leaves the core to its other hardware thread for a moment.
inline void pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("isb");
#endif
}

// Most waits are shorter than a sleep and a wake-up, so they begin here. Python may be waiting for
// this processor, hence the yield. It may also be running on the same core, where a loop of nothing
// but yields would halve its speed.
template <class Predicate>
bool spin_until(Predicate ready, Clock::duration limit = std::chrono::microseconds(100)) {
  constexpr int kPausesForEachYield = 128;
  if (ready()) return true;
  const auto deadline = Clock::now() + limit;
  do {
    std::this_thread::yield();
    for (int i = 0; i < kPausesForEachYield; ++i, pause()) {
      if (ready()) return true;
    }
  } while (Clock::now() < deadline);
  return false;
}

class alignas(64) Counter {
 public:
  uint64_t value() const { return value_.load(); }

  // Makes no system call unless a sleeper wants this very value.
  void increment() {
    // Two statements, because the operands of `<` may be evaluated in either order.
    const uint64_t reached = ++value_;
    if (reached < lowest_wanted_) return;
    {
      const std::lock_guard lock(mutex_);
      lowest_wanted_ = kNobody;
    }
    risen_.notify_all();
  }

  // Whether the counter reached `target` before the deadline.
  bool wait(uint64_t target, Clock::time_point deadline = Clock::time_point::max()) {
    if (spin_until([&] { return value() >= target; })) return true;
    std::unique_lock lock(mutex_);
    return risen_.wait_until(lock, deadline, [&] {
      // Ask first and look second; increment() does the reverse, so one of us sees the other.
      if (target < lowest_wanted_) lowest_wanted_ = target;
      return value() >= target;
    });
  }

 private:
  static constexpr uint64_t kNobody = UINT64_MAX;

  std::atomic<uint64_t> value_ = 0;
  std::atomic<uint64_t> lowest_wanted_ = kNobody;
  std::mutex mutex_;
  std::condition_variable risen_;
};

}  // namespace mapdev::driver
