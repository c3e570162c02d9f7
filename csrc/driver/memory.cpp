#include "driver/memory.h"

#include <algorithm>
#include <stdexcept>

#include "driver/packed_copies.h"
#include "driver/sizes.h"
#include "driver/standstill.h"

namespace mapdev::driver {
namespace {

size_t whole_granules(size_t bytes) { return bytes / Memory::kGranule * Memory::kGranule; }

}  // namespace

Memory::Memory(const mapdrv_card& card)
    : capacity_(card.capacity ? card.capacity : host_.total()),
      context_(card.context),
      is_dry_(card.is_dry),
      arenas_(card.devices) {
  const int devices = card.devices;
  // Addresses are free. Spare ones serve reservations, and keep scattered segments from blocking a
  // large one.
  range_ = whole_granules(16 * capacity_);
  // Under `ulimit -v` they are not. The host keeps half of them, unless a capacity was asked for.
  const size_t needed = card.capacity ? whole_granules(capacity_) : kGranule;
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
  if (!card.capacity) capacity_ = std::min(capacity_, range_);

  all_ranges_ = range_ * devices;
  base_ = DevicePtr{whole_granules(reinterpret_cast<uintptr_t>(start) + kGranule - 1)};
  for (int device = 0; device < devices; ++device) {
    arenas_[device].gaps[base_ + device * range_] = range_;
  }
}

std::vector<std::pair<DevicePtr, size_t>> Memory::Segment::parts(DevicePtr start) const {
  if (kind == Kind::Allocated || kind == Kind::Scratch) return {{start, bytes}};
  std::vector<std::pair<DevicePtr, size_t>> runs;
  for (const auto& [granule, life] : granules) {
    if (runs.empty() || runs.back().first + runs.back().second != granule) {
      runs.emplace_back(granule, 0);
    }
    runs.back().second += kGranule;
  }
  return runs;
}

bool Memory::has_room(int device, size_t bytes) {
  const Arena& arena = arenas_[device];
  return context_ + arena.used - arena.scratch + bytes <= capacity_ && make_host_room(bytes);
}

bool Memory::make_host_room(size_t bytes) {
  if (bytes <= host_room(bytes)) return true;
  if (packed_bytes() == 0) return false;
  drop_all_packed_copies();
  return bytes <= host_room(bytes);
}

// A dry run writes a few bytes here and there, and each would cost it a huge page.
bool Memory::commit(DevicePtr start, size_t bytes) {
  return os::commit(translate(start), bytes, /*has_huge_pages=*/!is_dry_);
}

std::optional<DevicePtr> Memory::allocate(int device, size_t bytes, bool is_scratch) {
  const std::lock_guard lock(mutex_);
  const bool fits = is_scratch ? make_host_room(bytes) : has_room(device, bytes);
  const std::optional<DevicePtr> start = fits ? find_gap(device, bytes) : std::nullopt;
  if (!start || !commit(*start, bytes)) return std::nullopt;
  add_segment(*start, {bytes, is_scratch ? Segment::Kind::Scratch : Segment::Kind::Allocated});
  return start;
}

std::optional<DevicePtr> Memory::reserve(int device, size_t bytes) {
  const std::lock_guard lock(mutex_);
  // The rest is left for ordinary segments.
  if (arenas_[device].reserved + bytes > range_ / 4 * 3) return std::nullopt;
  const std::optional<DevicePtr> start = find_gap(device, bytes);
  if (start) add_segment(*start, {bytes, Segment::Kind::Reserved});
  return start;
}

Memory::Segment& Memory::reservation_of(DevicePtr start, size_t bytes, bool are_mapped) {
  if (const auto after = segments_.upper_bound(start); after != segments_.begin()) {
    const auto& [first, segment] = *std::prev(after);
    const auto& granules = segment->granules;
    if (segment->kind == Segment::Kind::Reserved && (offset_of(start) | bytes) % kGranule == 0 &&
        bytes <= segment->bytes && start + bytes <= first + segment->bytes &&
        std::distance(granules.lower_bound(start), granules.lower_bound(start + bytes)) ==
            static_cast<int64_t>(are_mapped ? bytes / kGranule : 0)) {
      return *segment;
    }
  }
  throw std::invalid_argument(std::string("These are not whole granules of a reservation, or ") +
                              (are_mapped ? "not all are mapped." : "some are mapped already."));
}

bool Memory::map(DevicePtr start, size_t bytes) {
  const std::lock_guard lock(mutex_);
  Segment& segment = reservation_of(start, bytes, /*are_mapped=*/false);
  const int device = *device_of(start);
  if (!has_room(device, bytes) || !commit(start, bytes)) return false;
  for (size_t done = 0; done < bytes; done += kGranule) {
    segment.granules[start + done] = std::make_shared<bool>();
  }
  segment.is_resident = false;
  arenas_[device].used += bytes;
  return true;
}

void Memory::unmap(DevicePtr start, size_t bytes) {
  const std::lock_guard lock(mutex_);
  Segment& segment = reservation_of(start, bytes, /*are_mapped=*/true);
  auto& granules = segment.granules;
  drop_packed_copies({translate(start), translate(start + bytes)});
  granules.erase(granules.lower_bound(start), granules.lower_bound(start + bytes));
  segment.file ? segment.file->discard(offset_of(start), bytes)
               : os::discard(translate(start), bytes);
  arenas_[*device_of(start)].used -= bytes;
}

DevicePtr Memory::import_segment(int device, os::SharedFile& file, size_t offset, size_t bytes) {
  const std::lock_guard lock(mutex_);
  const std::optional<DevicePtr> start = find_gap(device, bytes);
  if (!start) {
    throw std::runtime_error("mapdev has no addresses left for " + format_size(bytes) +
                             " from another process. Raise MAPDEV_MEMORY.");
  }
  file.map(offset, {translate(*start), bytes});
  add_segment(*start, {bytes, Segment::Kind::Imported});
  return *start;
}

size_t Memory::export_segment(DevicePtr start, os::SharedFile& file) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Segment> segment = segments_.at(start);
  if (segment->file) return offset_of(start);
  lock.unlock();
  in_standstill([&] {
    const std::lock_guard lock(mutex_);
    if (segment->file) return;
    // In pieces, so that a large segment is never held twice.
    constexpr size_t kPiece = 16 * kGranule;
    for (const auto& [part, bytes] : segment->parts(start)) {
      for (size_t done = 0; done < bytes; done += kPiece) {
        const std::span piece(translate(part + done), std::min(kPiece, bytes - done));
        file.write(offset_of(part + done), piece);
        file.map(offset_of(part + done), piece);
      }
    }
    if (segment->kind == Segment::Kind::Reserved) {
      // What is mapped later must be in the file too, so the file must reach to the end.
      const size_t last = offset_of(start + segment->bytes) - sizeof(uint64_t);
      file.store(last, file.load(last));
      file.map(offset_of(start), {translate(start), segment->bytes});
    }
    segment->file = &file;
    drop_packed_copies({translate(start), translate(start + segment->bytes)});
  });
  return offset_of(start);
}

