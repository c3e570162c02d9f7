// Times the phases of a DDP step on the device, for DDP's own statistics. Without a timer for its
// device, DDP warns.
#include <c10/core/Event.h>

#include <torch/csrc/distributed/c10d/reducer_timer.hpp>

#include "runtime/device.h"

namespace c10d {
namespace {

class MapdevTimer final : public Timer {
 public:
  explicit MapdevTimer(c10::Device device) : device_(device) {}

  void record(Event event) override {
    Timer::record(event);
    events_.try_emplace(event, device_.type(), c10::EventFlag::BACKEND_DEFAULT)
        .first->second.record(mapdev::runtime::current_stream(device_.index()));
  }

  std::optional<int64_t> measureDifference(Event start, Event end) override {
    if (!events_.contains(start) || !events_.contains(end)) return std::nullopt;
    const c10::Event &first = events_.at(start), &last = events_.at(end);
    first.synchronize();
    last.synchronize();
    // A step that skips a phase leaves an earlier step's end.
    const double milliseconds = first.elapsedTime(last);
    return milliseconds < 0 ? std::nullopt : std::optional<int64_t>(milliseconds * 1e6);
  }

 private:
  const c10::Device device_;
  std::map<Event, c10::Event> events_;
};

C10_REGISTER_TYPED_CLASS(TimerRegistry, c10::kPrivateUse1, MapdevTimer)

}  // namespace
}  // namespace c10d
