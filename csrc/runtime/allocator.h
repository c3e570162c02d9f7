// The allocator behind every mapdev tensor. It connects c10::DeviceAllocator to one BlockCache for
// each device. Its CUDA counterpart is CUDACachingAllocator.
#pragma once

#include <c10/core/Storage.h>

#include "driver/memory.h"
#include "runtime/block_cache.h"

namespace mapdev::runtime {

// PyTorch keeps every address as a void*.
inline driver::DevicePtr device_ptr(const void* address) {
  return driver::DevicePtr{reinterpret_cast<uintptr_t>(address)};
}

BlockCache& block_cache(c10::DeviceIndex device);

// Keeps the leading bytes. The copy and the free are both ordered on the current stream.
void resize_storage(const c10::Storage& storage, size_t bytes);

}  // namespace mapdev::runtime
