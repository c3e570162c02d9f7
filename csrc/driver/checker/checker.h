// The hazard checker. Its CUDA counterparts are compute-sanitizer and PyTorch's stream sanitizer.
//
// It runs on the host, and reasons from the order that the program asked for: the launch records,
// the events and the synchronisations. It never asks how far a worker has come, so a fault is
// found on every run. Any thread may call any function.
#pragma once

#include <atomic>
#include <functional>

#include "driver/checker/vector_clock.h"
#include "driver/footprint.h"
#include "driver/origin.h"

namespace mapdev::driver::checker {

extern std::atomic<int> enablings;
inline bool is_enabled() { return enablings.load(std::memory_order_relaxed) > 0; }
// They nest. The devices should be idle at both.
void enable();
void disable();

// Throws what has been found since the last call, through `throw_hazard`.
void raise_findings();
// Returns it instead. It is empty if there is nothing.
std::string take_finding();
extern void (*throw_hazard)(const std::string& report);

// Work. `enqueue` is called without the checker's lock, and perhaps with other host addresses.
void launch(Launch launch, const Origin& origin, const std::function<Mark(const Launch&)>& enqueue);
// For a kernel that the host runs itself, having synchronised with `stream`.
void ran_on_host(Stream& stream, Operands operands, const Origin& origin);

// Order.
VectorClock past_of(Mark end_of_stream);
void stream_waited(Stream& stream, const VectorClock& past);
void host_waited(const VectorClock& past);
// Another process's record may follow any of ours that it could have waited for.
void told_other_processes(const VectorClock& past);
std::shared_ptr<const VectorClock> known_to_other_processes();

// Device memory.
void allocated(Range range, const Origin& origin);
// A buffer inside a graph, which each replay finds unwritten.
void allocated_in_replay(Range range, const Origin& origin);
// The allocator will not reuse it before these marks are reached.
void freed(Range range, std::span<const Mark> recorded_uses);
void unmapped(Range range);
// Another process may write to it unseen.
void shared(Range range);
// The Python lines that allocated it, if they are known.
const char* allocation_site(const std::byte* address);

// Pinned memory. Only copies with a buffer that is watched are checked.
void watch_pinned(Range buffer);
bool has_transfers();
bool has_transfers(const std::byte* address);
void host_writes(const Footprint& bytes, const Origin& origin, bool writes_all);
void pinned_freed(Range buffer);
void pinned_unmapped(Range buffer);

}  // namespace mapdev::driver::checker
