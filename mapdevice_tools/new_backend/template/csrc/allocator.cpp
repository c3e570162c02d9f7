// [9 allocate]
// The caching allocator. Freeing the driver's memory means waiting for the device, so we keep it.
// [13 pools]
#include "allocator.h"
// [end]

// [9 register]
#include <ATen/core/Tensor.h>
// [end]
#include <c10/core/CachingDeviceAllocator.h>
// [9 register]
#include <torch/library.h>
// [end]

#include <map>
#include <mutex>

#include "segment.h"
#include "stream.h"

namespace backend {
namespace {

struct Allocator final : c10::DeviceAllocator {
  std::recursive_mutex mutex;
  std::multimap<Shelf, Segment> segments;
  c10::CachingAllocator::Stat allocated, reserved;
  double fraction = 1;  // Of the device's memory, that we may reserve.
  // [13 pools]
  std::set<mapdrv_capture> held;
  // [end]

  // Never destroyed, since a tensor may outlive this library's static objects.
  static Allocator& instance() {
    static Allocator& allocator = *new Allocator;
    return allocator;
  }

  c10::DataPtr allocate(size_t bytes) override {
    if (bytes == 0) return {nullptr, kDevice};
    const mapdrv_stream stream = current_handle();
    // [9 allocate until 13 pools]
    const Shelf shelf{stream, block_size_for(bytes)};
    // [end]
    // [13 pools]
    const Shelf shelf{stream, block_size_for(bytes), mapdrv_stream_capture(stream)};
    // [end]
    const std::lock_guard lock(mutex);
    Block* block = find_block(shelf);
    if (!block) block = add_segment(shelf);
    if (!block) {
      emptyCache({});
      block = add_segment(shelf);
    }
    TORCH_CHECK_WITH(OutOfMemoryError, block, "acme has no room for ", bytes, " bytes. Tensors ",
                     "hold ", allocated.current, " of the ", reserved.current, " it has reserved.");
    block->is_live = true;
    block->uses.clear();
    allocated.increase(block->size);
    return {block->address, block, release, kDevice};
  }

  // [9 segments]
  Block* find_block(const Shelf& shelf) {
    for (auto [it, end] = segments.equal_range(shelf); it != end; ++it) {
      for (Block& block : it->second.blocks) {
        // [13 pools]
        if (shelf.capture && !block.uses.empty()) continue;  // Captured work reaches no mark.
        // [end]
        if (block.is_free()) return &block;
      }
    }
    return nullptr;
  }

  // Returns its first block, or null if there is no room.
  Block* add_segment(const Shelf& shelf) {
    Segment segment{.size = std::max(shelf.block_size, MAPDRV_GRANULE)};
    if (reserved.current + segment.size > fraction * getMemoryInfo(0).second) return nullptr;
    const mapdrv_status status = mapdrv_malloc(0, segment.size, &segment.address);
    if (status == MAPDRV_OUT_OF_MEMORY) return nullptr;
    check(status);
    for (size_t offset = 0; offset < segment.size; offset += shelf.block_size) {
      segment.blocks.push_back({static_cast<char*>(segment.address) + offset, shelf.block_size});
    }
    reserved.increase(segment.size);
    return segments.emplace(shelf, std::move(segment))->second.blocks.data();
  }
  // [end]

  // [9 release]
  static void release(void* context) {
    if (mapdrv_get_state() == MAPDRV_FORKED) return;  // The child's copy of the lock may be held.
    Block& block = *static_cast<Block*>(context);
    const std::lock_guard lock(instance().mutex);
    for (mapdrv_stream reader : block.readers) block.uses.push_back(mapdrv_stream_mark(reader));
    block.readers.clear();
    block.is_live = false;
    instance().allocated.decrease(block.size);
  }

  void recordStream(const c10::DataPtr& data, c10::Stream stream) override {
    if (data.get_deleter() != release) return;  // It is empty, or another's memory.
    const std::lock_guard lock(mutex);
    static_cast<Block*>(data.get_context())->readers.insert(handle_of(stream));
  }
  // [end]

  // [9 empty-cache]
  void emptyCache(c10::MempoolId_t) override {
    const std::lock_guard lock(mutex);
    check(mapdrv_drain());
    std::erase_if(segments, [&](const auto& entry) {
      const auto& [shelf, segment] = entry;
      // [13 pools]
      if (held.contains(shelf.capture)) return false;
      // [end]
      if (std::ranges::any_of(segment.blocks, &Block::is_live)) return false;
      check(mapdrv_free(segment.address));
      reserved.decrease(segment.size);
      return true;
    });
  }
  // [end]

  // [9 statistics]
  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex) override {
    const std::lock_guard lock(mutex);
    c10::CachingDeviceAllocator::DeviceStats stats;
    stats.allocated_bytes[0] = allocated;  // The first of each array is for blocks of all sizes.
    stats.reserved_bytes[0] = reserved;
    return stats;
  }
  void resetPeakStats(c10::DeviceIndex) override {
    const std::lock_guard lock(mutex);
    allocated.reset_peak();
    reserved.reset_peak();
  }
  void resetAccumulatedStats(c10::DeviceIndex) override {
    const std::lock_guard lock(mutex);
    allocated.reset_accumulated();
    reserved.reset_accumulated();
  }
  std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex) override {
    size_t free, free_on_host, total;
    check(mapdrv_get_free_memory(0, &free, &free_on_host));
    check(mapdrv_get_capacity(&total));
    return {free, total};
  }
  // [end]

  bool initialized() override { return mapdrv_get_state() == MAPDRV_STARTED; }
  void copy_data(void* target, const void* source, size_t bytes) const override {
    check(mapdrv_memcpy(current_handle(), target, source, bytes, MAPDRV_QUEUED));
  }
};

// [9 register]
REGISTER_ALLOCATOR(c10::kPrivateUse1, &Allocator::instance())

void record_stream(at::Tensor& self, c10::Stream stream) {
  Allocator::instance().recordStream(self.storage().data_ptr(), stream);
}

void set_memory_fraction(double fraction) {
  TORCH_CHECK_VALUE(fraction >= 0 && fraction <= 1, fraction, " is not between 0 and 1");
  const std::lock_guard lock(Allocator::instance().mutex);
  Allocator::instance().fraction = fraction;
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) { m.impl("record_stream", record_stream); }
TORCH_LIBRARY_FRAGMENT(acme, m) { m.def("set_memory_fraction", set_memory_fraction); }
// [end]

}  // namespace

// [13 pools]
void hold_memory_of(mapdrv_capture capture) {
  const std::lock_guard lock(Allocator::instance().mutex);
  Allocator::instance().held.insert(capture);
}

void release_memory_of(mapdrv_capture capture) {
  const std::lock_guard lock(Allocator::instance().mutex);
  Allocator::instance().held.erase(capture);
}
// [end]

}  // namespace backend
