#include "driver/driver.h"

#include "driver/os.h"
#include "driver/settings.h"

namespace mapdev::driver {
namespace {

struct State {
  Memory memory{settings().devices, settings().memory};
  std::mutex creation_mutex;
  std::atomic<Stream*> streams[kMaxDevices][kStreamsPerDevice] = {};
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
    if (!slot) slot = new Stream("mapdev:" + std::to_string(device) + "/" + std::to_string(index));
  }
  return *slot;
}

std::vector<Mark> marks(int device) {
  std::vector<Mark> ends;
  for (Stream* stream : state().streams[device]) {
    if (stream) ends.push_back(stream->mark());
  }
  return ends;
}

}  // namespace mapdev::driver
