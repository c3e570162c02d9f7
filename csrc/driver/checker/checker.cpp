#include "driver/checker/checker.h"

#include <set>
#include <utility>

#include "driver/checker/reports.h"

namespace mapdev::driver::checker {
namespace {

struct Checker {
  std::mutex mutex;
  uint64_t serial = 0;
  Races races;
  VectorClock told;
  Allocations allocations;
  // A mirror stays until its buffer is unmapped, as queued copies may use it until then.
  std::map<const std::byte*, Mirror> mirrors;
  std::set<Mirror*> busy_mirrors;
  std::string finding;

  // Later findings are mostly consequences of the first.
  void report(std::string text) {
    if (finding.empty()) finding = std::move(text);
  }
  void report(const std::optional<Transfer>& changed) {
    if (changed) report(report_changed(*changed));
  }

  Mirror* mirror_of(const std::byte* address) {
    const auto after = mirrors.upper_bound(address);
    if (after == mirrors.begin()) return nullptr;
    Mirror& mirror = std::prev(after)->second;
    return address < mirror.buffer().end ? &mirror : nullptr;
  }

  void check(Mark mark, Operands operands, const Origin& origin, bool is_queued) {
    ++serial;
    for (const Operand& operand : operands) {
      if (!has_footprint(operand)) continue;
      Touch touch{Footprint(operand), is_written(operand.access), mark, serial, origin};
      if (const Touch* earlier = races.find_race(touch)) {
        const Allocation* allocation = allocations.find(operand.bytes);
        const bool is_reuse = allocation && allocation->serial > earlier->serial;
        report(is_reuse ? report_reuse(*earlier, touch, *allocation)
                        : report_race(*earlier, touch));
      }
      if (is_queued) races.add(std::move(touch));
    }
    if (const Allocation* allocation = allocations.find_unwritten_input(operands)) {
      report(report_unwritten(*allocation, *mark.stream, origin));
    }
    allocations.note_writes(operands);
  }
};

// Holds the lock for as long as it lives.
class Locked {
 public:
  Checker* operator->() const { return &instance(); }

 private:
  static Checker& instance() {
    static Checker& checker = *new Checker;  // Never destroyed: see driver.h.
    return checker;
  }

  const std::lock_guard<std::mutex> lock_{instance().mutex};
};

}  // namespace

std::atomic<int> enablings = 0;
void (*throw_hazard)(const std::string&) = [](const std::string& report) {
  throw std::runtime_error(report);
};

void enable() {
  const Locked checker;
  if (enablings++ > 0) return;
  // Launches and frees have gone by unseen.
  checker->races = {};
  checker->allocations = {};
  checker->finding.clear();
}

void disable() { --enablings; }

std::string take_finding() { return std::exchange(Locked()->finding, {}); }

void raise_findings() {
  const std::string report = take_finding();
  if (!report.empty()) throw_hazard(report);
}

void launch(Launch launch, const Origin& origin,
            const std::function<Mark(const Launch&)>& enqueue) {
  const Operands operands = launch.operands;
  std::vector<Operand> redirected;
  std::vector<std::pair<Mirror*, const Operand*>> transfers;
  if (const Locked checker; !checker->mirrors.empty()) {
    redirected.assign(operands.begin(), operands.end());
    launch.operands = redirected;
    for (size_t i = 0; i < operands.size(); ++i) {
      Mirror* mirror = has_footprint(operands[i]) ? checker->mirror_of(operands[i].bytes) : nullptr;
      if (!mirror) continue;
      checker->report(mirror->redirect(redirected[i]));
      transfers.emplace_back(mirror, &operands[i]);
    }
  }
  // A full queue blocks, and nothing that waits may hold the lock.
  const Mark mark = enqueue(launch);

  const Locked checker;
  checker->check(mark, operands, origin, /*is_queued=*/true);
  for (const auto& [mirror, operand] : transfers) {
    mirror->add({Footprint(*operand), mark, origin}, is_written(operand->access));
    checker->busy_mirrors.insert(mirror);
  }
}

void ran_on_host(Stream& stream, Operands operands, const Origin& origin) {
  Locked()->check(stream.mark(), operands, origin, /*is_queued=*/false);
}

VectorClock past_of(Mark end_of_stream) { return Locked()->races.past_of(end_of_stream); }

void stream_waited(Stream& stream, const VectorClock& past) {
  Locked()->races.stream_waited(stream, past);
}

void host_waited(const VectorClock& past) {
  const Locked checker;
  checker->races.host_waited(past);
  std::erase_if(checker->busy_mirrors, [&](Mirror* mirror) {
    checker->report(mirror->settle(checker->races.known_to_host()));
    return mirror->is_idle();
  });
}

void told_other_processes(const VectorClock& past) { Locked()->told.advance(past); }

std::shared_ptr<const VectorClock> known_to_other_processes() {
  return is_enabled() ? std::make_shared<VectorClock>(Locked()->told) : nullptr;
}

void allocated(Range range, const Origin& origin) {
  const Locked checker;
  checker->allocations.add({range, ++checker->serial, origin});
}

// It is as old as the graph, so a race with another replay is no fault of the allocator's.
void allocated_in_replay(Range range, const Origin& origin) {
  Locked()->allocations.add({range, /*serial=*/0, origin});
}

void freed(Range range, std::span<const Mark> recorded_uses) {
  const Locked checker;
  checker->allocations.remove(range);
  if (recorded_uses.empty()) return;
  VectorClock awaited;
  for (const Mark use : recorded_uses) awaited.advance(checker->races.past_of(use));
  checker->races.forget(range, &awaited);
}

void unmapped(Range range) {
  const Locked checker;
  checker->allocations.remove(range);
  checker->races.forget(range);
}

void shared(Range range) { Locked()->allocations.remove(range); }

const char* allocation_site(const std::byte* address) {
  const Locked checker;
  const Allocation* allocation = is_enabled() ? checker->allocations.find(address) : nullptr;
  return allocation ? allocation->origin.site : "";
}

void watch_pinned(Range buffer) { Locked()->mirrors.try_emplace(buffer.begin, buffer); }

bool has_transfers() { return !Locked()->busy_mirrors.empty(); }

bool has_transfers(const std::byte* address) {
  const Locked checker;
  const Mirror* mirror = checker->mirror_of(address);
  return mirror && !mirror->is_idle();
}

void host_writes(const Footprint& bytes, const Origin& origin, bool writes_all) {
  const Locked checker;
  if (Mirror* mirror = checker->mirror_of(bytes.bounds().begin)) {
    checker->report(mirror->note_host_write(bytes, origin, writes_all));
  }
}

void pinned_freed(Range buffer) {
  const Locked checker;
  checker->races.forget(buffer);
  if (Mirror* mirror = checker->mirror_of(buffer.begin)) {
    checker->report(mirror->reset());
    checker->busy_mirrors.erase(mirror);
  }
}

void pinned_unmapped(Range buffer) {
  const Locked checker;
  checker->busy_mirrors.erase(checker->mirror_of(buffer.begin));
  checker->mirrors.erase(buffer.begin);
}

}  // namespace mapdev::driver::checker
