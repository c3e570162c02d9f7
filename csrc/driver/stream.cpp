#include "driver/stream.h"

#include <algorithm>
#include <utility>

#include "driver/host_wait.h"
#include "driver/os.h"
#include "driver/thread_pool.h"

namespace mapdev::driver {
namespace {

std::string name_of(int device, int number, Stream::Kind kind) {
  const std::string of_device = "mapdev:" + std::to_string(device);
  if (kind == Stream::Kind::Communication) return "a communication stream of " + of_device;
  if (kind == Stream::Kind::Branch) {
    const int branch = number - Stream::kFirstBranch + 1;
    return "a graph's branch " + std::to_string(branch) + " on " + of_device;
  }
  return (number == 0 ? "the default stream" : "stream " + std::to_string(number)) + " of " +
         of_device;
}

}  // namespace

void Mark::wait(const std::function<bool()>& give_up) const {
  if (!stream) return;
  stream->awaited_.store(position, std::memory_order_relaxed);
  host_wait(stream->completed_, position, give_up);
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

Stream::Stream(int device, int number, Kind kind)
    : device_(device), number_(number), kind_(kind), name_(name_of(device, number, kind)) {}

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
  // A command must have arrived before it can tell where its buffer is.
  if (position + 4 - seen_completed_ < kCapacity) {
    prefetch_for_writing(&ring_[(position + 4) % kCapacity], sizeof(Command));
    ring_[(position + 2) % kCapacity].record.prefetch_buffer();
  }
  return {this, position + 1};
}

Mark Stream::launch(const Launch& launch, OnFinish on_finish) {
  return enqueue([&](Command& command) {
    command.kind = on_finish ? Command::Kind::TimedLaunch : Command::Kind::Launch;
    command.record.assign(launch);
    if (on_finish) command.stopwatch.reset(new Stopwatch{Clock::now(), std::move(on_finish)});
  });
}

void Stream::replay(Replay replay) {
  enqueue([&](Command& command) {
    command.kind = Command::Kind::Replay;
    command.replay = std::make_unique<Replay>(std::move(replay));
  });
}

void Stream::wait_for(Mark mark) {
  if (!mark.stream || mark.stream == this) return;
  enqueue([&](Command& command) {
    command.kind = Command::Kind::Wait;
    command.awaited = mark;
  });
}

Mark Stream::call(std::function<void()> function) {
  return enqueue([&](Command& command) {
    command.kind = Command::Kind::Call;
    command.function = std::move(function);
  });
}

std::optional<KernelError> Stream::pending_error() {
  const auto failures = failures_before(UINT64_MAX);
  return failures.empty() ? std::nullopt : std::optional(failures[0]->error);
}

void Stream::work() {
  // Each look at the queue costs the host's next launch a cache miss. So tiny kernels are taken
  // several at a time, unless the host is waiting for them.
  constexpr std::chrono::microseconds kLookInterval(16);
  os::become_worker("mapdev:" + std::to_string(device_) + "/" + std::to_string(number_));
  set_urgent(kind_ == Kind::Urgent);
  submitted_.wait(1);
  Command* const ring = ring_.data();  // Read once: it shares a cache line with the host's lock.
  for (uint64_t next = 0;;) {
    submitted_.wait(next + 1);
    const Clock::time_point next_look = Clock::now() + kLookInterval;
    for (const uint64_t end = submitted_.value(); next < end; ++next) {
      run(ring[next % kCapacity]);
      completed_.increment();
    }
    if (const Clock::duration rest = next_look - Clock::now(); rest.count() > 0) {
      spin_until([&] { return awaited_.load(std::memory_order_relaxed) > next; }, rest);
    }
  }
}

void Stream::run(Command& command) {
  switch (command.kind) {
    case Command::Kind::Launch:
      run(command.record.launch());
      command.record.trim();
      break;
    case Command::Kind::TimedLaunch: {
      const std::unique_ptr<Stopwatch> stopwatch = std::move(command.stopwatch);
      const Clock::time_point started = Clock::now();
      run(command.record.launch());
      stopwatch->on_finish({stopwatch->queued, started, Clock::now()});
      command.record.trim();
      break;
    }
    case Command::Kind::Replay:
      for (const Graph::Step& step : command.replay->graph->steps()) {
        const auto* node = std::get_if<Graph::Node>(&step.what);
        if (node) run(node->bind(command.replay->bindings, command.record));
      }
      command.replay.reset();
      command.record.trim();
      break;
    case Command::Kind::Wait: {
      const auto [other, position] = command.awaited;
      other->completed_.wait(position);
      // What follows here reads that stream's results, so it must not pass for correct.
      for (const auto& failure : other->failures_before(position)) fail(failure);
      break;
    }
    case Command::Kind::Call: run(std::exchange(command.function, nullptr)); break;
  }
}

void Stream::run(const std::function<void()>& function) {
  try {
    function();
  } catch (const std::exception& error) {
    fail(std::shared_ptr<Failure>(new Failure{KernelError(error.what(), false)}));
  }
}

void Stream::run(const Launch& launch) {
  try {
    execute(launch);  // On this thread, with the help of the thread pool.
  } catch (const std::exception& error) {
    fail(std::shared_ptr<Failure>(new Failure{KernelError(launch.op, error)}));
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
