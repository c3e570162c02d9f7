// The driver's own tests. They use no PyTorch, so that test_driver.py can run them under the
// sanitizers. Each runs in a process of its own: driver_test NAME.
#include "driver/driver.h"

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <numeric>
#include <random>
#include <set>

#include "driver/checker/byte_set.h"
#include "driver/checker/checker.h"
#include "driver/event.h"
#include "driver/foreign_call.h"
#include "driver/host_wait.h"
#include "driver/sizes.h"
#include "driver/standstill.h"
#include "driver/thread_pool.h"

#define CHECK(condition)                                                  \
  if (!(condition)) {                                                     \
    std::fprintf(stderr, "line %d: %s is false\n", __LINE__, #condition); \
    std::_Exit(1);                                                        \
  }

#define TEST(name)                                   \
  void name();                                       \
  const bool name##_added = (tests()[#name] = name); \
  void name()

namespace mapdev::driver {
namespace {

using namespace std::chrono_literals;

std::map<std::string, void (*)()>& tests() {
  static std::map<std::string, void (*)()> all;
  return all;
}

constexpr int kUrgent = 3;

Stream& stream(int device, int number) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  for (Stream* existing : streams(device)) {
    if (existing->number() == number) return *existing;
  }
  return create_stream(device, number,
                       number == kUrgent ? Stream::Kind::Urgent : Stream::Kind::Plain);
}

// Queues a lambda whose captures are plain data, as the arguments of a kernel.
template <class Body>
void submit(Stream& queue, Body body, int threads = 1) {
  static_assert(std::is_trivially_copyable_v<Body>);
  static constexpr Kernel kKernel{"Test", [](const Launch& l) { l.args_as<Body>()[0](); }};
  queue.launch({&kKernel, "test::op", 0, threads, {}, std::as_bytes(std::span(&body, 1))});
}

template <class Body>
void for_each_chunk(int64_t chunks, Body body) {
  parallel_for(chunks, [](void* it, int64_t chunk) { (*static_cast<Body*>(it))(chunk); }, &body);
}

// Holds a stream up until it is opened.
struct Gate {
  std::atomic<bool> open = false;

  void hold(Stream& queue) {
    submit(queue, [this] {
      while (!open) std::this_thread::sleep_for(100us);
    });
  }
};

template <class Error, class Body>
std::optional<Error> caught(Body body) {
  try {
    body();
  } catch (const Error& error) {
    return error;
  }
  return std::nullopt;
}

// The wait status of a child that runs `body`.
int in_child(const std::function<bool()>& body) {
  const pid_t child = fork();
  if (child == 0) std::_Exit(body() ? 0 : 1);
  int status = 0;
  waitpid(child, &status, 0);
  return status;
}

TEST(no_wake_up_is_lost_as_a_waiter_falls_asleep) {
  constexpr uint64_t kRounds = 5000;
  Counter asked, answered;
  std::thread other([&] {
    for (uint64_t round = 1; round <= kRounds; ++round) {
      while (asked.value() < round) std::this_thread::yield();
      // Sweeps across the moment at which the waiter stops spinning.
      const auto due = Clock::now() + 98us + round * 1ns;
      while (Clock::now() < due) continue;
      answered.increment();
    }
  });
  for (uint64_t round = 1; round <= kRounds; ++round) {
    const auto deadline = Clock::now() + 20s;
    asked.increment();
    CHECK(answered.wait(round, deadline) && Clock::now() < deadline);
  }
  other.join();
}

TEST(commands_run_in_order_as_the_ring_wraps) {
  std::vector<int> seen, expected(5 * Stream::kCapacity);
  std::iota(expected.begin(), expected.end(), 0);
  for (const int i : expected) submit(stream(0, 0), [&seen, i] { seen.push_back(i); });
  stream(0, 0).synchronize();
  CHECK(seen == expected);
}

TEST(threads_share_a_stream) {
  std::vector<int> next(4, 0);
  std::vector<std::thread> threads;
  for (int& own : next) {
    threads.emplace_back([&own] {
      for (int i = 0; i < 3000; ++i) {
        submit(stream(0, 0), [&own, i] { CHECK(own++ == i); });
        if (i % 500 == 0) stream(0, 0).synchronize();
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  stream(0, 0).synchronize();
  CHECK(next == std::vector<int>(4, 3000));
}

TEST(a_full_queue_blocks_the_host) {
  Gate gate;
  gate.hold(stream(0, 0));
  std::atomic<uint64_t> queued = 1;
  std::thread host([&] {
    for (; queued < 2 * Stream::kCapacity; ++queued) submit(stream(0, 0), [] {});
  });
  while (queued < Stream::kCapacity) std::this_thread::yield();
  std::this_thread::sleep_for(50ms);
  CHECK(queued == Stream::kCapacity);
  gate.open = true;
  host.join();
  stream(0, 0).synchronize();
}

TEST(a_record_owns_its_shapes_and_values) {
  static constexpr Kernel kKernel{
      "Test", [](const Launch& launch) {
        for (const Operand& operand : launch.operands) {
          CHECK(operand.size(0) == 1 && operand.stride(0) == 7 && *operand.data<double>() == 2.5);
        }
      }};
  Gate gate;
  gate.hold(stream(0, 0));
  for (const size_t count : {1, 3000}) {
    int64_t size = 1, stride = 7;
    double value = 2.5;
    const Operand operand{
        reinterpret_cast<std::byte*>(&value), &size, &stride, 1, DType::Double, 8, Access::Value};
    stream(0, 0).launch({&kKernel, "test::op", 0, 1, std::vector<Operand>(count, operand), {}});
    size = stride = value = -1;
  }
  gate.open = true;
  stream(0, 0).synchronize();
}

TEST(an_event_orders_two_streams_and_not_the_host) {
  Stream &producer = stream(0, 1), &consumer = stream(1, 2);
  int value = 0, seen = 0;
  Gate first, second;
  first.hold(producer);
  submit(producer, [&] { value = 42; });
  {
    Event event(false);
    event.record(producer);
    wait_for(consumer, event.point());
    // Neither a later record nor the event's end may move that wait.
    second.hold(producer);
    event.record(producer);
  }
  submit(consumer, [&] { seen = value; });
  std::this_thread::sleep_for(20ms);
  CHECK(!consumer.mark().reached());
  first.open = true;
  consumer.synchronize();
  CHECK(seen == 42);
  second.open = true;
  producer.synchronize();
}

TEST(events_time_the_work_between_them) {
  Event start(true), end(true), untimed(false);
  Gate gate;
  start.record(stream(0, 0));
  gate.hold(stream(0, 0));
  submit(stream(0, 0), [] { std::this_thread::sleep_for(20ms); });
  end.record(stream(0, 0));
  untimed.record(stream(0, 0));
  CHECK(caught<std::runtime_error>([&] { start.milliseconds_until(end); }));
  gate.open = true;
  end.point().mark.synchronize();
  CHECK(start.milliseconds_until(end) >= 20);
  CHECK(caught<std::runtime_error>([&] { start.milliseconds_until(untimed); }));
}

TEST(the_first_error_is_raised_once_and_the_stream_goes_on) {
  Stream& queue = stream(0, 0);
  bool ran = false;
  const Mark before = queue.mark();
  submit(queue, [] { throw std::out_of_range("first"); });
  submit(queue, [] { throw std::runtime_error("second"); });
  submit(queue, [&] { ran = true; });
  queue.mark().wait();
  before.synchronize();
  const auto error = caught<KernelError>([&] { queue.synchronize(); });
  CHECK(error && error->bad_index && error->what() == std::string("test::op: first") && ran);
  queue.synchronize();
}

TEST(reporting_an_error_keeps_those_after_the_mark) {
  Stream& queue = stream(0, 0);
  for (int i = 0; i < 100; ++i) submit(queue, [] { throw std::runtime_error("early"); });
  const Mark between = queue.mark();
  submit(queue, [] { throw std::runtime_error("late"); });
  queue.mark().wait();
  CHECK(caught<KernelError>([&] { between.synchronize(); }));
  const auto error = caught<KernelError>([&] { queue.synchronize(); });
  CHECK(error && error->what() == std::string("test::op: late"));
  queue.synchronize();
}

TEST(a_waiting_stream_inherits_an_error) {
  submit(stream(0, 1), [] { throw std::runtime_error("upstream"); });
  stream(0, 2).wait_for(stream(0, 1).mark());
  const auto error = caught<KernelError>([] { stream(0, 2).synchronize(); });
  CHECK(error && !error->bad_index);
  stream(0, 1).synchronize();
}

TEST(streams_share_the_pool_and_each_chunk_runs_once) {
  std::vector<std::vector<int>> counts(3, std::vector<int>(257));
  for (int round = 0; round < 200; ++round) {
    for (int s = 0; s < 3; ++s) {
      int* count = counts[s].data();
      submit(
          stream(0, s), [count] { for_each_chunk(257, [&](int64_t i) { ++count[i]; }); },
          1 + (round + s) % 6);
    }
  }
  for (int s = 0; s < 3; ++s) {
    stream(0, s).synchronize();
    CHECK(counts[s] == std::vector<int>(257, 200));
  }
}

TEST(a_launch_gets_the_threads_it_asks_for) {
  for (const int threads : {4, 2}) {
    std::mutex mutex;
    std::set<std::thread::id> seen;
    std::atomic<int> arrived = 0;
    const auto chunk = [&](int64_t) {
      CHECK(parallel_width() == 1);
      ++arrived;
      while (arrived < threads) std::this_thread::yield();
      std::this_thread::sleep_for(1ms);
      const std::lock_guard lock(mutex);
      seen.insert(std::this_thread::get_id());
    };
    submit(stream(0, 0), [&] { for_each_chunk(32, chunk); }, threads);
    stream(0, 0).synchronize();
    CHECK(seen.size() == static_cast<size_t>(threads));
  }
}

TEST(an_error_crosses_from_a_helper_to_the_host) {
  const auto kernel = [] {
    const auto owner = std::this_thread::get_id();
    std::atomic<bool> thrown = false;
    for_each_chunk(2, [&](int64_t) {
      if (std::this_thread::get_id() != owner) {
        thrown = true;
        throw std::out_of_range("helper");
      }
      while (!thrown) std::this_thread::yield();
    });
  };
  submit(stream(0, 0), kernel, 2);
  const auto error = caught<KernelError>([] { stream(0, 0).synchronize(); });
  CHECK(error && error->what() == std::string("test::op: helper"));
}

TEST(a_hook_can_abandon_a_wait) {
  static std::atomic<int> asleep = 0;
  static std::atomic<bool> interrupts = true;
  configure({}, {[] { return ++asleep, static_cast<void*>(&asleep); }, [](void*) { --asleep; },
                 [] { return interrupts.load(); }});
  Gate gate;
  gate.hold(stream(0, 0));
  CHECK(caught<Interrupted>([] { stream(0, 0).synchronize(); }) && asleep == 0);
  interrupts = false;
  gate.open = true;
  stream(0, 0).synchronize();
}

TEST(segments_never_overlap_and_all_come_back) {
  constexpr size_t kCapacity = 32 * Memory::kGranule;
  Memory arena({.devices = 2, .capacity = kCapacity});
  std::mt19937 random(0);
  std::map<DevicePtr, size_t> live;
  size_t used = 0;
  for (int step = 0; step < 500; ++step) {
    const size_t bytes = (1 + random() % 6) * Memory::kGranule;
    const auto segment = arena.allocate(1, bytes);
    CHECK(segment.has_value() == (used + bytes <= kCapacity));
    if (segment) {
      CHECK(arena.device_of(*segment) == 1 && arena.device_of(*segment + (bytes - 1)) == 1);
      arena.translate(*segment)[bytes - 1] = std::byte{1};
      const auto it = live.emplace(*segment, bytes).first;
      CHECK(std::next(it) == live.end() || *segment + bytes <= std::next(it)->first);
      CHECK(it == live.begin() || std::prev(it)->first + std::prev(it)->second <= *segment);
      used += bytes;
    } else {
      const auto victim = std::next(live.begin(), random() % live.size());
      arena.free(victim->first);
      used -= victim->second;
      live.erase(victim);
    }
    CHECK(arena.room(1) == kCapacity - used && arena.room(0) == kCapacity);
  }
  for (const auto& [segment, bytes] : live) arena.free(segment);
  CHECK(arena.allocate(1, kCapacity) &&
        !arena.device_of(DevicePtr{reinterpret_cast<uintptr_t>(&used)}));
}

// A stand-in for /proc and /sys, from paths and their contents.
HostMemory host_with(const std::map<std::string, std::string>& files) {
  static const std::string root = std::getenv("SCRATCH");
  std::filesystem::remove_all(root + "/proc"), std::filesystem::remove_all(root + "/sys");
  for (const auto& [path, text] : files) {
    std::filesystem::create_directories(std::filesystem::path(root + path).parent_path());
    std::ofstream(root + path) << text;
  }
  return HostMemory(root);
}

TEST(a_control_group_with_colons_and_its_ancestors_limit_the_memory) {
  const HostMemory host = host_with({
      {"/proc/meminfo", "MemTotal: 9 kB\nMemAvailable:   5 kB\nSwapFree: 1 kB\n"},
      {"/proc/self/cgroup", "0::/pods/a.slice:cri:b\n"},
      {"/proc/self/mountinfo", "9 8 0:7 / /sys/my\\040groups rw shared:4 - cgroup2 cgroup2 rw\n"},
      {"/sys/my groups/pods/memory.max", "9000\n"},
      {"/sys/my groups/pods/memory.current", "8000\n"},
      {"/sys/my groups/pods/memory.stat", "inactive_file 300\nactive_file 20\n"},
      {"/sys/my groups/pods/a.slice:cri:b/memory.max", "7000\n"},
  });
  CHECK(host.total() == 7000 && host.available() == 1320);
}

TEST(controllers_that_are_mounted_together_limit_the_memory) {
  const HostMemory host = host_with({
      {"/proc/self/cgroup", "5:pids:/x\n4:cpu,memory,io:/box/job\n"},
      {"/proc/self/mountinfo", "9 8 0:7 /box /sys/cpu,memory rw - cgroup cgroup rw,cpu,memory\n"},
      {"/sys/cpu,memory/job/memory.limit_in_bytes", "5000\n"},
      {"/sys/cpu,memory/job/memory.usage_in_bytes", "1000\n"},
  });
  CHECK(host.total() == 5000 && host.available() == 4000);
}

TEST(without_a_limit_the_machine_counts) {
  const HostMemory host = host_with({
      {"/proc/meminfo", "MemAvailable:   5 kB\nSwapFree: 1 kB\n"},
      {"/proc/self/cgroup", "0::/\n"},
      {"/proc/self/mountinfo", "9 8 0:7 / /sys/groups rw - cgroup2 cgroup2 rw\n"},
      {"/sys/groups/memory.max", "max\n"},
  });
  CHECK(host.total() == os::physical_memory() && host.available() == 6 * 1024);
}

TEST(a_standstill_waits_for_a_kernel_that_needs_one_it_holds_back) {
  static std::atomic<bool> has_begun, may_end, is_inside;
  submit(stream(0, 1), [] {
    is_inside = has_begun = true;
    poll_until([] { return may_end.load(); });
    is_inside = false;
  });
  poll_until([] { return has_begun.load(); });
  const std::jthread later([] {
    std::this_thread::sleep_for(5ms);
    submit(stream(0, 2), [] { may_end = true; });
  });
  bool has_acted = false;
  in_standstill([&] { has_acted = !is_inside; });
  CHECK(has_acted);
}

TEST(the_host_cannot_read_a_device_address) {
  const DevicePtr segment = *memory().allocate(0, Memory::kGranule);
  // The kernel reports an unreadable buffer, where a load would end the process.
  int ends[2];
  CHECK(pipe(ends) == 0);
  CHECK(write(ends[1], memory().translate(segment), 1) == 1);
  CHECK(write(ends[1], reinterpret_cast<void*>(segment), 1) == -1 && errno == EFAULT);
}

TEST(a_fork_is_bad_only_after_the_start) {
  CHECK(in_child([] { return !started() && memory().allocate(0, Memory::kGranule); }) == 0);
  start();
  CHECK(in_child(
            [] { return in_bad_fork() && caught<std::runtime_error>([] { stream(0, 0); }); }) == 0);
  CHECK(!in_bad_fork());
}

TEST(the_process_exits_with_work_queued) {
  for (int i = 0; i < 1000; ++i) {
    submit(
        stream(0, 0), [] { for_each_chunk(4, [](int64_t) { std::this_thread::sleep_for(1s); }); },
        2);
  }
  CHECK(!stream(0, 0).mark().reached());
}

// Queues far more foreign calls than could finish, and returns once the first has begun.
const std::atomic<bool>& start_foreign_calls() {
  static std::atomic<bool> inside;
  prepare_foreign_calls();
  for (int i = 0; i < 2000; ++i) {
    submit(stream(0, 0), [] {
      enter_foreign_call();
      inside = true;
      std::this_thread::sleep_for(100ms);
      inside = false;
      leave_foreign_call();
    });
  }
  while (!inside) std::this_thread::yield();
  return inside;
}

TEST(a_fork_waits_for_the_running_foreign_call) {
  static const std::atomic<bool>& inside = start_foreign_calls();
  CHECK(in_child([] { return !inside; }) == 0);
  while (!inside) std::this_thread::yield();
}

TEST(an_exit_waits_for_the_running_foreign_call_and_starts_no_more) {
  static const std::atomic<bool>* inside;
  std::atexit([] {  // A library's destructor.
    for (int i = 0; i < 100; ++i) {
      CHECK(!*inside);
      std::this_thread::sleep_for(1ms);
    }
  });
  inside = &start_foreign_calls();
}

TEST(a_helper_leaves_its_kernel_for_one_of_high_priority) {
  static std::atomic<int> plain_threads, urgent_threads;
  // Its chunks last until the urgent kernel has had both threads, so it must have had the helper.
  const auto plain = [] {
    for_each_chunk(20'000, [](int64_t) {
      thread_local const int counted = ++plain_threads;
      if (counted && urgent_threads < 2) std::this_thread::sleep_for(1ms);
    });
    CHECK(urgent_threads == 2);
  };
  const auto urgent = [] {
    for_each_chunk(2, [](int64_t) {
      for (++urgent_threads; urgent_threads < 2;) std::this_thread::yield();
    });
  };
  submit(stream(0, 1), plain, 2);
  while (plain_threads < 2) std::this_thread::yield();
  submit(stream(0, kUrgent), urgent, 2);
  drain();
}

TEST(footprints_and_byte_sets_agree_with_lists_of_bytes) {
  static std::byte memory[4096];
  std::mt19937 random(0);
  const auto draw = [&] {
    int64_t sizes[3], strides[3];
    for (int dim = 0; dim < 3; ++dim) sizes[dim] = 1 + random() % 5, strides[dim] = random() % 24;
    const auto item = static_cast<uint8_t>(1 << random() % 4);
    const Operand operand{memory + random() % 200, sizes, strides, 3, {}, item, Access::Read};
    std::set<std::byte*> bytes;
    for (int64_t i = 0; i < operand.numel() * item; ++i) {
      int64_t rest = i / item, offset = 0;
      for (int dim = 0; dim < 3; rest /= sizes[dim++]) offset += rest % sizes[dim] * strides[dim];
      bytes.insert(operand.bytes + offset * item + i % item);
    }
    return std::pair(Footprint(operand), bytes);
  };
  int overlaps = 0;
  for (int round = 0; round < 1000; ++round) {
    const auto [a, in_a] = draw();
    const auto [b, in_b] = draw();
    std::set<std::byte*> only_in_b, gaps;
    std::ranges::set_difference(in_b, in_a, std::inserter(only_in_b, only_in_b.end()));
    const bool shared = only_in_b != in_b;
    CHECK(a.overlaps(b) == shared);
    overlaps += shared;

    checker::ByteSet set({memory, std::end(memory)});
    set.assign(a, true);
    CHECK(set.has_any(b) == shared && set.has_all(b) == only_in_b.empty());
    set.for_each_gap(b, [&](Range gap) {
      while (gap.begin < gap.end) gaps.insert(gap.begin++);
    });
    CHECK(gaps == only_in_b);
    set.assign(b, false);
    CHECK(!set.has_any(b) && set.has_any(a) == !std::ranges::includes(in_b, in_a));
  }
  CHECK(overlaps > 100 && overlaps < 900);
}

TEST(threads_share_the_checker_and_a_graph) {
  static constexpr Kernel kAdd{"Add", [](const Launch& l) { ++*l.operands[0].data<int>(); }};
  checker::Checker::instance().enable();
  const auto work = [](int index) {
    int count = 0;
    const Operand operand{reinterpret_cast<std::byte*>(&count), {}, {}, 0, {}, 4, Access::Update};
    Stream& queue = stream(0, index);
    const auto capture = Capture::begin(queue, MAPDRV_CAPTURE_RELAXED);
    driver::submit(queue, {&kAdd, "test::add", 0, 1, {&operand, 1}, {}});
    const std::shared_ptr<Graph> graph = capture->end();
    for (int i = 0; i < 1000; ++i) driver::submit(queue, Replay{graph, {}});
    const Point end = end_of(queue);
    synchronize({&end, 1});
    CHECK(count == 1000);
  };
  const std::jthread first(work, 1), second(work, 2);
}

TEST(sizes_are_printed) {
  CHECK(format_size(1023) == "1023 bytes" && format_size(size_t{3} << 29) == "1.50 GiB");
  CHECK(format_size(SIZE_MAX) == "16.00 EiB");
}

// Faults that a working sanitizer must report.

TEST(planted_race) {
  static int value;
  // Relaxed, so that the two writes follow each other in time and yet nothing orders them.
  static std::atomic<bool> written;
  submit(stream(0, 1), [] { ++value, written.store(true, std::memory_order_relaxed); });
  while (!written.load(std::memory_order_relaxed)) std::this_thread::yield();
  ++value;
}

TEST(planted_use_after_free) {
  Gate gate;
  gate.hold(stream(0, 0));
  auto value = std::make_unique<int>();
  submit(stream(0, 0), [raw = value.get()] { ++*raw; });
  value.reset();
  gate.open = true;
  stream(0, 0).synchronize();
}

}  // namespace
}  // namespace mapdev::driver

int main(int, char** arguments) {
  mapdev::driver::configure({.devices = 2, .capacity = 64 << 20}, {});
  mapdev::driver::tests().at(arguments[1])();
}
