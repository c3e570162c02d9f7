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

// Most waits are shorter than a sleep and a wake-up, so they begin here. Python competes for the
// same cores, hence the yield.
template <class Predicate>
bool spin_until(Predicate ready) {
  if (ready()) return true;
  const auto deadline = Clock::now() + std::chrono::microseconds(100);
  do {
    std::this_thread::yield();
    if (ready()) return true;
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
