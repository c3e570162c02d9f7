#include "runtime/register.h"

#include <mutex>

#include "runtime/device.h"
#include "runtime/fallback.h"

namespace mapdev::runtime {

void register_device(const Settings& settings) {
  fallback_policy();  // Both throw for a bad setting.
  open_driver(settings);

  static std::once_flag once;
  std::call_once(once, [] {
    register_guard();
    register_hooks();
    register_allocator();
    register_pinned_memory();
    register_profiler_stubs();
  });
}

void initialize() {
  resolve_device(0);  // There may be none.
  check(mapdrv_start());
  [[maybe_unused]] static const bool once = [] {
    device_count();  // From now on it stays the same.
    repair_autograd_threads();
    explain_faults();
    return true;
  }();
}

}  // namespace mapdev::runtime
