// [2 allocator until 9 farewell]
// Device memory, straight from the driver.
#include <c10/core/Allocator.h>

#include "stream.h"

namespace backend {
namespace {

// It runs in a destructor, so it must not throw.
void release(void* address) {
  // [8 drain]
  mapdrv_drain();  // A queued kernel may still use the memory.
  // [end]
  mapdrv_free(address);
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
