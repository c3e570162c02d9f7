// [2 allocator until 9 farewell]
// Device memory, straight from the driver.
#include <c10/core/Allocator.h>

#include "stream.h"

namespace backend {
namespace {

void release(void* address) {
  // [8 drain]
  // A queued kernel may still use the memory.
  mapdrv_drain();
  // [end]
  mapdrv_free(address);  // This runs in a destructor, so it must not throw.
}

struct Allocator final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    void* address = nullptr;
    if (bytes > 0) check(mapdrv_malloc(0, bytes, &address));
    return {address, address, release, kDevice};
  }

  void copy_data(void* target, const void* source, size_t bytes) const override {
    check(mapdrv_memcpy(current_handle(), target, source, bytes, MAPDRV_BLOCKING));
  }
};

Allocator allocator;
REGISTER_ALLOCATOR(c10::kPrivateUse1, &allocator)

}  // namespace
}  // namespace backend
