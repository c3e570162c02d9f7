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

// PyTorch never destroys a stream, so each device has a fixed set: the default stream, a pool
// for each of two priorities, and some that no user holds: one on which compiled functions are
// captured, and those on which collectives run.
inline constexpr int kStreamsPerPool = 32;
inline constexpr int kCaptureStream = 1 + 2 * kStreamsPerPool;
inline constexpr int kFirstCommunicationStream = kCaptureStream + 1;
inline constexpr int kCommunicationStreams = 128;
inline constexpr int kStreamsPerDevice = kFirstCommunicationStream + kCommunicationStreams;
constexpr bool is_high_priority(int index) {
  return index > kStreamsPerPool && index < kCaptureStream;
}
constexpr bool is_for_communication(int index) {
  return index >= kFirstCommunicationStream && index < kStreamsPerDevice;
}

// Idempotent, and implied by the accessors below. Throws in a bad fork.
void start();
bool started();
// Whether this process was forked after the start, and so has our state but none of our threads.
bool in_bad_fork();

Memory& memory();
Stream& stream(int device, int index);
// Stands in for one of a graph's other streams, in a replay that is observed.
Stream& branch_stream(int device, int branch);

// The streams that have been used on the device.
std::vector<Stream*> streams(int device);

// The present end of every stream, on every device.
struct Frontier {
  Frontier();
  bool reached() const;

  std::vector<Mark> ends;
};

// Waits for all that has been queued so far, on every device. Errors stay on their streams.
void drain();

}  // namespace mapdev::driver
