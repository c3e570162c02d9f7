#include "driver/shared_event.h"

#include "driver/host_wait.h"
#include "driver/stream.h"

namespace mapdev::driver {
namespace {

// The file has the latest number, and then a ring of outcomes: twice a number, plus 1 for a
// failure.
constexpr size_t kLatest = 0;

size_t outcome_offset(uint64_t number) {
  constexpr uint64_t kOutcomesKept = 1 << 16;
  return sizeof(uint64_t) * (1 + number % kOutcomesKept);
}

}  // namespace

uint64_t SharedEvent::latest() const { return file_.load(kLatest); }

uint64_t SharedEvent::begin_record() {
  using enum os::SharedFile::Lock;
  const std::lock_guard lock(mutex_);
  poll_until([&] { return file_.try_lock(kLatest, Exclusive); });
  const uint64_t number = latest() + 1;
  poll_until([&] { return file_.try_lock(number, Exclusive); });
  file_.store(kLatest, number);
  file_.unlock(kLatest);
  return number;
}

void SharedEvent::end_record(uint64_t number, bool has_failed) {
  file_.store(outcome_offset(number), 2 * number + has_failed);
  file_.unlock(number);
}

void SharedEvent::check_outcome(uint64_t number) const {
  const uint64_t outcome = file_.load(outcome_offset(number));
  if (outcome < 2 * number) {
    throw KernelError("The process that recorded an event ended before its work did.", false);
  }
  if (outcome == 2 * number + 1) {
    throw KernelError("A kernel failed in the process that recorded an event, before it.", false);
  }
}

}  // namespace mapdev::driver