std::optional<DevicePtr> Memory::find_gap(int device, size_t bytes) const {
  for (const auto& [start, length] : arenas_[device].gaps) {
    if (length >= bytes) return start;
  }
  return std::nullopt;
}

void Memory::add_segment(DevicePtr start, const Segment& segment) {
  Arena& arena = arenas_[*device_of(start)];
  const size_t length = arena.gaps.extract(start).mapped();
  if (length > segment.bytes) arena.gaps[start + segment.bytes] = length - segment.bytes;
  for (const auto& [part, bytes] : segment.parts(start)) arena.used += bytes;
  if (segment.kind == Segment::Kind::Scratch) arena.scratch += segment.bytes;
  if (segment.kind == Segment::Kind::Reserved) arena.reserved += segment.bytes;
  segments_[start] = std::make_shared<Segment>(segment);
}

size_t Memory::host_room() {
  const std::lock_guard lock(mutex_);
  return host_room(SIZE_MAX, /*reclaimable=*/packed_bytes());
}

bool Memory::has_host_room(size_t bytes) {
  const std::lock_guard lock(mutex_);
  return make_host_room(bytes);
}

bool Memory::can_spare_copy(const std::byte* source, size_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto after = segments_.upper_bound(untranslate(source));
  if (is_dry_ || after == segments_.begin()) return false;
  const Segment& segment = *std::prev(after)->second;
  const size_t ample = bytes + host_.total() / 8;
  return !segment.file && segment.kind != Segment::Kind::Imported && ample <= host_room(ample);
}

