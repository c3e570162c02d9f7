#include "driver/host_wait.h"

namespace mapdev::driver {
namespace {

constexpr auto kInterruptInterval = std::chrono::milliseconds(50);

WaitHooks installed_hooks;

}  // namespace

void set_wait_hooks(const WaitHooks& hooks) { installed_hooks = hooks; }

void check_interrupt() { installed_hooks.check_interrupt(); }

void host_wait(Counter& counter, uint64_t target) {
  while (counter.value() < target) {
    void* token = installed_hooks.before_sleep();
    const bool reached = counter.wait(target, Clock::now() + kInterruptInterval);
    installed_hooks.after_sleep(token);
    if (!reached) check_interrupt();
  }
}

}  // namespace mapdev::driver
