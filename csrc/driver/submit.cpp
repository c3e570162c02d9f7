#include "driver/submit.h"

#include "driver/driver.h"
#include "driver/host_wait.h"
#include "driver/thread_pool.h"

namespace mapdev::driver {
namespace {

bool is_observed() { return checker::is_enabled() || tracer.load(std::memory_order_relaxed); }

std::shared_ptr<Timing> timing_for(const Stream& stream, const Launch& launch) {
  const Tracer trace = tracer;
  return trace ? trace(stream, launch) : nullptr;
}

void enqueue_observed(Stream& stream, const Launch& launch, const Origin& origin) {
  const auto enqueue = [&](const Launch& it) { return stream.launch(it, timing_for(stream, it)); };
  if (checker::is_enabled()) return checker::launch(launch, origin, enqueue);
  enqueue(launch);
}

// Submits the steps as they were captured, so that the observers need know nothing of graphs.
void replay_step_by_step(Stream& first_stream, const Replay& replay) {
  const char* const site = checker::is_enabled() ? current_site() : "";
  const std::vector<Graph::Step>& steps = replay.graph->steps();
  std::map<size_t, Point> signals;
  Record scratch;
  for (size_t i = 0; i < steps.size(); ++i) {
    const auto& [lane, what] = steps[i];
    Stream& stream = lane == 0 ? first_stream : branch_stream(first_stream.device(), lane - 1);
    if (const auto* node = std::get_if<Graph::Node>(&what)) {
      const Launch& launch = node->bind(replay.bindings, scratch);
      enqueue_observed(stream, launch, {launch.op, node->site, site});
    } else if (const auto* wait = std::get_if<Graph::Wait>(&what)) {
      wait_for(stream, signals.at(wait->signal));
    } else if (const auto* buffer = std::get_if<Graph::Allocation>(&what)) {
      if (buffer->is_temporary && checker::is_enabled()) {
        checker::allocated_in_replay(buffer->range, buffer->origin);
      }
    } else {
      signals[i] = end_of(stream);
    }
  }
}

bool is_reached(const Point& point) {
  return point.foreign ? point.foreign->is_over(point.number) : point.mark.reached();
}

void check_host_may_wait(const Point& point) {
  start();  // A mark that crossed a fork would never be reached.
  if (point.capture) point.capture->refuse_host_wait();
  Capture::check_host_may_wait();
}

}  // namespace

std::atomic<Tracer> tracer = nullptr;

void submit(Stream& stream, const Launch& launch) {
  if (!Capture::is_any_underway() && !is_observed()) [[likely]] {
    stream.launch(launch);
  } else if (const auto capture = Capture::of(stream)) {
    capture->add_launch(stream, launch, current_site());
  } else {
    enqueue_observed(stream, launch, {launch.op, checker::is_enabled() ? current_site() : ""});
    if (checker::is_enabled()) checker::raise_findings();
  }
}

void submit(Stream& stream, Replay replay) {
  if (const auto capture = Capture::of(stream)) capture->refuse("Replaying a graph");
  if (!is_observed()) return stream.replay(std::move(replay));
  replay_step_by_step(stream, replay);
  if (checker::is_enabled()) checker::raise_findings();
}

void execute_after(Stream& stream, const Launch& launch) {
  const std::shared_ptr<Timing> timing = timing_for(stream, launch);
  if (timing) timing->started = Clock::now();
  execute(launch);
  if (timing) timing->queued = timing->ended = Clock::now();
  if (!checker::is_enabled()) return;
  checker::ran_on_host(stream, launch.operands, {launch.op, current_site()});
  checker::raise_findings();
}

Point end_of(Stream& stream) {
  if (auto capture = Capture::of(stream)) {
    return {.capture = capture, .signal = capture->add_signal(stream)};
  }
  const Mark mark = stream.mark();
  if (!checker::is_enabled()) return {mark};
  return {mark, std::make_shared<checker::VectorClock>(checker::past_of(mark))};
}

void wait_for(Stream& stream, const Point& point) {
  if (point.capture) return point.capture->add_wait(stream, point.signal);
  if (!point.mark.stream && !point.foreign) return;
  if (const auto capture = Capture::of(stream)) {
    capture->refuse("Waiting for work outside the capture");
  }
  stream.wait_for(point.mark);
  if (point.foreign) {
    stream.call([point] {
      poll_until([&] { return is_reached(point); });
      point.foreign->check_outcome(point.number);
    });
  }
  if (point.past) checker::stream_waited(stream, *point.past);
}

void synchronize(std::span<const Point> points) {
  for (const Point& point : points) check_host_may_wait(point);
  for (const Point& point : points) {
    point.mark.wait();
    if (point.foreign) host_wait_until([&] { return is_reached(point); });
    if (point.past) checker::host_waited(*point.past);
  }
  // As on one stream, the first error speaks for all.
  std::exception_ptr first;
  for (const Point& point : points) {
    try {
      point.mark.synchronize();
      if (point.foreign) point.foreign->check_outcome(point.number);
    } catch (const KernelError&) {
      if (!first) first = std::current_exception();
    }
  }
  if (first) std::rethrow_exception(first);
  if (checker::is_enabled()) checker::raise_findings();
}

bool query(const Point& point) {
  check_host_may_wait(point);
  if (!is_reached(point)) return false;
  synchronize({&point, 1});
  return true;
}

}  // namespace mapdev::driver
