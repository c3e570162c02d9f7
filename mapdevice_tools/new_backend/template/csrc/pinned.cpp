// [10 allocate]
#include "pinned.h"

#include <map>
#include <mutex>

#include "segment.h"
#include "stream.h"

namespace backend {
namespace {

// Pinning is slow, so freed buffers are kept. Each is one block.
struct PinnedAllocator final : at::HostAllocator {
  std::mutex mutex;
  std::map<const void*, Block> blocks;  // By address.
  at::HostStats stats;

  static PinnedAllocator& instance() {
    static PinnedAllocator& allocator = *new PinnedAllocator;
    return allocator;
  }

  c10::DataPtr allocate(size_t bytes) override {
    if (bytes == 0) return {nullptr, c10::kCPU};
    const std::lock_guard lock(mutex);
    Block& block = free_block(block_size_for(bytes));
    block.is_live = true;
    block.uses.clear();
    return {block.address, &block, release, c10::kCPU};
  }

  Block& free_block(size_t size) {
    for (auto& [address, block] : blocks) {
      if (block.size == size && block.is_free()) return block;
    }
    void* address;
    check(mapdrv_malloc_host(size, &address));
    stats.allocated_bytes.increase(size);
    return blocks[address] = {address, size};
  }

  // [10 record]
  static void release(void* context) {
    if (mapdrv_get_state() == MAPDRV_FORKED) return;
    const std::lock_guard lock(instance().mutex);
    static_cast<Block*>(context)->is_live = false;
  }

  Block* block_around(const void* address) {
    const auto after = blocks.upper_bound(address);
    if (after == blocks.begin()) return nullptr;
    Block& block = std::prev(after)->second;
    return address < static_cast<char*>(block.address) + block.size ? &block : nullptr;
  }

  // A queued copy calls this. The block is not handed out again until that copy has run.
  bool record_event(void* address, void*, c10::Stream stream) override {
    const std::lock_guard lock(mutex);
    Block* const block = block_around(address);
    if (!block) return false;
    std::erase_if(block->uses, mapdrv_mark_is_reached);
    block->uses.push_back(mapdrv_stream_mark(handle_of(stream)));
    return true;
  }
  // [end]

  // [10 housekeeping]
  void empty_cache() override {
    const std::lock_guard lock(mutex);
    std::erase_if(blocks, [&](const auto& entry) {
      if (!entry.second.is_free()) return false;
      check(mapdrv_free_host(entry.second.address));
      stats.allocated_bytes.decrease(entry.second.size);
      return true;
    });
  }
  at::HostStats get_stats() override {
    const std::lock_guard lock(mutex);
    return stats;
  }
  void reset_peak_stats() override {
    const std::lock_guard lock(mutex);
    stats.allocated_bytes.reset_peak();
  }
  void reset_accumulated_stats() override {
    const std::lock_guard lock(mutex);
    stats.allocated_bytes.reset_accumulated();
  }
  void copy_data(void* target, const void* source, size_t bytes) const override {
    default_copy_data(target, source, bytes);
  }
  // [end]
};

// [10 register]
const bool is_set = (at::setHostAllocator(c10::kPrivateUse1, &PinnedAllocator::instance()), true);
// [end]

}  // namespace

// [10 register]
at::HostAllocator& pinned_allocator() { return PinnedAllocator::instance(); }

bool is_pinned(const void* address) {
  if (mapdrv_get_state() != MAPDRV_STARTED) return false;
  const std::lock_guard lock(PinnedAllocator::instance().mutex);
  return PinnedAllocator::instance().block_around(address) != nullptr;
}
// [end]

}  // namespace backend
