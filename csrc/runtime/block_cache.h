// One device's cache of memory. Its CUDA counterpart is DeviceCachingAllocator, whose sizes and
// statistics it follows.
//
// Segments come from the driver and are split into blocks. A block belongs to the stream on which
// it was allocated, and only that stream reuses it. It can do so as soon as the host frees it, with
// work still queued, because whatever uses the block next runs after that work.
#pragma once

#include <c10/core/CachingDeviceAllocator.h>
#include <c10/util/flat_hash_map.h>

#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "driver/memory.h"
#include "driver/stream.h"

namespace mapdev::runtime {

struct Block {
  driver::Stream* stream;
  bool small;  // Small blocks have segments of their own, so that they do not pin large ones.
  driver::DevicePtr address;
  size_t size;

  size_t requested = 0;
  bool active = false;  // Allocated, or freed but still in use on another stream.
  Block *previous = nullptr, *next = nullptr;  // Its neighbours in the segment.
  std::vector<driver::Stream*> other_streams = {};
  driver::Mark last_use = {};  // Of a cached block, on its own stream.

  bool is_split() const { return previous || next; }
};

class BlockCache {
 public:
  using Stats = c10::CachingDeviceAllocator::DeviceStats;

  explicit BlockCache(c10::DeviceIndex device);

  // Throws c10::OutOfMemoryError if there is no room even after a flush.
  driver::DevicePtr allocate(size_t bytes, driver::Stream& stream);
  void free(driver::DevicePtr address);
  // Delays the reuse of the block that holds `address` until `stream` has done with it.
  void record_stream(driver::DevicePtr address, driver::Stream& stream);
  // Waits for the device, as cudaFree does, and returns unused segments to the driver.
  void flush();

  void set_fraction(double fraction);
  double fraction();
  Stats stats();
  void reset_peak_stats();
  void reset_accumulated_stats();

 private:
  struct BestFitOrder {
    bool operator()(const Block* a, const Block* b) const {
      return std::tie(a->stream, a->small, a->size, a->address) <
             std::tie(b->stream, b->small, b->size, b->address);
    }
  };

  struct Retiring {
    Block* block;
    std::vector<driver::Mark> uses;
  };

  Block* try_allocate(size_t bytes, driver::Stream& stream);
  Block* take_cached(Block wanted);
  Block* add_segment(Block wanted);
  void split(Block* block, size_t size);
  void recycle(Block* block);
  void recycle_retired();
  void insert_cached(Block* block);
  void erase_cached(Block* block);
  void report(const Block& block, int64_t change);
  size_t limit() const;
  [[noreturn]] void out_of_memory(size_t bytes);

  const c10::DeviceIndex device_;
  std::mutex mutex_;                              // Never held while waiting for the device.
  std::map<driver::DevicePtr, Block*> segments_;  // The first block of each.
  ska::flat_hash_map<driver::DevicePtr, Block*> allocated_;
  std::set<Block*, BestFitOrder> cached_;
  std::vector<Retiring> retiring_;
  double fraction_ = 1;
  Stats stats_;
};

}  // namespace mapdev::runtime
