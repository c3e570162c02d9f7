// A stream: a bounded queue of commands, and one worker thread that runs them in order. Its CUDA
// counterpart is cudaStream_t. Any thread may call any method.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "driver/counter.h"
#include "driver/graph.h"
#include "driver/mapdrv.h"
#include "driver/record.h"

namespace mapdev::driver {

class Stream;

// What a kernel threw, raised again on the host by the next synchronisation.
struct KernelError : std::runtime_error {
  KernelError(const std::string& message, bool bad_index)
      : std::runtime_error(message), bad_index(bad_index) {}

  // For what the kernel of `op` threw.
  KernelError(const char* op, const std::exception& thrown)
      : KernelError(op + (": " + std::string(thrown.what())),
                    dynamic_cast<const std::out_of_range*>(&thrown) != nullptr) {}

  bool bad_index;
};

// A point in a stream's order: the moment when its first `position` commands have run. Taking one
// queues nothing. Events and both allocators are built on marks.
struct Mark {
  Stream* stream = nullptr;  // Null for a mark that has always been reached.
  uint64_t position = 0;

  bool reached() const;
  // Blocks the host. Errors stay on the stream.
  void wait(const std::function<bool()>& give_up = {}) const;
  // Blocks the host, then throws the first unreported KernelError from before the mark.
  void synchronize() const;
};

// When a command was queued, and when it ran.
struct Timing {
  Clock::time_point queued, started, ended;
};
using OnFinish = std::function<void(const Timing&)>;

// Streams are never destroyed, so a Mark cannot dangle.
class Stream {
 public:
  // A host that runs this far ahead waits, as it does when CUDA's launch queue is full.
  static constexpr uint64_t kCapacity = 2048;

  enum class Kind { Plain, Urgent, Communication, Branch };
  // Those of the last kind are numbered from here.
  static constexpr int kFirstBranch = 1000;

  Stream(int device, int number, Kind kind);
  ~Stream() = delete;

  static Stream* from_handle(mapdrv_stream handle) { return reinterpret_cast<Stream*>(handle); }
  mapdrv_stream handle() { return reinterpret_cast<mapdrv_stream>(this); }

  int device() const { return device_; }
  int number() const { return number_; }
  Kind kind() const { return kind_; }
  // For messages: "stream 3 of mapdev:0".
  const std::string& name() const { return name_; }

  // The worker calls `on_finish`, if given, just before the returned mark is reached.
  Mark launch(const Launch& launch, OnFinish on_finish = nullptr);
  void replay(Replay replay);
  // Later commands wait for `mark`, and inherit any error that preceded it. The host goes on.
  void wait_for(Mark mark);
  // Runs a function on the worker, like cudaLaunchHostFunc. What it throws is an error too.
  Mark call(std::function<void()> function);

  // What a synchronisation would throw, of the work that has run. It stays unreported.
  std::optional<KernelError> pending_error();

  Mark mark() { return {this, submitted_.value()}; }
  void synchronize() { mark().synchronize(); }

 private:
  friend struct Mark;

  struct Stopwatch {
    Clock::time_point queued;
    OnFinish on_finish;
  };

  struct alignas(64) Command {
    enum class Kind { Launch, TimedLaunch, Replay, Wait, Call } kind;
    Record record;
    Mark awaited;
    std::unique_ptr<Stopwatch> stopwatch;
    std::unique_ptr<Replay> replay;
    std::function<void()> function;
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
  void run(const std::function<void()>& function);
  void run(const Launch& launch);
  void fail(std::shared_ptr<Failure> failure);
  std::vector<std::shared_ptr<Failure>> failures_before(uint64_t position);

  const int device_, number_;
  const Kind kind_;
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
