// [1 hooks]
// ATen's questions to an accelerator. Most of the answers that we leave out raise an error.
#include <ATen/detail/PrivateUse1HooksInterface.h>

#include "driver.h"
// [7 hooks]
#include "generator.h"
// [end]
// [10 hooks]
#include "pinned.h"
// [end]
// [6 hooks]
#include "tensors.h"
// [end]

namespace backend {
namespace {

struct Hooks final : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  c10::DeviceIndex deviceCount() const override { return 1; }

  // [5 context]
  // Autograd leaves alone the streams of a device that has not been used.
  bool hasPrimaryContext(c10::DeviceIndex) const override {
    return mapdrv_get_state() == MAPDRV_STARTED;
  }
  // [end]

  // [6 hooks]
  void resizePrivateUse1Bytes(const c10::Storage& storage, size_t bytes) const override {
    resize_storage(storage, bytes);
  }
  // [end]

  // [7 hooks]
  at::Generator getNewGenerator(c10::DeviceIndex) const override { return new_generator(); }
  const at::Generator& getDefaultGenerator(c10::DeviceIndex) const override {
    return default_generator();
  }
  // [end]

  // [10 hooks]
  at::Allocator* getPinnedMemoryAllocator() const override { return &pinned_allocator(); }
  bool isPinnedPtr(const void* address) const override { return is_pinned(address); }
  // [end]
};

const bool has_hooks = (at::RegisterPrivateUse1HooksInterface(new Hooks), true);

}  // namespace
}  // namespace backend
