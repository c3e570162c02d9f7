// A private pool: segments that the allocator keeps apart from all others, and does not release
// while the pool has an owner. A graph's addresses stay its own that way.
#pragma once

#include <c10/core/Allocator.h>

#include <memory>

namespace mapdev::runtime {

// The second half of a c10::MempoolId_t. The first is always 0.
using PoolId = uint64_t;
inline constexpr PoolId kSharedPool = 0;

PoolId new_pool_id();
// Python can make a handle of any two numbers.
PoolId checked_pool_id(c10::MempoolId_t handle);

using PoolOwner = std::shared_ptr<const PoolId>;
PoolOwner own_pool(PoolId id);
long pool_owners(PoolId id);

// Where this thread's allocations on a device go, unless a capture has begun since.
PoolId chosen_pool(c10::DeviceIndex device);
PoolId exchange_chosen_pool(c10::DeviceIndex device, PoolId id);

}  // namespace mapdev::runtime
