#include "runtime/block_cache.h"

#include <algorithm>

#include "runtime/device.h"

namespace mapdev::runtime {
namespace {

using c10::CachingAllocator::Stat;

// At each new loan and each free of a lent block. They neither pile up nor are all checked each
// time.
constexpr size_t kLoansChecked = 16;

void for_each_stat(BlockCache::Stats& stats, void (Stat::*action)()) {
  for (StatArray* array : {&stats.allocation, &stats.segment, &stats.active, &stats.inactive_split,
                           &stats.allocated_bytes, &stats.reserved_bytes, &stats.active_bytes,
                           &stats.inactive_split_bytes, &stats.requested_bytes}) {
    for (Stat& stat : *array) (stat.*action)();
  }
}

void send_note(mapdrv_memory_note note, const NoteDetail& detail) {
  note.detail = &detail;
  check(mapdrv_note_memory(&note));
}

}  // namespace

BlockCache::BlockCache(c10::DeviceIndex device, bool is_scratch)
    : device_(device), is_scratch_(is_scratch) {
  check(mapdrv_get_capacity(&capacity_));
}

std::pair<size_t, size_t> BlockCache::free_memory() const {
  size_t on_device, on_host;
  check(mapdrv_get_free_memory(device_, &on_device, &on_host));
  return {on_device, on_host};
}

Address BlockCache::allocate(size_t bytes, mapdrv_stream stream, PoolId pool) {
  Block wanted = block_for(bytes, stream, pool);
  wanted.traceback = history_.traceback(MemoryHistory::Context::LiveBlocks);
  if (bytes <= capacity_) {
    if (const Address address = try_allocate(wanted)) return address;
    flush();
    {
      const std::lock_guard lock(mutex_);
      ++stats_.num_alloc_retries;
    }
    if (const Address address = try_allocate(wanted)) return address;
    // What the other devices have cached comes out of the same host memory.
    if (free_memory().second < round_up(wanted.size, MAPDRV_GRANULE)) {
      c10::getDeviceAllocator(kDeviceType)->emptyCache();
      if (const Address address = try_allocate(wanted)) return address;
    }
  }
  out_of_memory(wanted);
}

Address BlockCache::try_allocate(const Block& wanted) {
  std::unique_lock lock(mutex_);
  recycle_retired();
  Block* block = take_cached(wanted);
  if (!block) block = add_segment(wanted);
  if (!block) return nullptr;
  if (should_split(*block, wanted.size)) insert_cached(cut(block, wanted.size));

  const Address address = block->address;
  allocated_[address] = block;
  block->is_allocated = block->active = true;
  block->requested = wanted.requested;
  block->traceback = wanted.traceback;
  count(stats_.allocation, stats_.allocated_bytes, *block, +1);
  count(stats_.active, stats_.active_bytes, *block, +1);
  adjust(stats_.requested_bytes, *block, block->requested);
  report_to_profiler(*block, block->size);
  if (mapdrv_is_memory_observed()) tell_unlocked(MAPDRV_BLOCK_ALLOCATED, *block, lock);
  return address;
}

Block* BlockCache::take_cached(const Block& wanted) {
  auto best = cached_.lower_bound(&wanted);
  const auto is_candidate = [&](auto it) {
    return it != cached_.end() && (*it)->is_kin_of(wanted);
  };
  if (!is_candidate(best)) return nullptr;
  // A block that could grow counts as that large, and so is kept for last.
  const auto reach = [](const Block* it) {
    return it->size + (it->next && !it->next->is_mapped ? it->next->size : 0);
  };
  while ((*best)->is_expandable && is_candidate(std::next(best)) &&
         reach(*std::next(best)) < reach(*best)) {
    ++best;
  }
  Block* block = *best;
  if (!block->is_expandable && !may_serve(*block, wanted.size)) return nullptr;
  erase_cached(block);
  return block;
}

Block* BlockCache::add_segment(const Block& wanted) {
  if (AllocatorConfig::use_expandable_segments() && !is_scratch_) {
    if (Block* first = find_addresses(wanted)) return expand(first, wanted);
  }
  // A nearly full device may have room for the request but not for a shared segment.
  for (const size_t size : {segment_size(wanted, limit()), round_up(wanted.size, MAPDRV_GRANULE)}) {
    if (!may_reserve(size)) continue;
    void* address;
    const mapdrv_status status =
        (is_scratch_ ? mapdrv_malloc_scratch : mapdrv_malloc)(device_, size, &address);
    if (status == MAPDRV_OUT_OF_MEMORY) continue;
    check(status);
    auto* block = new Block{wanted.pool, wanted.stream, wanted.small, Address(address), size};
    segments_[block->address] = block;
    count(stats_.segment, stats_.reserved_bytes, *block, +1);
    ++stats_.num_device_alloc;
    tell_observers(MAPDRV_SEGMENT_ALLOCATED, *block, wanted.traceback);
    return block;
  }
  return nullptr;
}

Block* BlockCache::cut(Block* block, size_t size) {
  Block* rest = new Block{block->pool, block->stream, block->small, block->address + size,
                          block->size - size};
  rest->is_expandable = block->is_expandable;
  rest->is_mapped = block->is_mapped;
  rest->previous = block;
  rest->next = block->next;
  if (rest->next) rest->next->previous = rest;
  block->next = rest;
  block->size = size;
  return rest;
}

void BlockCache::free(Address address) {
  const Traceback traceback = history_.traceback(MemoryHistory::Context::Frees);
  std::unique_lock lock(mutex_);
  Block* block = allocated_.at(address);
  if (block->loans == 0) return release(block, traceback);
  block->is_abandoned = true;
  lock.unlock();
  collect_loans(kLoansChecked);
}

void BlockCache::release(Block* block, const Traceback& traceback) {
  allocated_.erase(block->address);
  count(stats_.allocation, stats_.allocated_bytes, *block, -1);
  report_to_profiler(*block, -static_cast<int64_t>(block->size));
  block->is_allocated = block->is_abandoned = false;

  Retiring retiring{block, {}, {}};
  for (const mapdrv_stream stream : block->other_streams) {
    retiring.uses.push_back(mapdrv_stream_mark(stream));
    if (const mapdrv_capture id = mapdrv_stream_capture(stream))
      retiring.captures.emplace_back(stream, id);
  }
  block->other_streams.clear();
  tell_observers(MAPDRV_BLOCK_FREED, *block, traceback ? traceback : block->traceback,
                 retiring.uses);
  retiring.uses.empty() ? recycle(block) : retiring_.push_back(std::move(retiring));
}

bool BlockCache::Retiring::is_over() const {
  const auto is_underway = [](const auto& it) {
    return mapdrv_stream_capture(it.first) == it.second;
  };
  return std::ranges::none_of(captures, is_underway) &&
         std::ranges::all_of(uses, mapdrv_mark_is_reached);
}

void BlockCache::recycle_retired() {
  std::erase_if(retiring_, [&](const Retiring& retiring) {
    return retiring.is_over() && (recycle(retiring.block), true);
  });
}

void BlockCache::recycle(Block* block) {
  count(stats_.active, stats_.active_bytes, *block, -1);
  adjust(stats_.requested_bytes, *block, -static_cast<int64_t>(block->requested));
  block->active = false;
  tell_observers(MAPDRV_BLOCK_REUSABLE, *block, block->traceback);
  block->traceback = nullptr;
  merge(block);
}

Block* BlockCache::merge(Block* block) {
  const auto is_idle = [&](const Block* it) {
    return it && !it->active && it->is_mapped == block->is_mapped;
  };
  // The left block of a pair survives, so that a segment's first block never changes.
  const auto absorb_next = [](Block* left) {
    const Block* right = left->next;
    left->size += right->size;
    left->next = right->next;
    if (left->next) left->next->previous = left;
    delete right;
  };
  if (is_idle(block->next)) {
    erase_cached(block->next);
    absorb_next(block);
  }
  if (is_idle(block->previous)) {
    block = block->previous;
    erase_cached(block);
    absorb_next(block);
  }
  insert_cached(block);
  return block;
}

void BlockCache::insert_cached(Block* block) {
  if (!block->is_mapped) return void(unmapped_[block->address] = block);
  if (spare_node_) {
    spare_node_.value() = block;
    cached_.insert(std::exchange(spare_node_, {}));
  } else {
    cached_.insert(block);
  }
  if (block->is_split() && !block->is_expandable)
    count(stats_.inactive_split, stats_.inactive_split_bytes, *block, +1);
}

void BlockCache::erase_cached(Block* block) {
  if (!block->is_mapped) return void(unmapped_.erase(block->address));
  spare_node_ = cached_.extract(block);
  if (block->is_split() && !block->is_expandable)
    count(stats_.inactive_split, stats_.inactive_split_bytes, *block, -1);
}

Block* BlockCache::block_holding(Address address) const {
  if (const auto found = allocated_.find(address); found != allocated_.end()) return found->second;
  const auto after = segments_.upper_bound(address);
  Block* block = after == segments_.begin() ? nullptr : std::prev(after)->second;
  while (block && block->address + block->size <= address) block = block->next;
  return block;
}

void BlockCache::record_stream(Address address, mapdrv_stream stream) {
  const std::lock_guard lock(mutex_);
  Block* block = block_holding(address);
  if (!block || !block->active || block->stream == stream) return;
  if (std::ranges::count(block->other_streams, stream) == 0) {
    block->other_streams.push_back(stream);
  }
}

mapdrv_loan BlockCache::lend(Address address, size_t bytes) {
  collect_loans(kLoansChecked);
  std::unique_lock lock(mutex_);
  Block* const block = block_holding(address);
  TORCH_CHECK(block && block->is_allocated,
              "Attempted to send a mapdev tensor received from another process; as with CUDA, this "
              "is not supported. Consider cloning before sending.");
  lock.unlock();

  mapdrv_loan loan;
  check(mapdrv_lend(address, bytes, &loan));
  lock.lock();
  ++block->loans;
  loans_.emplace_back(loan, block);
  return loan;
}

void BlockCache::collect_loans(size_t most) {
  const std::lock_guard lock(mutex_);
  for (size_t left = std::min(most, loans_.size()); left > 0; --left, loans_.pop_front()) {
    auto [loan, block] = loans_.front();
    if (!is_ready(mapdrv_loan_end(&loan))) {
      loans_.emplace_back(loan, block);
    } else if (--block->loans == 0 && block->is_abandoned) {
      release(block, nullptr);
    }
  }
}

// All streams are waited for, since one that lacks a record_stream must not crash the process.
void BlockCache::flush() {
  collect_loans();
  const Traceback traceback = history_.traceback(MemoryHistory::Context::Frees);
  std::unique_lock lock(mutex_);
  ++stats_.num_sync_all_streams;
  if (!retiring_.empty()) {
    lock.unlock();
    check(mapdrv_drain());
    lock.lock();
    recycle_retired();
  }
  // They leave the cache before the wait, so that no other thread can put work on them meanwhile.
  std::vector<Block*> unused;
  for (Block* block : std::vector(cached_.begin(), cached_.end())) {
    if (pool_owners(block->pool) > 0) continue;
    if (block->is_expandable) {
      if (Block* pages = take_whole_pages(block)) unused.push_back(pages);
    } else if (!block->is_split()) {
      erase_cached(unused.emplace_back(block));
    }
  }
  if (unused.empty()) return;
  lock.unlock();
  const mapdrv_status drained = mapdrv_drain();
  lock.lock();
  if (drained != MAPDRV_SUCCESS) {
    for (Block* block : unused) block->active = false, merge(block);
    raise(drained);
  }

  for (Block* block : unused) {
    if (block->is_expandable) {
      unmap(block, traceback);
      continue;
    }
    segments_.erase(block->address);
    count(stats_.segment, stats_.reserved_bytes, *block, -1);
    ++stats_.num_device_free;
    tell_observers(MAPDRV_SEGMENT_FREED, *block, traceback);
    check(mapdrv_free(block->address));
    delete block;
  }
}

void BlockCache::report_to_profiler(const Block& block, int64_t change) const {
  if (is_scratch_) return;
  c10::reportMemoryUsageToProfiler(block.address, change, total(stats_.allocated_bytes),
                                   total(stats_.reserved_bytes), c10::Device(kDeviceType, device_));
}

mapdrv_memory_note BlockCache::note_of(mapdrv_memory_action action, const Block& block) const {
  const bool is_segment = action == MAPDRV_SEGMENT_ALLOCATED || action == MAPDRV_SEGMENT_FREED;
  return {.action = action,
          .stream = block.stream,
          .address = block.address,
          .bytes = block.size,
          .requested = is_segment ? block.size : block.requested,
          .allocated = total(stats_.allocated_bytes),
          .reserved = total(stats_.reserved_bytes),
          .sender = is_scratch_ ? nullptr : kBlockCache};
}

void BlockCache::tell_observers(mapdrv_memory_action action, const Block& block,
                                const Traceback& traceback,
                                std::span<const mapdrv_mark> uses) const {
  if (!mapdrv_is_memory_observed()) return;
  mapdrv_memory_note note = note_of(action, block);
  note.uses = uses.data(), note.use_count = uses.size();
  send_note(note, {block.pool, traceback});
}

void BlockCache::tell_unlocked(mapdrv_memory_action action, const Block& block,
                               std::unique_lock<std::mutex>& lock) const {
  const mapdrv_memory_note note = note_of(action, block);
  const NoteDetail detail{block.pool, block.traceback};
  lock.unlock();
  send_note(note, detail);
}

size_t BlockCache::limit() const {
  // Rounded, so that a fraction computed as bytes / capacity allows those very bytes.
  return std::llround(fraction_ * capacity_);
}

bool BlockCache::may_reserve(size_t bytes) const {
  return total(stats_.reserved_bytes) + bytes <= limit();
}

void BlockCache::set_fraction(double fraction) {
  TORCH_CHECK_VALUE(fraction >= 0 && fraction <= 1, "Invalid fraction value: ", fraction,
                    ". Allowed range: 0~1");
  const std::lock_guard lock(mutex_);
  fraction_ = fraction;
}

double BlockCache::fraction() {
  const std::lock_guard lock(mutex_);
  return fraction_;
}

BlockCache::Stats BlockCache::stats() {
  const std::lock_guard lock(mutex_);
  stats_.max_split_size = static_cast<int64_t>(AllocatorConfig::max_split_size());
  return stats_;
}

std::vector<std::vector<Block>> BlockCache::segments() {
  const std::lock_guard lock(mutex_);
  std::vector<std::vector<Block>> copies;
  for (const auto& [address, first] : segments_) {
    for (const Block* block = first; block; block = block->next) {
      if (!block->is_mapped) continue;
      if (!block->previous || !block->previous->is_mapped) copies.emplace_back();
      copies.back().push_back(*block);
    }
  }
  return copies;
}

void BlockCache::reset_peak_stats() {
  const std::lock_guard lock(mutex_);
  for_each_stat(stats_, &Stat::reset_peak);
}

void BlockCache::reset_accumulated_stats() {
  const std::lock_guard lock(mutex_);
  for_each_stat(stats_, &Stat::reset_accumulated);
  stats_.num_alloc_retries = stats_.num_ooms = stats_.num_sync_all_streams = 0;
  stats_.num_device_alloc = stats_.num_device_free = 0;
}

}  // namespace mapdev::runtime
