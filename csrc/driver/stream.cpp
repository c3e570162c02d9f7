#include "driver/stream.h"

#include <utility>

#include "driver/host_wait.h"
#include "driver/os.h"
#include "driver/thread_pool.h"

namespace mapdev::driver {

void Mark::wait() const {
  if (stream) host_wait(stream->completed_, position);
}

void Mark::synchronize() const {
  if (!stream) return;
  wait();
  const auto failure = stream->failure_before(position);
  if (failure && !failure->reported.exchange(true)) throw failure->error;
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
  while (submitted_.value() - completed_.value() >= kCapacity) {
    // Wait for room for many commands, or the host would wake up for each one.
    const uint64_t roomy = submitted_.value() - kCapacity * 3 / 4;
    lock.unlock();
    host_wait(completed_, roomy);
    lock.lock();
  }
  fill(ring_[submitted_.value() % kCapacity]);
  submitted_.increment();
  return mark();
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
  os::become_worker(name_);
  for (uint64_t next = 0;;) {
    submitted_.wait(next + 1);
    for (const uint64_t end = submitted_.value(); next < end; ++next) {
      run(ring_[next % kCapacity]);
      completed_.increment();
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
      if (auto failure = other->failure_before(position)) fail(std::move(failure));
      break;
    }
    case Command::Kind::Stamp:
      *command.time = Clock::now();
      command.time.reset();
      break;
  }
}

// Only the first unreported failure is kept: later ones are usually its consequences.
void Stream::fail(std::shared_ptr<Failure> failure) {
  const std::lock_guard lock(failure_mutex_);
  if (failure_ && !failure_->reported) return;
  failure_ = std::move(failure);
  failure_position_ = completed_.value();
}

std::shared_ptr<Stream::Failure> Stream::failure_before(uint64_t position) {
  const std::lock_guard lock(failure_mutex_);
  return failure_ && !failure_->reported && failure_position_ < position ? failure_ : nullptr;
}

}  // namespace mapdev::driver
