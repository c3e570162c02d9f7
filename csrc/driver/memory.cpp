#include "driver/memory.h"

#include <algorithm>
#include <stdexcept>

#include "driver/os.h"
#include "driver/settings.h"

namespace mapdev::driver {
namespace {

size_t whole_granules(size_t bytes) { return bytes / Memory::kGranule * Memory::kGranule; }

}  // namespace

Memory::Memory(int devices, std::optional<size_t> capacity)
    : capacity_(capacity.value_or(os::usable_memory())), arenas_(devices) {
  // Addresses are free, and spare ones keep scattered segments from blocking a large one.
  range_ = whole_granules(4 * capacity_);
  // Under `ulimit -v` they are not. The host keeps half of them, unless a capacity was asked for.
  const size_t needed = capacity ? whole_granules(*capacity) : kGranule;
  if (const auto left = os::address_space_left()) {
    range_ = std::clamp(whole_granules(*left / 2 / (2 * devices)), needed, range_);
  }

  std::byte* start;
  while (!(start = os::reserve(2 * range_ * devices + kGranule))) {
    if (range_ == needed) {
      throw std::runtime_error("mapdev cannot reserve " + format_size(2 * needed * devices) +
                               " of address space, twice the capacity of its devices. Lower "
                               "MAPDEV_MEMORY or MAPDEV_DEVICES, or raise `ulimit -v`.");
    }
    range_ = std::max(whole_granules(range_ / 2), needed);
  }
  if (!capacity) capacity_ = std::min(capacity_, range_);

  base_ = DevicePtr{whole_granules(reinterpret_cast<uintptr_t>(start) + kGranule - 1)};
  for (int device = 0; device < devices; ++device) {
    arenas_[device].gaps[base_ + device * range_] = range_;
  }
}

std::optional<DevicePtr> Memory::allocate(int device, size_t bytes) {
  const std::lock_guard lock(mutex_);
  Arena& arena = arenas_[device];
  if (bytes > capacity_ - arena.used) return std::nullopt;
  const auto gap = std::ranges::find_if(arena.gaps, [&](auto& it) { return it.second >= bytes; });
  if (gap == arena.gaps.end() || !os::commit(translate(gap->first), bytes)) return std::nullopt;

  const auto [start, length] = *gap;
  arena.gaps.erase(gap);
  if (length > bytes) arena.gaps[start + bytes] = length - bytes;
  arena.used += bytes;
  segments_[start] = std::make_shared<size_t>(bytes);
  return start;
}

void Memory::free(DevicePtr segment, size_t bytes) {
  os::decommit(translate(segment), bytes);

  const std::lock_guard lock(mutex_);
  Arena& arena = arenas_[*device_of(segment)];
  arena.used -= bytes;
  segments_.erase(segment);
  const auto absorb_next = [&](auto gap) {
    const auto next = std::next(gap);
    if (next == arena.gaps.end() || gap->first + gap->second != next->first) return;
    gap->second += next->second;
    arena.gaps.erase(next);
  };
  const auto gap = arena.gaps.emplace(segment, bytes).first;
  absorb_next(gap);
  if (gap != arena.gaps.begin()) absorb_next(std::prev(gap));
}

std::weak_ptr<void> Memory::watch(DevicePtr ptr) const {
  const std::lock_guard lock(mutex_);
  const auto after = segments_.upper_bound(ptr);
  if (after == segments_.begin()) return {};
  const auto& [start, size] = *std::prev(after);
  return ptr < start + *size ? size : nullptr;
}

size_t Memory::used(int device) const {
  const std::lock_guard lock(mutex_);
  return arenas_[device].used;
}

std::optional<int> Memory::device_of(DevicePtr ptr) const {
  const uintptr_t offset = static_cast<uintptr_t>(ptr) - static_cast<uintptr_t>(base_);
  if (offset >= range_ * arenas_.size()) return std::nullopt;
  return static_cast<int>(offset / range_);
}

}  // namespace mapdev::driver
