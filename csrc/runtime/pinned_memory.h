// Pinned memory: host memory that queued copies may read and write. Its CUDA counterpart is
// CachingHostAllocator.
//
// Our workers need no locked pages. What "pinned" buys is a promise: a freed buffer is not reused
// until every copy that was recorded on it has run.
#pragma once

#include <c10/core/Storage.h>

namespace mapdev::runtime {

// The allocator itself is at::getHostAllocator(kDeviceType).
bool is_pinned(const void* address);

// Surrounds the queueing of a copy with a pinned storage on the current stream.
class PinnedUse {
 public:
  explicit PinnedUse(const c10::Storage& storage);
  PinnedUse(const PinnedUse&) = delete;
  ~PinnedUse();

 private:
  const c10::Storage& storage_;
};

}  // namespace mapdev::runtime
