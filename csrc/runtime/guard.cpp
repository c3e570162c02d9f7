// Devices, streams and events, as PyTorch's device-independent code sees them: c10::DeviceGuard,
// torch.Stream, torch.Event and the autograd engine. Its CUDA counterpart is CUDAGuardImpl.
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include "driver/event.h"
#include "runtime/device.h"
#include "runtime/register.h"

namespace mapdev::runtime {
namespace {

using c10::Device;
using c10::DeviceIndex;
using c10::Stream;

// An event does not exist until its first record, and counts as reached until then.
driver::Point point_of(void* event) {
  return event ? static_cast<driver::Event*>(event)->point() : driver::Point();
}

class Guard final : public c10::impl::DeviceGuardImplInterface {
 public:
  c10::DeviceType type() const override { return kDeviceType; }
  DeviceIndex deviceCount() const noexcept override { return device_count(); }
  Device getDevice() const override { return {kDeviceType, current_device()}; }
  void setDevice(Device device) const override { exchange_device(device.index()); }
  void uncheckedSetDevice(Device device) const noexcept override { setDevice(device); }
  Device exchangeDevice(Device device) const override {
    return {kDeviceType, exchange_device(device.index())};
  }
  void synchronizeDevice(DeviceIndex device) const override { synchronize_device(device); }

  c10::DeviceCapability getDeviceCapability(Device) const override {
    c10::DeviceCapability capability;
    capability.capability_data.capability_bits = 0;
    for (const int dtype :
         {c10::kIndex_Bool, c10::kIndex_Byte, c10::kIndex_Char, c10::kIndex_Short, c10::kIndex_Int,
          c10::kIndex_Long, c10::kIndex_Half, c10::kIndex_BFloat16, c10::kIndex_Float,
          c10::kIndex_Double, c10::kIndex_ComplexFloat, c10::kIndex_ComplexDouble}) {
      capability.capability_data.capability_bits |= uint64_t{1} << dtype;
    }
    return capability;
  }

  Stream getStream(Device device) const override { return current_stream(device.index()); }
  Stream getDefaultStream(Device device) const override { return default_stream(device.index()); }
  Stream getNewStream(Device device, int priority) const override {
    return pooled_stream(device.index(), priority);
  }
  Stream getStreamFromGlobalPool(Device device, bool high_priority) const override {
    return pooled_stream(device.index(), high_priority ? -1 : 0);
  }
  Stream exchangeStream(Stream stream) const override { return exchange_stream(stream); }
  void* getStreamNativeHandle(Stream stream) const override { return &queue_of(stream); }
  bool queryStream(const Stream& stream) const override {
    return runtime::query(driver::end_of(queue_of(stream)));
  }
  void synchronizeStream(const Stream& stream) const override {
    synchronize_stream(queue_of(stream));
  }
  bool isStreamCapturing(const Stream& stream) const override {
    return driver::Capture::is_any_underway() && driver::Capture::of(queue_of(stream));
  }
  void recordDataPtrOnStream(const c10::DataPtr& data, const Stream& stream) const override {
    c10::getDeviceAllocator(kDeviceType)->recordStream(data, stream);
  }

  void record(void** event, const Stream& stream, DeviceIndex device,
              c10::EventFlag flag) const override {
    TORCH_CHECK(device == -1 || device == stream.device_index(), "Event device index ", +device,
                " does not match recording stream's device index ", +stream.device_index(), ".");
    driver::Stream& queue = queue_of(stream);
    // PyTorch passes BACKEND_DEFAULT for enable_timing=True.
    if (!*event) *event = new driver::Event(flag == c10::EventFlag::BACKEND_DEFAULT);
    static_cast<driver::Event*>(*event)->record(queue);
  }
  void block(void* event, const Stream& stream) const override {
    driver::wait_for(queue_of(stream), point_of(event));
  }
  bool queryEvent(void* event) const override { return runtime::query(point_of(event)); }
  void synchronizeEvent(void* event) const override { synchronize(point_of(event)); }
  double elapsedTime(void* start, void* end, DeviceIndex) const override {
    TORCH_CHECK_VALUE(start && end,
                      "Both events must be recorded before calculating elapsed time.");
    return static_cast<driver::Event*>(start)->milliseconds_until(
        *static_cast<driver::Event*>(end));
  }
  void destroyEvent(void* event, DeviceIndex) const noexcept override {
    delete static_cast<driver::Event*>(event);
  }
};

}  // namespace

void register_guard() { c10::impl::registerDeviceGuard(kDeviceType, new Guard); }

}  // namespace mapdev::runtime
