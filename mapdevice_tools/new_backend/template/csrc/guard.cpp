// [1 guard]
// How PyTorch's device-independent code gets and sets the current device and stream.
// [9 record-stream]
#include <c10/core/CachingDeviceAllocator.h>
// [end]
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include "driver.h"
// [8 guard-streams]
#include "stream.h"
// [end]

namespace backend {
namespace {

using c10::Device;
using c10::DeviceIndex;
using c10::Stream;

// [8 guard-waits]
bool is_ready(mapdrv_status answer) {
  if (answer != MAPDRV_NOT_READY) check(answer);
  return answer == MAPDRV_SUCCESS;
}
// [end]

struct Guard final : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return kDevice.type(); }
  DeviceIndex deviceCount() const noexcept override { return 1; }
  Device getDevice() const override { return kDevice; }
  void setDevice(Device device) const override {
    TORCH_CHECK(device.index() <= 0, "There is one acme device, and no ", device);
  }
  void uncheckedSetDevice(Device) const noexcept override {}
  Device exchangeDevice(Device device) const override {
    setDevice(device);
    return kDevice;
  }

  // [1 guard until 8 guard-streams]
  Stream getStream(Device) const override { return Stream(Stream::DEFAULT, kDevice); }
  Stream exchangeStream(Stream) const override { return getStream(kDevice); }
  // [end]

  // [8 guard-streams]
  Stream getStream(Device) const override { return current_stream(); }
  Stream exchangeStream(Stream stream) const override { return exchange_stream(stream); }
  Stream getDefaultStream(Device) const override { return Stream(Stream::DEFAULT, kDevice); }
  Stream getNewStream(Device, int /*priority*/) const override { return pooled_stream(); }
  Stream getStreamFromGlobalPool(Device, bool) const override { return pooled_stream(); }
  // [end]

  // [8 guard-waits]
  bool queryStream(const Stream& stream) const override {
    return is_ready(mapdrv_stream_query(handle_of(stream)));
  }
  void synchronizeStream(const Stream& stream) const override {
    check(mapdrv_stream_synchronize(handle_of(stream)));
  }
  void synchronizeDevice(DeviceIndex) const override { check(mapdrv_device_synchronize(0)); }
  // [end]

  // [8 guard-events]
  // PyTorch keeps an event as a void*, which is null until its first record.
  void record(void** event, const Stream& stream, DeviceIndex, c10::EventFlag flag) const override {
    auto handle = mapdrv_event(*event);
    const bool is_timed = flag == c10::EventFlag::BACKEND_DEFAULT;
    if (!handle) check(mapdrv_event_create(is_timed, &handle));
    *event = handle;
    check(mapdrv_event_record(handle, handle_of(stream)));
  }
  void block(void* event, const Stream& stream) const override {
    if (event) check(mapdrv_stream_wait_event(handle_of(stream), mapdrv_event(event)));
  }
  bool queryEvent(void* event) const override {
    return !event || is_ready(mapdrv_event_query(mapdrv_event(event)));
  }
  void synchronizeEvent(void* event) const override {
    if (event) check(mapdrv_event_synchronize(mapdrv_event(event)));
  }
  double elapsedTime(void* start, void* end, DeviceIndex) const override {
    double milliseconds;
    check(mapdrv_event_elapsed(mapdrv_event(start), mapdrv_event(end), &milliseconds));
    return milliseconds;
  }
  void destroyEvent(void* event, DeviceIndex) const noexcept override {
    mapdrv_event_destroy(mapdrv_event(event));
  }
  // [end]

  // [9 record-stream]
  void recordDataPtrOnStream(const c10::DataPtr& data, const Stream& stream) const override {
    c10::getDeviceAllocator(type())->recordStream(data, stream);
  }
  // [end]

  // [13 is-capturing]
  bool isStreamCapturing(const Stream& stream) const override {
    return mapdrv_get_state() == MAPDRV_STARTED && mapdrv_stream_capture(handle_of(stream)) != 0;
  }
  // [end]
};

C10_REGISTER_GUARD_IMPL(PrivateUse1, Guard);

}  // namespace
}  // namespace backend
