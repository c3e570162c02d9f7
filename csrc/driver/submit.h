// The one door through which the user's work reaches a stream. Its CUDA counterparts are
// cudaLaunchKernel, cudaStreamWaitEvent and cudaStreamSynchronize.
//
// A graph capture, the hazard checker and the profiler all stand at this door. The allocators go
// round it, with plain marks, since their waits are not the program's.
#pragma once

#include "driver/capture.h"
#include "driver/checker/checker.h"
#include "driver/shared_event.h"
#include "driver/stream.h"

namespace mapdev::driver {

// A place in a stream that others can wait for: what an event records.
struct Point {
  Mark mark;
  std::shared_ptr<const checker::VectorClock> past = {};  // If the checker was on.
  std::shared_ptr<Capture> capture = {};                  // If the stream was capturing,
  size_t signal = 0;                                      // with the place in its graph.
  std::shared_ptr<const SharedEvent> foreign = {};        // If another process recorded it,
  uint64_t number = 0;                                    // with the record's number.
};

// While set, it is told of each launch, and says where its times are to go.
using Tracer = std::shared_ptr<Timing> (*)(const Stream&, const Launch&);
extern std::atomic<Tracer> tracer;

void submit(Stream& stream, const Launch& launch);
void submit(Stream& stream, Replay replay);
// Runs the kernel on this thread. The caller has synchronised with the stream.
void execute_after(Stream& stream, const Launch& launch);

Point end_of(Stream& stream);
void wait_for(Stream& stream, const Point& point);
// Waits for all, and only then throws a KernelError or a hazard.
void synchronize(std::span<const Point> points);
// Synchronises if that needs no wait, since a caller who polls is about to trust the results.
bool query(const Point& point);

}  // namespace mapdev::driver
