// A stream: a bounded queue of commands, and one worker thread that runs them in order. Its CUDA
// counterpart is cudaStream_t. Any thread may call any method.
#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "driver/counter.h"
#include "driver/record.h"

namespace mapdev::driver {

class Stream;

// What a kernel threw, raised again on the host by the next synchronisation.
struct KernelError : std::runtime_error {
  KernelError(const std::string& message, bool bad_index)
      : std::runtime_error(message), bad_index(bad_index) {}

  bool bad_index;
};

// A point in a stream's order: the moment when its first `position` commands have run. Taking one
// queues nothing. Events and both allocators are built on marks.
struct Mark {
  Stream* stream = nullptr;  // Null for a mark that has always been reached.
  uint64_t position = 0;

  bool reached() const;
  // Blocks the host. Errors stay on the stream.
  void wait() const;
  // Blocks the host, then throws the first unreported KernelError from before the mark.
  void synchronize() const;
};

// Streams are never destroyed, so a Mark cannot dangle.
class Stream {
 public:
  // A host that runs this far ahead waits, as it does when CUDA's launch queue is full.
  static constexpr uint64_t kCapacity = 2048;

  explicit Stream(std::string name);
  ~Stream() = delete;

  void launch(const Launch& launch);
  // Later commands wait for `mark`, and inherit any error that preceded it. The host goes on.
  void wait_for(Mark mark);
  // The worker sets `time` just before the returned mark is reached.
  Mark stamp(std::shared_ptr<Clock::time_point> time);

  Mark mark() { return {this, submitted_.value()}; }
  void synchronize() { mark().synchronize(); }

 private:
  friend struct Mark;

  struct Command {
    enum class Kind { Launch, Wait, Stamp } kind;
    Record record;
    Mark awaited;
    std::shared_ptr<Clock::time_point> time;
  };

  // Shared by all streams that inherit it, so that it is reported once.
  struct Failure {
    KernelError error;
    std::atomic<bool> reported = false;
  };

  template <class Fill>
  Mark enqueue(Fill fill);
  [[noreturn]] void work();
  void run(Command& command);
  void fail(std::shared_ptr<Failure> failure);
  std::vector<std::shared_ptr<Failure>> failures_before(uint64_t position);

  const std::string name_;

  std::mutex enqueue_mutex_;
  std::vector<Command> ring_;  // Empty until the worker starts.
  uint64_t seen_completed_ = 0;
  Counter submitted_, completed_;
  alignas(64) std::atomic<uint64_t> awaited_ = 0;  // The position of the latest host wait: a hint.

  std::mutex failure_mutex_;
  std::vector<std::pair<uint64_t, std::shared_ptr<Failure>>> failures_;  // With their positions.
};

inline bool Mark::reached() const { return !stream || stream->completed_.value() >= position; }

}  // namespace mapdev::driver
