#include "runtime/sharing.h"

#include "driver/driver.h"
#include "driver/host_wait.h"
#include "driver/weak_cache.h"
#include "runtime/allocator.h"
#include "runtime/device.h"
#include "runtime/register.h"

namespace mapdev::runtime {
namespace {

// What a received storage owns. The lender may reuse the memory as soon as that is destroyed.
struct Received {
  std::shared_ptr<driver::Borrowing> borrowing;
  driver::Range bytes;

  ~Received() {
    // CUDA waits for the stream here. We wait a little, and leave a long wait to a worker.
    constexpr std::chrono::milliseconds kPatience(50);
    const auto is_unused = [frontier = driver::Frontier()] { return frontier.reached(); };
    const bool may_return = driver::poll_until(is_unused, driver::Clock::now() + kPatience);
    if (driver::checker::is_enabled()) driver::checker::unmapped(bytes);
    if (may_return) return;
    static driver::Stream& returns = *new driver::Stream(0, driver::kStreamsPerDevice);
    returns.call([is_unused, kept = std::move(borrowing)] { driver::poll_until(is_unused); });
  }
};

void free_received(void* context) {
  // A forked child would lift its parent's lock.
  if (!driver::in_bad_fork()) delete static_cast<std::shared_ptr<Received>*>(context);
}

}  // namespace

StorageHandle share_storage(const c10::Storage& storage) {
  initialize();
  // This is no synchronisation of the program's: it hides no hazard, and spoils no capture.
  driver::drain();
  raise_pending_error(storage.device().index());
  // Asking for a mutable pointer gives a copy-on-write storage its own memory.
  const auto [segment, offset] =
      block_cache(storage.device().index()).lend(device_ptr(storage.mutable_data()));
  return {segment, offset, storage.nbytes()};
}

c10::Storage open_storage(const StorageHandle& handle) {
  initialize();
  const c10::Device device(kDeviceType, resolve_device(handle.segment.device));
  // The same message may be read twice, and its loan has only one lock.
  static auto& loans = *new driver::WeakCache<std::pair<uint64_t, uint64_t>, Received>;
  const auto received = loans.get({handle.segment.ledger.token, handle.segment.serial}, [&] {
    const auto borrowing = std::make_shared<driver::Borrowing>(handle.segment);
    const driver::Range bytes = translate(borrowing->segment() + handle.offset, handle.bytes);
    return std::shared_ptr<Received>(new Received{borrowing, bytes});
  });
  void* const address = reinterpret_cast<void*>(received->borrowing->segment() + handle.offset);
  return {c10::Storage::use_byte_size_t(), handle.bytes,
          c10::DataPtr(address, new std::shared_ptr(received), free_received, device),
          c10::GetAllocator(kDeviceType), /*resizable=*/false};
}

}  // namespace mapdev::runtime
