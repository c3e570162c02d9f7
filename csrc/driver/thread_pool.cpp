#include "driver/thread_pool.h"

#include <algorithm>
#include <exception>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "driver/counter.h"
#include "driver/os.h"
#include "driver/packed_copies.h"
#include "driver/standstill.h"

namespace mapdev::driver {
namespace {

thread_local int current_width = 1;
thread_local bool is_urgent_thread = false;

// How many urgent jobs have ever been posted.
alignas(64) std::atomic<uint64_t> urgent_posts = 0;

class WidthScope {
 public:
  explicit WidthScope(int width) : outer_(std::exchange(current_width, width)) {}
  ~WidthScope() { current_width = outer_; }

 private:
  int outer_;
};

// One parallel_for. Its chunks are dealt into shares, and each thread empties its own share before
// it takes from the others, so consecutive ops find their data in the same core's cache.
class Job {
 public:
  Job(int64_t chunks, int width, ChunkFunction function, void* context)
      : width_(width),
        share_count_(std::min(width, kMaxShares)),
        function_(function),
        context_(context) {
    for (int share = 0; share < share_count_; ++share) {
      shares_[share].next = chunks * share / share_count_;
      shares_[share].end = chunks * (share + 1) / share_count_;
    }
  }

  // Thread 0 is the owner.
  bool wants(int thread) const { return thread < width_ && !drained_; }

  // A helper leaves if an urgent job is posted after the `seen` that it has considered.
  void work(int thread, uint64_t seen = 0) {
    const WidthScope serial(1);
    const bool may_leave = thread > 0 && !is_urgent;
    for (int step = 0; step < share_count_; ++step) {
      Share& share = shares_[(thread + step) % share_count_];
      for (int64_t chunk; !failed_ && (chunk = claim(share)) < share.end;) {
        run(chunk);
        if (may_leave && urgent_posts.load(std::memory_order_relaxed) != seen) return;
      }
    }
    drained_ = true;
  }

  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

  const bool is_urgent = is_urgent_thread;
  std::atomic<int> helpers = 0;

 private:
  static constexpr int kMaxShares = 64;

  struct alignas(64) Share {
    int64_t next, end;
  };

  static int64_t claim(Share& share) {
    return std::atomic_ref(share.next).fetch_add(1, std::memory_order_relaxed);
  }

  void run(int64_t chunk) {
    try {
      function_(context_, chunk);
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  const int width_, share_count_;
  const ChunkFunction function_;
  void* const context_;
  std::atomic<bool> drained_ = false, failed_ = false;
  std::exception_ptr error_;
  Share shares_[kMaxShares];
};

class Pool {
 public:
  void run(Job& job, int width) {
    {
      const std::lock_guard lock(mutex_);
      grow(width - 1);
      const auto first_plain = std::ranges::find(jobs_, false, &Job::is_urgent);
      jobs_.insert(job.is_urgent ? first_plain : jobs_.end(), &job);
      if (job.is_urgent) ++urgent_posts;
    }
    posted_.increment();
    job.work(0);
    {
      const std::lock_guard lock(mutex_);
      std::erase(jobs_, &job);
    }
    // The job is on our stack, so we stay until the helpers that joined it have left.
    for (uint64_t seen = left_.value(); job.helpers > 0; seen = left_.value()) left_.wait(seen + 1);
  }

 private:
  void grow(int wanted) {
    try {
      for (; helper_count_ < wanted; ++helper_count_) {
        std::thread(&Pool::help, this, helper_count_ + 1).detach();
      }
    } catch (const std::system_error&) {
      // At the process's thread limit, those that we have do the work.
    }
  }

  Job* join(int thread) {
    const std::lock_guard lock(mutex_);
    const auto job = std::ranges::find_if(jobs_, [&](Job* open) { return open->wants(thread); });
    if (job == jobs_.end()) return nullptr;
    ++(*job)->helpers;
    return *job;
  }

  [[noreturn]] void help(int thread) {
    os::become_worker("mapdev-pool-" + std::to_string(thread));
    while (true) {
      const uint64_t seen = posted_.value(), seen_urgent = urgent_posts;
      if (Job* job = join(thread)) {
        job->work(thread, seen_urgent);
        --job->helpers;
        left_.increment();
      } else {
        posted_.wait(seen + 1);
      }
    }
  }

  std::mutex mutex_;
  std::vector<Job*> jobs_;  // The urgent ones first.
  int helper_count_ = 0;
  Counter posted_, left_;
};

std::atomic<Executor> executor = nullptr;

void run_with_helpers(Executor run, const Launch& launch) {
  const RunningKernel running;
  const WidthScope scope(std::max(launch.threads, 1));
  run(launch);
}

}  // namespace

void execute(const Launch& launch) {
  const Executor chosen = executor.load(std::memory_order_acquire);
  const UsingPackedCopies copies(launch);
  run_with_helpers(chosen ? chosen : launch.kernel->run, launch);
}

void execute_directly(const Launch& launch) { run_with_helpers(launch.kernel->run, launch); }

void set_executor(Executor chosen) { executor = chosen; }

void parallel_for(int64_t chunks, ChunkFunction function, void* context) {
  const int width = static_cast<int>(std::min<int64_t>(current_width, chunks));
  if (width <= 1) {
    for (int64_t chunk = 0; chunk < chunks; ++chunk) function(context, chunk);
    return;
  }
  static Pool& pool = *new Pool;  // Never destroyed: see driver.h.
  Job job(chunks, width, function, context);
  pool.run(job, width);
  job.rethrow();
}

int parallel_width() { return current_width; }

void set_urgent(bool is_urgent) { is_urgent_thread = is_urgent; }

}  // namespace mapdev::driver
