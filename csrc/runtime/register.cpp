#include "runtime/register.h"

#include <mutex>

#include "driver/driver.h"
#include "driver/library.h"
#include "driver/settings.h"
#include "runtime/device.h"
#include "runtime/fallback.h"

namespace mapdev::runtime {

void register_device() {
  // Each of these throws for a bad value in the environment.
  driver::settings();
  driver::selected_isa();
  fallback_policy();

  register_guard();
  register_hooks();
  register_allocator();
  register_pinned_memory();
  register_profiler_stubs();
}

void initialize() {
  resolve_device(0);  // There may be none.
  driver::start();
  static std::once_flag once;
  std::call_once(once, [] {
    device_count();  // From now on it stays the same.
    repair_autograd_threads();
    explain_faults();
  });
}

}  // namespace mapdev::runtime
