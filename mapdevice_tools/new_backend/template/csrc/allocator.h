// [13 pools]
// What a graph needs of the allocator.
#pragma once

#include "driver.h"

namespace backend {

// Between these two calls, the segments of a capture do not go back to the driver.
void hold_memory_of(mapdrv_capture capture);
void release_memory_of(mapdrv_capture capture);

}  // namespace backend
