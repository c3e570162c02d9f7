// The current device and stream of each thread, and the translation between PyTorch's names for
// them and the driver's. Its CUDA counterparts are CUDAFunctions.h and CUDAStream.h.
//
// Only the functions that reach a driver stream start the driver. Autograd asks for the current
// device in every process, including those that never use it.
#pragma once

#include <c10/core/Device.h>
#include <c10/core/Stream.h>

#include "driver/submit.h"

namespace mapdev::runtime {

inline constexpr c10::DeviceType kDeviceType = c10::DeviceType::PrivateUse1;

c10::DeviceIndex device_count();
// If set, it says how many of the devices a program sees. It is asked until the driver has started.
extern std::atomic<int (*)(int devices)> count_visible_devices;
// Checks the index, and turns -1 into the current device.
c10::DeviceIndex resolve_device(int64_t index);
c10::DeviceIndex current_device();
c10::DeviceIndex exchange_device(c10::DeviceIndex index);

c10::Stream default_stream(c10::DeviceIndex device);
c10::Stream current_stream(c10::DeviceIndex device = -1);
c10::Stream exchange_stream(c10::Stream stream);
// The next of a fixed pool, round robin, as in CUDA. A negative priority is high.
c10::Stream pooled_stream(c10::DeviceIndex device, int priority);
int stream_priority(c10::Stream stream);

driver::Stream& queue_of(c10::Stream stream);
driver::Stream& current_queue();

// These raise a kernel's error as IndexError or RuntimeError.
void synchronize(const driver::Point& point);
void synchronize_stream(driver::Stream& stream);
void synchronize_device(c10::DeviceIndex device);
bool query(const driver::Point& point);
// This one neither waits nor counts as the error's report.
void raise_pending_error(c10::DeviceIndex device);
// How often the program has waited for a device, a stream or an event, openly or not.
uint64_t synchronization_count();
// Under MAPDEV_LAUNCH_BLOCKING. That wait is not the program's, so it hides no hazard.
void finish_if_blocking(driver::Stream& stream);

// What synchronize_stream does besides. As in CUDA, every hidden wait goes through that.
enum class SyncDebugMode { Silent, Warn, Error };
extern std::atomic<SyncDebugMode> sync_debug_mode;

// Makes a device current for a scope, without c10::DeviceGuard's virtual calls.
class DeviceScope {
 public:
  explicit DeviceScope(c10::DeviceIndex device) : outer_(exchange_device(device)) {}
  DeviceScope(const DeviceScope&) = delete;
  ~DeviceScope() { exchange_device(outer_); }

 private:
  c10::DeviceIndex outer_;
};

}  // namespace mapdev::runtime
