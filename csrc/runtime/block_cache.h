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
#include <vector>

#include "driver/memory.h"
#include "driver/shared_memory.h"
#include "driver/stream.h"
#include "runtime/memory_history.h"

namespace mapdev::runtime {

// Device memory at the addresses that kernels use.
driver::Range translate(driver::DevicePtr address, size_t bytes);

// An allocation or, with negative bytes, a free, and the device's totals after it.
struct BlockChange {
  int device;
  driver::DevicePtr address;
  int64_t bytes, allocated, reserved;
};

// While set, it is told of each, under the cache's lock.
extern std::atomic<void (*)(const BlockChange&)> block_observer;

struct Block {
  PoolId pool;
  driver::Stream* stream;
  bool small;  // Small blocks have segments of their own, so that they do not pin large ones.
  driver::DevicePtr address;
  size_t size;

  size_t requested = 0;
  bool is_allocated = false;
  bool active = false;  // Allocated, or freed but still in use on another stream.
  Block *previous = nullptr, *next = nullptr;  // Its neighbours in the segment.
  std::vector<driver::Stream*> other_streams = {};
  Traceback traceback = {};   // Of its allocation.
  int loans = 0;              // To other processes.
  bool is_abandoned = false;  // Whether only those keep it allocated.

  bool is_split() const { return previous || next; }
};

class BlockCache {
 public:
  using Stats = c10::CachingDeviceAllocator::DeviceStats;

  explicit BlockCache(c10::DeviceIndex device);

  // Throws c10::OutOfMemoryError if there is no room even after a flush.
  driver::DevicePtr allocate(size_t bytes, driver::Stream& stream, PoolId pool);
  void free(driver::DevicePtr address);
  // Delays the reuse of the block that holds `address` until `stream` has done with it.
  void record_stream(driver::DevicePtr address, driver::Stream& stream);
  // Lets another process use the block that holds `address`, which stays allocated until that has
  // done. Returns the handle, and the address's offset in its segment.
  std::pair<driver::MemoryHandle, size_t> lend(driver::DevicePtr address);
  // Ends the loans that are over, among the first `most`.
  void collect_loans(size_t most = SIZE_MAX);
  // Returns unused segments to the driver. If there are any it waits for all work, as cudaFree
  // does.
  void flush();

  void set_fraction(double fraction);
  double fraction();
  Stats stats();
  // The most bytes that were ever allocated, whatever has been reset since.
  int64_t lifetime_peak();
  void reset_peak_stats();
  void reset_accumulated_stats();
  // A copy of each segment's blocks, in order.
  std::vector<std::vector<Block>> segments();
  MemoryHistory& history() { return history_; }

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
    std::vector<driver::Mark> uses;
    bool is_in_capture;  // Captured uses have no marks, so it waits for the capture's end.
  };

  Block* try_allocate(const Block& wanted);
  Block* block_holding(driver::DevicePtr address) const;
  void release(Block* block, const Traceback& traceback);
  Block* take_cached(const Block& wanted);
  Block* add_segment(const Block& wanted);
  void split(Block* block, size_t size);
  void recycle(Block* block);
  void recycle_retired();
  void insert_cached(Block* block);
  void erase_cached(Block* block);
  void report(const Block& block, int64_t change);
  void note(std::string_view action, const Block& block, size_t size, const Traceback& traceback);
  size_t limit() const;
  [[noreturn]] void out_of_memory(const Block& wanted);

  const c10::DeviceIndex device_;
  std::mutex mutex_;                              // Never held while waiting for the device.
  std::map<driver::DevicePtr, Block*> segments_;  // The first block of each.
  ska::flat_hash_map<driver::DevicePtr, Block*> allocated_;
  std::set<Block*, BestFitOrder> cached_;
  std::vector<Retiring> retiring_;
  std::deque<std::pair<driver::Loan, Block*>> loans_;
  double fraction_ = 1;
  Stats stats_;
  int64_t earlier_peak_ = 0;
  MemoryHistory history_;
};

}  // namespace mapdev::runtime
