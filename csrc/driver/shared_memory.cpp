#include "driver/shared_memory.h"

#include <tuple>

#include "driver/driver.h"
#include "driver/host_wait.h"
#include "driver/weak_cache.h"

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

Borrowing::Borrowing(const MemoryHandle& handle)
    : ledger_(open_once(handle.ledger)), slot_(handle.slot) {
  const auto check_is_lent = [&] {
    if ((ledger_->load(slot_) & ~kTaken) == handle.serial) return;
    throw std::runtime_error(
        "This mapdev tensor has been received before, and its memory given back. Send it again.");
  };
  check_is_lent();  // Otherwise the lock may be that of a later loan, which we hold too.
  poll_until([&] { return ledger_->try_lock(slot_, os::SharedFile::Lock::Shared); });
  try {
    check_is_lent();
    ledger_->store(slot_, handle.serial + kTaken);
    segment_ = import_once(handle);
  } catch (...) {
    ledger_->unlock(slot_);
    throw;
  }
}

Borrowing::~Borrowing() { ledger_->unlock(slot_); }

}  // namespace mapdev::driver
