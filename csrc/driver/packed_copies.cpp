#include "driver/packed_copies.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <utility>

#include "driver/driver.h"

namespace mapdev::driver {
namespace {

// In a backward pass, the gradients of query, key and value all read one activation.
constexpr int kUsesBeforePacking = 4;
// The copies' share of the host's memory. Each is also a mapping, of which the system allows few.
constexpr size_t kShareOfHost = 4, kMostEntries = 8192;

// On a boundary from which the system can give it huge pages. Null if it gives nothing.
std::shared_ptr<void> allocate_copy(size_t bytes) {
  const size_t reserved = bytes + Memory::kGranule;
  std::byte* const start = os::reserve(reserved);
  if (!start) return nullptr;
  std::byte* const aligned = start + -reinterpret_cast<uintptr_t>(start) % Memory::kGranule;
  const std::shared_ptr<void> copy(aligned, [=](void*) { os::release(start, reserved); });
  return os::commit(aligned, bytes, /*has_huge_pages=*/true) ? copy : nullptr;
}

// An operand that kernels have asked for since it was last written.
struct Entry {
  Packing packing;
  int uses = 0;
  uint64_t last_use = 0;
  bool is_claimed = false;           // Its bytes are counted, though it may still be packing.
  std::shared_ptr<const void> copy;  // Null until it is whole.
};

class Table {
 public:
  static Table& instance() {
    static Table& table = *new Table;  // Never destroyed: see driver.h.
    return table;
  }

  bool is_empty() const { return entries_ == 0; }
  size_t bytes() const { return bytes_; }

  std::shared_ptr<const void> find(const Packing& packing, PackFunction pack, void* context) {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<Entry> entry = entry_of(packing);
    const uint64_t previous_use = std::exchange(entry->last_use, ++clock_);
    if (entry->is_claimed || ++entry->uses < kUsesBeforePacking) return entry->copy;
    entry->uses = 0;  // If there is no room now, it has to earn another try.
    // A model that is too large goes round all its weights. Those that it has met since this one
    // stay, or each would be dropped just before its turn.
    if (bytes_ + packing.bytes > capacity_) drop_unused_since(previous_use);
    if (bytes_ + packing.bytes > capacity_) return nullptr;
    entry->is_claimed = true, bytes_ += packing.bytes;
    lock.unlock();

    std::shared_ptr<void> copy;
    if (memory().can_spare_copy(packing.begin, packing.bytes)) copy = allocate_copy(packing.bytes);
    try {
      if (copy) pack(context, copy.get());
    } catch (const std::exception&) {
      copy = nullptr;  // The kernel packs for itself then, and meets the error again.
    }
    lock.lock();
    // If the entry has been dropped meanwhile, no later launch finds this.
    if (!copy && std::exchange(entry->is_claimed, false)) bytes_ -= packing.bytes;
    return entry->copy = copy;
  }

  void drop(Range written) {
    const std::lock_guard lock(mutex_);
    auto source = sources_.upper_bound(written.begin);
    while (source != sources_.end() && source->second.begin < written.end) {
      source = drop_from(source, [&](const Entry& entry) {
        return entry.packing.begin < written.end && written.begin < entry.packing.end;
      });
    }
  }

  void drop_all() {
    const std::lock_guard lock(mutex_);
    drop_unused_since(UINT64_MAX);
  }

 private:
  // Entries whose operands overlap share a source. So sources do not, and are sorted by their end.
  struct Source {
    const std::byte* begin;
    std::vector<std::shared_ptr<Entry>> entries;
  };
  using Sources = std::map<const std::byte*, Source>;

  std::shared_ptr<Entry> entry_of(const Packing& packing) {
    auto source = sources_.upper_bound(packing.begin);
    if (source != sources_.end()) {
      const auto& entries = source->second.entries;
      const auto known = std::ranges::find(entries, packing, &Entry::packing);
      if (known != entries.end()) return *known;
    }
    if (entries_ == kMostEntries) {
      drop_unused_since(clock_ - kMostEntries / 2);
      source = sources_.upper_bound(packing.begin);
    }
    const auto entry = std::make_shared<Entry>(Entry{packing});
    Source joined{packing.begin, {entry}};
    const std::byte* end = packing.end;
    for (; source != sources_.end() && source->second.begin < end;
         source = sources_.erase(source)) {
      joined.begin = std::min(joined.begin, source->second.begin);
      end = std::max(end, source->first);
      std::ranges::move(source->second.entries, std::back_inserter(joined.entries));
    }
    sources_[end] = std::move(joined);
    ++entries_;
    return entry;
  }

  void drop_unused_since(uint64_t time) {
    for (auto source = sources_.begin(); source != sources_.end();) {
      source = drop_from(source, [&](const Entry& entry) { return entry.last_use < time; });
    }
  }

  // Returns the next source.
  template <class IsDropped>
  Sources::iterator drop_from(Sources::iterator source, IsDropped is_dropped) {
    entries_ -= std::erase_if(source->second.entries, [&](const auto& entry) {
      if (!is_dropped(*entry)) return false;
      if (std::exchange(entry->is_claimed, false)) bytes_ -= entry->packing.bytes;
      return true;
    });
    return source->second.entries.empty() ? sources_.erase(source) : std::next(source);
  }

  const size_t capacity_ = HostMemory().total() / kShareOfHost;
  std::mutex mutex_;
  Sources sources_;
  uint64_t clock_ = 0;
  std::atomic<size_t> entries_ = 0, bytes_ = 0;
};

bool is_written_at_all(const Operand& operand) {
  return is_written(operand.access) && has_footprint(operand);
}

thread_local UsingPackedCopies* innermost = nullptr;

}  // namespace

UsingPackedCopies::UsingPackedCopies(const Launch& launch)
    : launch_(launch), outer_(std::exchange(innermost, this)) {}

// Not before the kernel, since another stream could then pack what is half written.
UsingPackedCopies::~UsingPackedCopies() {
  innermost = outer_;
  Table& table = Table::instance();
  if (table.is_empty()) return;
  // Such a kernel can make a pointer of any number.
  if (launch_.can_report) table.drop_all();
  for (const Operand& operand : launch_.operands) {
    if (is_written_at_all(operand)) table.drop(bounds_of(operand));
  }
}

const void* UsingPackedCopies::find(const Packing& packing, PackFunction pack, void* context) {
  if (!innermost || !memory().holds(packing.begin)) return nullptr;
  const auto is_changed = [&](const Operand& operand) {
    return is_written_at_all(operand) && bounds_of(operand).begin < packing.end &&
           packing.begin < bounds_of(operand).end;
  };
  if (std::ranges::any_of(innermost->launch_.operands, is_changed)) return nullptr;
  return innermost->held_.emplace_back(Table::instance().find(packing, pack, context)).get();
}

void drop_packed_copies(Range written) { Table::instance().drop(written); }
void drop_all_packed_copies() { Table::instance().drop_all(); }
size_t packed_bytes() { return Table::instance().bytes(); }

}  // namespace mapdev::driver
