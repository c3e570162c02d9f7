// How a host thread waits for the device. The driver knows nothing of Python, so the bindings hand
// it hooks that release the interpreter lock and notice Ctrl-C.
#pragma once

#include <cstdint>

#include "driver/counter.h"

namespace mapdev::driver {

struct WaitHooks {
  void* (*before_sleep)() = [] { return static_cast<void*>(nullptr); };
  void (*after_sleep)(void* token) = [](void*) {};
  void (*check_interrupt)() = [] {};  // Throws to abandon the wait.
};

// Call before the first wait.
void set_wait_hooks(const WaitHooks& hooks);

// The caller must hold no lock: the hooks may run Python's signal handlers.
void host_wait(Counter& counter, uint64_t target);
// For a wait that polls.
void check_interrupt();

}  // namespace mapdev::driver
