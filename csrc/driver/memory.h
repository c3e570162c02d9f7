// Device memory, in segments: cudaMalloc and cudaFree.
//
// A device address is not a host address. We reserve twice the range that we need, hand out
// addresses in the lower half, which always faults, and keep the data in the upper half. Host code
// that reads a device pointer therefore crashes, as it would on a GPU, and kernels pay nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "driver/host_memory.h"
#include "driver/mapdrv.h"
#include "driver/os.h"

namespace mapdev::driver {

// A type of its own, so that the compiler refuses to dereference one.
enum class DevicePtr : uintptr_t {};

inline DevicePtr operator+(DevicePtr ptr, size_t bytes) {
  return DevicePtr{static_cast<uintptr_t>(ptr) + bytes};
}

inline DevicePtr device_ptr(const void* address) {
  return DevicePtr{reinterpret_cast<uintptr_t>(address)};
}

class Memory {
 public:
  // Segments are whole huge pages.
  static constexpr size_t kGranule = MAPDRV_GRANULE;

  explicit Memory(const mapdrv_card& card);

  // Nothing if the device or the host is full. `bytes` is a multiple of kGranule.
  std::optional<DevicePtr> allocate(int device, size_t bytes, bool is_scratch = false);
  // A segment with no memory yet. Nothing if too few addresses are left.
  std::optional<DevicePtr> reserve(int device, size_t bytes);
  // For whole granules of such a segment. The first fails as allocate() does.
  bool map(DevicePtr start, size_t bytes);
  void unmap(DevicePtr start, size_t bytes);
  // Gives addresses to a segment that another process has shared. It takes none of the capacity.
  DevicePtr import_segment(int device, os::SharedFile& file, size_t offset, size_t bytes);
  // Moves a segment's contents into `file`, unless they are there, and returns their offset. Its
  // address stays. Memory does not start out like that, because a file gets no huge pages.
  size_t export_segment(DevicePtr segment, os::SharedFile& file);
  // No queued work may still use the segment.
  void free(DevicePtr segment);

  struct SegmentView {
    DevicePtr start;
    size_t bytes;
    bool is_imported;
    std::weak_ptr<void> life;  // Expires when `ptr` loses its memory.
  };
  std::optional<SegmentView> segment_of(DevicePtr ptr) const;
  // The start and length of the memory around `ptr`, within its segment.
  std::optional<std::pair<DevicePtr, size_t>> mapped_part(DevicePtr ptr) const;

  size_t capacity() const { return capacity_; }
  size_t room(int device) const;
  // What the host has left, for all devices together. Packed copies count as free.
  size_t host_room();
  // It gives up the packed copies, if that is what it takes.
  bool has_host_room(size_t bytes);
  // Whether this process alone can write to `source`, and the host has ample room for a copy.
  bool can_spare_copy(const std::byte* source, size_t bytes);

  // The device whose range holds `ptr`, if any does.
  std::optional<int> device_of(DevicePtr ptr) const {
    return holds(ptr) ? std::optional<int>(offset_of(ptr) / range_) : std::nullopt;
  }
  bool holds(DevicePtr ptr) const { return offset_of(ptr) < all_ranges_; }
  // The same for an address that kernels use.
  bool holds(const std::byte* bytes) const { return holds(untranslate(bytes)); }
  std::byte* translate(DevicePtr ptr) const {
    return reinterpret_cast<std::byte*>(ptr + all_ranges_);
  }
  // The reverse. Of a host address it makes one that no device holds.
  DevicePtr untranslate(const std::byte* bytes) const {
    return DevicePtr{reinterpret_cast<uintptr_t>(bytes) - all_ranges_};
  }

 private:
  struct Arena {
    std::map<DevicePtr, size_t> gaps;  // Unused addresses: start and length.
    size_t used = 0;
    size_t scratch = 0, reserved = 0;
  };

  struct Segment {
    size_t bytes;
    enum class Kind { Allocated, Scratch, Reserved, Imported } kind;
    bool is_resident = false;        // Whether all of its pages are known to exist.
    os::SharedFile* file = nullptr;  // Once it has been exported.
    // Of a reserved one, those that are mapped, each with its life.
    std::map<DevicePtr, std::shared_ptr<void>> granules = {};

    // The parts that have memory of ours, as starts and lengths.
    std::vector<std::pair<DevicePtr, size_t>> parts(DevicePtr start) const;
  };

  bool has_room(int device, size_t bytes);
  bool make_host_room(size_t bytes);
  bool commit(DevicePtr start, size_t bytes);
  // The reserved segment with these granules, which must all be mapped or all be not.
  Segment& reservation_of(DevicePtr start, size_t bytes, bool are_mapped);
  std::optional<DevicePtr> find_gap(int device, size_t bytes) const;
  void add_segment(DevicePtr start, const Segment& segment);
  size_t offset_of(DevicePtr ptr) const { return uintptr_t(ptr) - uintptr_t(base_); }
  // Exact, unless it is at least `enough`.
  size_t host_room(size_t enough, size_t reclaimable = 0);

  const HostMemory host_;
  size_t capacity_;
  const size_t context_;
  const bool is_dry_;
  size_t range_, all_ranges_;  // The addresses of one device, and of all.
  DevicePtr base_;
  mutable std::mutex mutex_;
  std::vector<Arena> arenas_;
  std::map<DevicePtr, std::shared_ptr<Segment>> segments_;
};

}  // namespace mapdev::driver
