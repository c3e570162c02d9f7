#include "driver/stream.h"

#include <algorithm>
#include <utility>

#include "driver/host_wait.h"
#include "driver/os.h"
#include "driver/thread_pool.h"

namespace mapdev::driver {

void Mark::wait() const {
  if (!stream) return;
  stream->awaited_.store(position, std::memory_order_relaxed);
  host_wait(stream->completed_, position);
}

void Mark::synchronize() const {
  if (!stream) return;
  wait();
  // Later failures are usually consequences of the first, so it speaks for all before the mark.
  std::shared_ptr<Stream::Failure> first;
  for (const auto& failure : stream->failures_before(position)) {
    if (!failure->reported.exchange(true) && !first) first = failure;
  }
  if (first) throw first->error;
}

Stream::Stream(std::string name) : name_(std::move(name)) {}

template <class Fill>
Mark Stream::enqueue(Fill fill) {
  std::unique_lock lock(enqueue_mutex_);
  if (ring_.empty()) {
    std::vector<Command> ring(kCapacity);
    std::thread(&Stream::work, this).detach();
    ring_ = std::move(ring);
  }
  // Reading the worker's counter is a cache miss, so it waits until the ring seems full.
  while (submitted_.value() - seen_completed_ >= kCapacity &&
         submitted_.value() - (seen_completed_ = completed_.value()) >= kCapacity) {
    // Wait for room for many commands, or the host would wake up for each one.
    const uint64_t roomy = submitted_.value() - kCapacity * 3 / 4;
    lock.unlock();
    host_wait(completed_, roomy);
    lock.lock();
  }
  const uint64_t position = submitted_.value();
  fill(ring_[position % kCapacity]);
  submitted_.increment();
  if (position + 1 - seen_completed_ < kCapacity)
    ring_[(position + 1) % kCapacity].record.prefetch();
  return {this, position + 1};
}

void Stream::launch(const Launch& launch) {
  enqueue([&](Command& command) {
    command.kind = Command::Kind::Launch;
    command.record.assign(launch);
  });
}

void Stream::wait_for(Mark mark) {
  if (!mark.stream || mark.stream == this) return;
  enqueue([&](Command& command) {
    command.kind = Command::Kind::Wait;
    command.awaited = mark;
  });
}

Mark Stream::stamp(std::shared_ptr<Clock::time_point> time) {
  return enqueue([&](Command& command) {
    command.kind = Command::Kind::Stamp;
    command.time = std::move(time);
  });
}

void Stream::work() {
  // Each look at the queue costs the host's next launch a cache miss. So tiny kernels are taken
  // several at a time, unless the host is waiting for them.
  constexpr std::chrono::microseconds kLookInterval(8);
  os::become_worker(name_);
  submitted_.wait(1);
  Command* const ring = ring_.data();  // Read once: it shares a cache line with the host's lock.
  for (uint64_t next = 0;;) {
    submitted_.wait(next + 1);
    const Clock::time_point next_look = Clock::now() + kLookInterval;
    for (const uint64_t end = submitted_.value(); next < end; ++next) {
      run(ring[next % kCapacity]);
      completed_.increment();
    }
    while (awaited_.load(std::memory_order_relaxed) <= next && Clock::now() < next_look) {
      std::this_thread::yield();
    }
  }
}

void Stream::run(Command& command) {
  switch (command.kind) {
    case Command::Kind::Launch: try { execute(command.record.launch());
      } catch (const std::exception& error) {
        const std::string message = command.record.launch().op + (": " + std::string(error.what()));
        const bool bad_index = dynamic_cast<const std::out_of_range*>(&error) != nullptr;
        fail(std::shared_ptr<Failure>(new Failure{KernelError(message, bad_index)}));
      }
      command.record.trim();
      break;
    case Command::Kind::Wait: {
      const auto [other, position] = command.awaited;
      other->completed_.wait(position);
      // What follows here reads that stream's results, so it must not pass for correct.
      for (const auto& failure : other->failures_before(position)) fail(failure);
      break;
    }
    case Command::Kind::Stamp:
      *command.time = Clock::now();
      command.time.reset();
      break;
  }
}

void Stream::fail(std::shared_ptr<Failure> failure) {
  constexpr size_t kMostKept = 64;
  const std::lock_guard lock(failure_mutex_);
  std::erase_if(failures_, [](const auto& kept) { return kept.second->reported.load(); });
  if (std::ranges::any_of(failures_, [&](const auto& kept) { return kept.second == failure; }))
    return;
  // The newest is always kept, so that a synchronisation with the stream's end misses nothing.
  if (failures_.size() == kMostKept) failures_.pop_back();
  failures_.emplace_back(completed_.value(), std::move(failure));
}

std::vector<std::shared_ptr<Stream::Failure>> Stream::failures_before(uint64_t position) {
  const std::lock_guard lock(failure_mutex_);
  std::vector<std::shared_ptr<Failure>> found;
  for (const auto& [failed_at, failure] : failures_) {
    if (failed_at < position && !failure->reported) found.push_back(failure);
  }
  return found;
}

}  // namespace mapdev::driver
