// One device's cache of memory. Its CUDA counterpart is DeviceCachingAllocator, whose sizes and
// statistics it follows.
//
// Segments come from the driver and are split into blocks. A block belongs to the stream on which
// it was allocated, and only that stream reuses it. It can do so as soon as the host frees it, with
// work still queued, because whatever uses the block next runs after that work.
#pragma once

#include <c10/core/CachingDeviceAllocator.h>
#include <c10/util/flat_hash_map.h>

#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <vector>

#include "runtime/block.h"

namespace mapdev::runtime {

class BlockCache {
 public:
  using Stats = c10::CachingDeviceAllocator::DeviceStats;

  // A cache of scratch memory takes none of the capacity, and no statistics show it.
  BlockCache(c10::DeviceIndex device, bool is_scratch);

  c10::DeviceIndex device() const { return device_; }
  size_t capacity() const { return capacity_; }
  // What the driver has left of the capacity, and what the host has left for all devices.
  std::pair<size_t, size_t> free_memory() const;

  // Throws c10::OutOfMemoryError if there is no room even after a flush.
  Address allocate(size_t bytes, mapdrv_stream stream, PoolId pool);
  void free(Address address);
  // Delays the reuse of the block that holds `address` until `stream` has done with it.
  void record_stream(Address address, mapdrv_stream stream);
  // Lets another process use the block that holds `address`, which stays allocated until that has
  // done.
  mapdrv_loan lend(Address address, size_t bytes);
  // Ends the loans that are over, among the first `most`.
  void collect_loans(size_t most = SIZE_MAX);
  // Returns unused segments to the driver. If there are any it waits for all work, as cudaFree
  // does.
  void flush();

  void set_fraction(double fraction);
  double fraction();
  Stats stats();
  void reset_peak_stats();
  void reset_accumulated_stats();
  // A copy of each segment's blocks, in order. Each mapped part of an expandable one counts as one.
  std::vector<std::vector<Block>> segments();

 private:
  struct BestFitOrder {
    using is_transparent = void;

    bool operator()(const Block* a, const Block* b) const {
      return std::tie(a->pool, a->stream, a->small, a->size, a->address) <
             std::tie(b->pool, b->stream, b->small, b->size, b->address);
    }
  };

  struct Retiring {
    Block* block;
    std::vector<mapdrv_mark> uses;
    // Captured uses have no marks, so it waits for the ends of these.
    std::vector<std::pair<mapdrv_stream, mapdrv_capture>> captures;

    bool is_over() const;
  };

  // Null if there is no room.
  Address try_allocate(const Block& wanted);
  Block* block_holding(Address address) const;
  void release(Block* block, const Traceback& traceback);
  Block* take_cached(const Block& wanted);
  Block* add_segment(const Block& wanted);
  // The first leaves `size` bytes in a block that is in no list, and returns the rest.
  Block* cut(Block* block, size_t size);
  // The second merges it with its idle neighbours, lists it, and returns what it has become.
  Block* merge(Block* block);
  void recycle(Block* block);
  void recycle_retired();
  void insert_cached(Block* block);
  void erase_cached(Block* block);
  void report_to_profiler(const Block& block, int64_t change) const;
  mapdrv_memory_note note_of(mapdrv_memory_action action, const Block& block) const;
  void tell_observers(mapdrv_memory_action action, const Block& block, const Traceback& traceback,
                      std::span<const mapdrv_mark> uses = {}) const;
  // For an allocation, whose Python lines the driver may ask for.
  void tell_unlocked(mapdrv_memory_action action, const Block& block,
                     std::unique_lock<std::mutex>& lock) const;
  size_t limit() const;
  bool may_reserve(size_t bytes) const;

  // expandable_segments.cpp.
  Block* find_addresses(const Block& wanted);
  Block* expand(Block* first, const Block& wanted);
  Block* map(Block* gap, size_t bytes, const Traceback& traceback);
  Block* take_whole_pages(Block* block);
  void unmap(Block* block, const Traceback& traceback);

  // out_of_memory.cpp.
  [[noreturn]] void out_of_memory(const Block& wanted);

  const c10::DeviceIndex device_;
  const bool is_scratch_;
  size_t capacity_;
  MemoryHistory& history_ = MemoryHistory::instance();
  std::mutex mutex_;                    // Never held while waiting for the device.
  std::map<Address, Block*> segments_;  // The first block of each.
  ska::flat_hash_map<Address, Block*> allocated_;
  std::set<Block*, BestFitOrder> cached_;
  // A split or a merge takes one block out and puts one in, which then allocates nothing.
  decltype(cached_)::node_type spare_node_;
  std::map<Address, Block*> unmapped_;
  std::vector<Retiring> retiring_;
  std::deque<std::pair<mapdrv_loan, Block*>> loans_;
  double fraction_ = 1;
  Stats stats_;
};

}  // namespace mapdev::runtime
