#include "runtime/device.h"

#include <utility>

#include "driver/driver.h"
#include "driver/settings.h"

namespace mapdev::runtime {
namespace {

struct Current {
  c10::DeviceIndex device = 0;
  c10::StreamId streams[driver::kMaxDevices] = {};
};

thread_local Current current;

c10::Stream make_stream(c10::DeviceIndex device, c10::StreamId id) {
  return c10::Stream(c10::Stream::UNSAFE, c10::Device(kDeviceType, device), id);
}

// Python can build a stream from any three numbers.
c10::DeviceIndex checked_device(c10::Stream stream) {
  TORCH_CHECK(stream.device_type() == kDeviceType, "Expected a mapdev stream, but got ", stream);
  TORCH_CHECK(stream.id() >= 0 && stream.id() < driver::kStreamsPerDevice,
              "mapdev has no stream with the id ", stream.id());
  return resolve_device(stream.device_index());
}

}  // namespace

c10::DeviceIndex device_count() {
  return static_cast<c10::DeviceIndex>(driver::settings().devices);
}

c10::DeviceIndex resolve_device(int64_t index) {
  if (index == -1) return current.device;
  TORCH_CHECK(index >= 0 && index < device_count(), "invalid device ordinal: mapdev:", index,
              " does not exist, as the device count is ", +device_count(),
              ". Set MAPDEV_DEVICES for more.");
  return static_cast<c10::DeviceIndex>(index);
}

c10::DeviceIndex current_device() { return current.device; }

c10::DeviceIndex exchange_device(c10::DeviceIndex index) {
  return index == current.device ? index : std::exchange(current.device, resolve_device(index));
}

c10::Stream default_stream(c10::DeviceIndex device) {
  return make_stream(resolve_device(device), 0);
}

c10::Stream current_stream(c10::DeviceIndex device) {
  device = resolve_device(device);
  return make_stream(device, current.streams[device]);
}

c10::Stream exchange_stream(c10::Stream stream) {
  const c10::DeviceIndex device = checked_device(stream);
  return make_stream(device, std::exchange(current.streams[device], stream.id()));
}

c10::Stream pooled_stream(c10::DeviceIndex device, int priority) {
  static std::atomic<uint32_t> handed_out[driver::kMaxDevices][2];
  device = resolve_device(device);
  const int pool = priority < 0 ? 1 : 0;
  const int turn = handed_out[device][pool]++ % driver::kStreamsPerPool;
  return make_stream(device, 1 + pool * driver::kStreamsPerPool + turn);
}

int stream_priority(c10::Stream stream) { return stream.id() > driver::kStreamsPerPool ? -1 : 0; }

driver::Stream& queue_of(c10::Stream stream) {
  return driver::stream(checked_device(stream), static_cast<int>(stream.id()));
}

driver::Stream& current_queue() {
  return driver::stream(current.device, static_cast<int>(current.streams[current.device]));
}

void synchronize(driver::Mark mark) {
  driver::start();  // A mark that crossed a fork would never be reached.
  try {
    mark.synchronize();
  } catch (const driver::KernelError& error) {
    const char* hint = driver::settings().launch_blocking
                           ? ""
                           : "\nmapdev runs ops asynchronously, so this error is reported by a "
                             "later call. Set MAPDEV_LAUNCH_BLOCKING=1 to raise it at the op.";
    TORCH_CHECK_INDEX(!error.bad_index, error.what(), hint);
    TORCH_CHECK(false, error.what(), hint);
  }
}

void synchronize_device(c10::DeviceIndex device) {
  const std::vector<driver::Mark> ends = driver::marks(resolve_device(device));
  // The device is idle on return, even when that is by an exception.
  for (const driver::Mark& end : ends) end.wait();
  for (const driver::Mark& end : ends) synchronize(end);
}

bool query(driver::Mark mark) {
  driver::start();
  if (!mark.reached()) return false;
  synchronize(mark);  // A caller who polls is about to trust the results too.
  return true;
}

}  // namespace mapdev::runtime
