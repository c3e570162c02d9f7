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
std::atomic<uint64_t> synchronizations = 0;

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

template <class Wait>
auto raising_kernel_errors(Wait wait) {
  try {
    return wait();
  } catch (const driver::KernelError& error) {
    const char* hint = driver::settings().launch_blocking
                           ? ""
                           : "\nmapdev runs ops asynchronously, so this error is reported by a "
                             "later call. Set MAPDEV_LAUNCH_BLOCKING=1 to raise it at the op.";
    TORCH_CHECK_INDEX(!error.bad_index, error.what(), hint);
    TORCH_CHECK(false, error.what(), hint);
  }
}

}  // namespace

std::atomic<int (*)(int)> count_visible_devices = nullptr;

c10::DeviceIndex device_count() {
  static std::atomic<int> settled = -1;
  int count = settled.load(std::memory_order_relaxed);
  if (count < 0) {
    const auto count_visible = count_visible_devices.load();
    count = count_visible ? count_visible(driver::settings().devices) : driver::settings().devices;
    if (driver::started()) settled = count;
  }
  return static_cast<c10::DeviceIndex>(count);
}

c10::DeviceIndex resolve_device(int64_t index) {
  const c10::DeviceIndex count = device_count();
  if (index == -1) index = current.device;
  if (index >= 0 && index < count) return static_cast<c10::DeviceIndex>(index);
  const int all = driver::settings().devices;
  const std::string advice = count < all ? c10::str("CUDA_VISIBLE_DEVICES chooses among ", all,
                                                    " devices, which MAPDEV_DEVICES sets.")
                                         : "Set MAPDEV_DEVICES for more.";
  TORCH_CHECK(count > 0, "No CUDA GPUs are available. ", advice);
  TORCH_CHECK(false, "invalid device ordinal: mapdev:", index,
              " does not exist, as the device count is ", +count, ". ", advice);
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

int stream_priority(c10::Stream stream) { return driver::is_high_priority(stream.id()) ? -1 : 0; }

driver::Stream& queue_of(c10::Stream stream) {
  return driver::stream(checked_device(stream), static_cast<int>(stream.id()));
}

driver::Stream& current_queue() {
  return driver::stream(current.device, static_cast<int>(current.streams[current.device]));
}

uint64_t synchronization_count() { return synchronizations; }

void synchronize(const driver::Point& point) {
  ++synchronizations;
  raising_kernel_errors([&] { driver::synchronize({&point, 1}); });
}

std::atomic<SyncDebugMode> sync_debug_mode = SyncDebugMode::Silent;

void synchronize_stream(driver::Stream& stream) {
  constexpr const char* kNotice = "called a synchronizing mapdev operation";
  TORCH_CHECK(sync_debug_mode != SyncDebugMode::Error, kNotice);
  if (sync_debug_mode == SyncDebugMode::Warn) TORCH_WARN(kNotice);
  synchronize(driver::end_of(stream));
}

void synchronize_device(c10::DeviceIndex device) {
  ++synchronizations;
  std::vector<driver::Point> ends;
  for (driver::Stream* stream : driver::streams(resolve_device(device))) {
    ends.push_back(driver::end_of(*stream));
  }
  raising_kernel_errors([&] { driver::synchronize(ends); });
}

bool query(const driver::Point& point) {
  return raising_kernel_errors([&] { return driver::query(point); });
}

void raise_pending_error(c10::DeviceIndex device) {
  for (driver::Stream* stream : driver::streams(device)) {
    if (const auto error = stream->pending_error()) raising_kernel_errors([&] { throw *error; });
  }
}

void finish_if_blocking(driver::Stream& stream) {
  if (driver::settings().launch_blocking) raising_kernel_errors([&] { stream.synchronize(); });
}

}  // namespace mapdev::runtime
