// The few answers that differ when the device stands in for another. A vendor needs none of this:
// all are null unless csrc/disguise/ sets them.
#pragma once

#include <atomic>
#include <optional>
#include <string>

namespace at {
class Tensor;
}

namespace mapdev::runtime {

// An allocation that failed, in bytes.
struct Shortage {
  int device;
  size_t requested, capacity, free, allocated, reserved;
  std::optional<size_t> allowed;  // If the process has limited itself.
  std::string details;            // On fragmentation, and on what to do.
};

struct AttentionCall {
  const at::Tensor &query, &key, &value;
  const std::optional<at::Tensor>& mask;
  double dropout;
  bool is_causal, is_grouped;
};

struct Overrides {
  // How many of the devices a program sees. It is asked until the driver has started.
  std::atomic<int (*)(int devices)> count_visible_devices;
  std::atomic<std::string (*)(const Shortage&)> describe_shortage;
  // It throws if the call must not run at all.
  std::atomic<bool (*)(const AttentionCall&)> may_fuse_attention;
};
extern Overrides overrides;

// Whether this thread's attention lays its result out as [batch, length, heads, features].
extern thread_local bool puts_heads_inside;

}  // namespace mapdev::runtime
