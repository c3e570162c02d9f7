#include "runtime/device.h"

#include <mutex>
#include <utility>

#include "runtime/overrides.h"

namespace mapdev::runtime {
namespace {

struct Current {
  c10::DeviceIndex device = 0;
  c10::StreamId streams[MAPDRV_MAX_DEVICES] = {};
};

thread_local Current current;
std::atomic<mapdrv_stream> handles[MAPDRV_MAX_DEVICES][kStreamsPerDevice];

c10::Stream make_stream(c10::DeviceIndex device, c10::StreamId id) {
  return c10::Stream(c10::Stream::UNSAFE, c10::Device(kDeviceType, device), id);
}

// Python can build a stream from any three numbers.
c10::DeviceIndex checked_device(c10::Stream stream) {
  TORCH_CHECK(stream.device_type() == kDeviceType, "Expected a mapdev stream, but got ", stream);
  TORCH_CHECK(stream.id() >= 0 && stream.id() < kStreamsPerDevice,
              "mapdev has no stream with the id ", stream.id());
  return resolve_device(stream.device_index());
}

mapdrv_stream_kind kind_of(c10::StreamId id) {
  if (id >= kFirstCommunicationStream) return MAPDRV_STREAM_COMMUNICATION;
  return id > kStreamsPerPool && id < kCaptureStream ? MAPDRV_STREAM_URGENT : MAPDRV_STREAM_PLAIN;
}

mapdrv_stream handle_at(c10::DeviceIndex device, c10::StreamId id) {
  std::atomic<mapdrv_stream>& handle = handles[device][id];
  if (const mapdrv_stream existing = handle) return existing;
  check(mapdrv_start());  // In a forked child this fails, where the lock might never be free.
  static std::mutex creation_mutex;
  const std::lock_guard lock(creation_mutex);
  mapdrv_stream created = handle;
  if (!created) check(mapdrv_stream_create(device, static_cast<int>(id), kind_of(id), &created));
  return handle = created;
}

}  // namespace

Overrides overrides;
thread_local bool puts_heads_inside = false;

c10::DeviceIndex device_count() {
  static std::atomic<int> settled = -1;
  int count = settled.load(std::memory_order_relaxed);
  if (count < 0) {
    const auto count_visible = overrides.count_visible_devices.load();
    count = count_visible ? count_visible(mapdrv_device_count()) : mapdrv_device_count();
    if (mapdrv_get_state() != MAPDRV_NOT_STARTED) settled = count;
  }
  return static_cast<c10::DeviceIndex>(count);
}

c10::DeviceIndex resolve_device(int64_t index) {
  const c10::DeviceIndex count = device_count();
  if (index == -1) index = current.device;
  if (index >= 0 && index < count) return static_cast<c10::DeviceIndex>(index);
  const int all = mapdrv_device_count();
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
  static std::atomic<uint32_t> handed_out[MAPDRV_MAX_DEVICES][2];
  device = resolve_device(device);
  const int pool = priority < 0 ? 1 : 0;
  const int turn = handed_out[device][pool]++ % kStreamsPerPool;
  return make_stream(device, 1 + pool * kStreamsPerPool + turn);
}

int stream_priority(c10::Stream stream) {
  return kind_of(stream.id()) == MAPDRV_STREAM_URGENT ? -1 : 0;
}

mapdrv_stream handle_of(c10::Stream stream) {
  return handle_at(checked_device(stream), stream.id());
}

mapdrv_stream current_handle() {
  return handle_at(current.device, current.streams[current.device]);
}

std::optional<c10::StreamId> stream_with_handle(c10::DeviceIndex device, const void* handle) {
  for (c10::StreamId id = 0; handle && id < kStreamsPerDevice; ++id) {
    if (handles[device][id] == handle) return id;
  }
  return std::nullopt;
}

std::atomic<SyncDebugMode> sync_debug_mode = SyncDebugMode::Silent;

void apply_sync_debug_mode() {
  constexpr const char* kNotice = "called a synchronizing mapdev operation";
  TORCH_CHECK(sync_debug_mode != SyncDebugMode::Error, kNotice);
  if (sync_debug_mode == SyncDebugMode::Warn) TORCH_WARN(kNotice);
}

void synchronize_stream(c10::Stream stream) {
  apply_sync_debug_mode();
  check(mapdrv_stream_synchronize(handle_of(stream)));
}

}  // namespace mapdev::runtime
