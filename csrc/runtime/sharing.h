// Storages that other processes use too. Its CUDA counterparts are StorageSharing.cpp and
// CudaIPCTypes.cpp.
#pragma once

#include <c10/core/Storage.h>

#include "driver/shared_memory.h"

namespace mapdev::runtime {

// Plain bytes, for another process.
struct StorageHandle {
  driver::MemoryHandle segment;
  uint64_t offset, bytes;
};

// Waits for the devices. If a kernel has failed it throws that error, and leaves it unreported.
StorageHandle share_storage(const c10::Storage& storage);
c10::Storage open_storage(const StorageHandle& handle);

}  // namespace mapdev::runtime
