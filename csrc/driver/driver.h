// The driver's lifetime, and the way to its memory and streams. Its CUDA counterpart is cuInit
// and the primary context.
//
// It starts at first use and is never torn down. Workers touch nothing that has a destructor, so
// the process can exit at any moment, in any order, without draining its queues.
#pragma once

#include <vector>

#include "driver/memory.h"
#include "driver/stream.h"

namespace mapdev::driver {

// PyTorch never destroys a stream, so each device has a fixed set: the default stream, then a
// pool for each of two priorities.
inline constexpr int kStreamsPerPool = 32;
inline constexpr int kStreamsPerDevice = 1 + 2 * kStreamsPerPool;

// Idempotent, and implied by the accessors below. Throws in a bad fork.
void start();
bool started();
// Whether this process was forked after the start, and so has our state but none of our threads.
bool in_bad_fork();

Memory& memory();
Stream& stream(int device, int index);

// The present end of each stream that has been used on the device.
std::vector<Mark> marks(int device);

}  // namespace mapdev::driver
