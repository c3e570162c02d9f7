#include "driver/driver.h"

#include "driver/checker/checker.h"
#include "driver/os.h"
#include "driver/settings.h"

namespace mapdev::driver {
namespace {

constexpr int kBranchStreams = 16;

struct State {
  Memory memory{settings().devices, settings().memory};
  std::mutex creation_mutex;
  std::atomic<Stream*> streams[kMaxDevices][kStreamsPerDevice + kBranchStreams] = {};
};

std::atomic<bool> has_started = false, forked = false;

State& state() {
  if (forked) {
    throw std::runtime_error(
        "Cannot re-initialize mapdev in forked subprocess. To use mapdev with multiprocessing, "
        "you must use the 'spawn' start method");
  }
  static State& instance = *[] {
    State* created = new State;
    os::on_fork_in_child([] { forked = true; });
    if (settings().check) checker::enable();
    has_started = true;
    return created;
  }();
  return instance;
}

}  // namespace

void start() { state(); }
bool started() { return has_started; }
bool in_bad_fork() { return forked; }

Memory& memory() { return state().memory; }

Stream& stream(int device, int index) {
  std::atomic<Stream*>& slot = state().streams[device][index];
  if (!slot) {
    const std::lock_guard lock(state().creation_mutex);
    if (!slot) slot = new Stream(device, index);
  }
  return *slot;
}

Stream& branch_stream(int device, int branch) {
  return stream(device, kStreamsPerDevice + branch % kBranchStreams);
}

std::vector<Stream*> streams(int device) {
  std::vector<Stream*> used;
  for (Stream* stream : state().streams[device]) {
    if (stream) used.push_back(stream);
  }
  return used;
}

Frontier::Frontier() {
  for (int device = 0; device < settings().devices; ++device) {
    for (Stream* stream : streams(device)) ends.push_back(stream->mark());
  }
}

bool Frontier::reached() const { return std::ranges::all_of(ends, &Mark::reached); }

void drain() {
  const Frontier frontier;
  for (const Mark& end : frontier.ends) end.wait();
}

}  // namespace mapdev::driver
