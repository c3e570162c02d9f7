#include "runtime/sharing.h"

#include "driver/driver.h"
#include "driver/host_wait.h"
#include "runtime/allocator.h"
#include "runtime/device.h"
#include "runtime/register.h"

namespace mapdev::runtime {
namespace {

// What a received storage owns. The lender may reuse the memory as soon as that is destroyed.
struct Received {
  driver::Borrowing borrowing;
  driver::Range bytes;
};

// CUDA waits for the stream here. A deleter may hold the interpreter lock and cannot be
// interrupted, so we wait only a little, and leave a long wait to a worker.
void free_received(void* context) {
  if (driver::in_bad_fork()) return;  // It has none of its parent's memory.
  constexpr std::chrono::milliseconds kPatience(20);
  static driver::Stream& returns = *new driver::Stream(0, driver::kStreamsPerDevice);
  const std::shared_ptr<Received> received(static_cast<Received*>(context));
  if (driver::checker::is_enabled()) driver::checker::unmapped(received->bytes);

  const auto is_unused = [frontier = driver::Frontier()] { return frontier.reached(); };
  const bool has_given_up = !returns.mark().reached();
  if (driver::poll_until(is_unused, driver::Clock::now() + (has_given_up ? 0 : 1) * kPatience)) {
    return;
  }
  // With room in the queue, the call does not wait.
  const uint64_t end = returns.mark().position, half = driver::Stream::kCapacity / 2;
  driver::poll_until([&] { return driver::Mark{&returns, end - std::min(end, half)}.reached(); });
  returns.call([is_unused, received] { driver::poll_until(is_unused); });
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
  const driver::Borrowing borrowing(handle.segment);
  const driver::DevicePtr address = borrowing.segment() + handle.offset;
  auto* const received = new Received{borrowing, translate(address, handle.bytes)};
  return {c10::Storage::use_byte_size_t(), handle.bytes,
          c10::DataPtr(reinterpret_cast<void*>(address), received, free_received, device),
          c10::GetAllocator(kDeviceType), /*resizable=*/false};
}

}  // namespace mapdev::runtime
