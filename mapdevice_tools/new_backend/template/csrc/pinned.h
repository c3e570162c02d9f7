// [10 header]
// Pinned memory: the only host memory that a queued copy may touch.
#pragma once

#include <ATen/core/CachingHostAllocator.h>

namespace backend {

at::HostAllocator& pinned_allocator();
bool is_pinned(const void* address);

}  // namespace backend
