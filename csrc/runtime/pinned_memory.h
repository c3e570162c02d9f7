// Pinned memory: host memory that queued copies may read and write. Its CUDA counterpart is
// CachingHostAllocator.
//
// Our workers need no locked pages. What "pinned" buys is a promise: a freed buffer is not reused
// until every copy that was recorded on it has run.
#pragma once

namespace mapdev::runtime {

// The allocator itself is at::getHostAllocator(kDeviceType).
bool is_pinned(const void* address);

}  // namespace mapdev::runtime
