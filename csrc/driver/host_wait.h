// How a host thread waits for the device. The driver knows nothing of Python, so the bindings hand
// it hooks that release the interpreter lock and notice Ctrl-C.
#pragma once

#include <cstdint>
#include <functional>

#include "driver/counter.h"

namespace mapdev::driver {

struct WaitHooks {
  void* (*before_sleep)() = [] { return static_cast<void*>(nullptr); };
  void (*after_sleep)(void* token) = [](void*) {};
  void (*check_interrupt)() = [] {};  // Throws to abandon the wait.
};

// Whether `is_over` came true before the deadline. It uses no hooks, so any thread may call it.
bool poll_until(const std::function<bool()>& is_over,
                Clock::time_point deadline = Clock::time_point::max());

// Call before the first wait.
void set_wait_hooks(const WaitHooks& hooks);

// The caller must hold no lock: the hooks may run Python's signal handlers.
void host_wait(Counter& counter, uint64_t target);
// For what no counter signals, such as another process. `is_over` must not use Python.
void host_wait_until(const std::function<bool()>& is_over);
// For a wait that polls by itself.
void check_interrupt();

}  // namespace mapdev::driver