// The system gives a page when it is first touched, and kills the process if it has none. So what
// we have handed out and nothing has touched still counts as available there, and must not here.
size_t Memory::host_room(size_t enough, size_t reclaimable) {
  if (is_dry_) return enough;
  const auto minus = [](size_t a, size_t b) { return a - std::min(a, b); };
  size_t used = 0, untouched = 0;
  for (const Arena& arena : arenas_) used += arena.used;
  // Python and the kernels' scratch space need some too.
  const size_t total = host_.total(), spare = std::min(total / 32, size_t{256} << 20);
  const size_t available = minus(host_.available() + reclaimable, spare),
               unused = minus(total, used);
  if (std::min(unused, minus(available, used)) >= enough) return enough;

  for (const auto& [start, segment] : segments_) {
    if (segment->is_resident) continue;
    size_t missing = 0;
    for (const auto& [part, bytes] : segment->parts(start)) {
      missing += os::untouched_bytes(translate(part), bytes);
    }
    segment->is_resident = missing == 0;
    untouched += missing;
  }
  return std::min(unused, minus(available, untouched));
}

void Memory::free(DevicePtr segment) {
  std::unique_lock lock(mutex_);
  const Segment freed = *segments_.extract(segment).mapped();
  const size_t bytes = freed.bytes;
  lock.unlock();
  drop_packed_copies({translate(segment), translate(segment + bytes)});
  os::decommit(translate(segment), bytes);
  if (freed.file) freed.file->discard(offset_of(segment), bytes);

  lock.lock();
  Arena& arena = arenas_[*device_of(segment)];
  for (const auto& [part, length] : freed.parts(segment)) arena.used -= length;
  if (freed.kind == Segment::Kind::Scratch) arena.scratch -= bytes;
  if (freed.kind == Segment::Kind::Reserved) arena.reserved -= bytes;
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

std::optional<Memory::SegmentView> Memory::segment_of(DevicePtr ptr) const {
  const std::lock_guard lock(mutex_);
  const auto after = segments_.upper_bound(ptr);
  if (after == segments_.begin()) return std::nullopt;
  const auto& [start, segment] = *std::prev(after);
  if (ptr >= start + segment->bytes) return std::nullopt;
  SegmentView view{start, segment->bytes, segment->kind == Segment::Kind::Imported};
  if (segment->kind != Segment::Kind::Reserved) return view.life = segment, view;
  const auto granule = segment->granules.find(base_ + whole_granules(offset_of(ptr)));
  if (granule != segment->granules.end()) view.life = granule->second;
  return view;
}

std::optional<std::pair<DevicePtr, size_t>> Memory::mapped_part(DevicePtr ptr) const {
  const std::lock_guard lock(mutex_);
  const auto after = segments_.upper_bound(ptr);
  if (after == segments_.begin()) return std::nullopt;
  const auto& [start, segment] = *std::prev(after);
  const bool is_imported = segment->kind == Segment::Kind::Imported;
  for (const auto& part :
       is_imported ? std::vector{std::pair{start, segment->bytes}} : segment->parts(start)) {
    if (part.first <= ptr && ptr < part.first + part.second) return part;
  }
  return std::nullopt;
}

size_t Memory::room(int device) const {
  const std::lock_guard lock(mutex_);
  return capacity_ - context_ - (arenas_[device].used - arenas_[device].scratch);
}

}  // namespace mapdev::driver
