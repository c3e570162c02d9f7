#include "driver/shared_memory.h"

#include <tuple>

#include "driver/driver.h"
#include "driver/host_wait.h"

namespace mapdev::driver {
namespace {

// A slot holds its loan's serial number, which is even, and then one more once that is taken.
constexpr uint64_t kTaken = 1;

struct Lender {
  os::SharedFile contents, ledger;
  std::mutex mutex;
  uint64_t serial = 0, slots = 0;
  std::vector<uint64_t> free_slots;
};

Lender& lender() {
  static Lender& instance = *new Lender;  // Never destroyed: see driver.h.
  return instance;
}

// Gives all who ask for a key the same object, for as long as one of them holds it.
template <class Key, class Value>
class WeakCache {
 public:
  template <class Make>
  std::shared_ptr<Value> get(const Key& key, Make make) {
    const std::lock_guard lock(mutex_);
    if (values_.size() > 2 * swept_size_) {
      std::erase_if(values_, [](const auto& entry) { return entry.second.expired(); });
      swept_size_ = values_.size();
    }
    std::shared_ptr<Value> value = values_[key].lock();
    if (!value) values_[key] = value = make();
    return value;
  }

 private:
  std::mutex mutex_;
  std::map<Key, std::weak_ptr<Value>> values_;
  size_t swept_size_ = 0;
};

std::shared_ptr<os::SharedFile> open_once(const os::SharedFile::Handle& handle) {
  static auto& files = *new WeakCache<uint64_t, os::SharedFile>;
  return files.get(handle.token, [&] { return std::make_shared<os::SharedFile>(handle); });
}

std::shared_ptr<const DevicePtr> import_once(const MemoryHandle& handle) {
  static auto& segments = *new WeakCache<std::tuple<uint64_t, uint64_t, uint64_t>, const DevicePtr>;
  return segments.get({handle.contents.token, handle.offset, handle.bytes}, [&] {
    const std::shared_ptr<os::SharedFile> file = open_once(handle.contents);
    const DevicePtr start =
        memory().import_segment(handle.device, *file, handle.offset, handle.bytes);
    return std::shared_ptr<const DevicePtr>(new DevicePtr(start), [file](const DevicePtr* it) {
      memory().free(*it);
      delete it;
    });
  });
}

}  // namespace

Loan::Loan(DevicePtr segment, size_t bytes) {
  auto& [contents, ledger, mutex, serial, slots, free_slots] = lender();
  const size_t offset = memory().export_segment(segment, contents);
  const std::lock_guard lock(mutex);
  if (free_slots.empty()) free_slots.push_back(sizeof(uint64_t) * slots++);
  handle_ = {contents.handle(), ledger.handle(), *memory().device_of(segment), offset, bytes,
             free_slots.back(), serial += 2};
  ledger.store(handle_.slot, handle_.serial);
  free_slots.pop_back();
}

bool Loan::try_end() {
  const std::lock_guard lock(lender().mutex);
  os::SharedFile& ledger = lender().ledger;
  if (ledger.load(handle_.slot) != handle_.serial + kTaken ||
      !ledger.try_lock(handle_.slot, os::SharedFile::Lock::Exclusive)) {
    return false;
  }
  ledger.store(handle_.slot, 0);
  ledger.unlock(handle_.slot);
  lender().free_slots.push_back(handle_.slot);
  return true;
}

// It holds a loan's lock. A message may be read twice, so the lock counts its holders.
class Borrowing::Claim {
 public:
  explicit Claim(const MemoryHandle& handle)
      : ledger_(open_once(handle.ledger)), key_(handle.ledger.token, handle.slot) {
    poll_until([&] {
      const std::lock_guard lock(mutex());
      if (!ledger_->try_lock(handle.slot, os::SharedFile::Lock::Shared)) return false;
      ++holders()[key_];
      return true;
    });
  }
  ~Claim() {
    const std::lock_guard lock(mutex());
    if (--holders()[key_] > 0) return;
    holders().erase(key_);
    ledger_->unlock(key_.second);
  }

  os::SharedFile& ledger() const { return *ledger_; }

 private:
  using Key = std::pair<uint64_t, uint64_t>;

  static std::mutex& mutex() {
    static std::mutex instance;
    return instance;
  }
  static std::map<Key, int>& holders() {
    static auto& instance = *new std::map<Key, int>;
    return instance;
  }

  const std::shared_ptr<os::SharedFile> ledger_;
  const Key key_;
};

Borrowing::Borrowing(const MemoryHandle& handle) : claim_(std::make_shared<Claim>(handle)) {
  if ((claim_->ledger().load(handle.slot) & ~kTaken) != handle.serial) {
    throw std::runtime_error(
        "This mapdev tensor has been received before, and its memory given back. Send it again.");
  }
  claim_->ledger().store(handle.slot, handle.serial + kTaken);
  segment_ = import_once(handle);
}

}  // namespace mapdev::driver
