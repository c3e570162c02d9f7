#include "runtime/allocator.h"

#include "runtime/device.h"
#include "runtime/graph.h"
#include "runtime/launch.h"
#include "runtime/register.h"

namespace mapdev::runtime {
namespace {

void* allocate_block(BlockCache& cache, size_t bytes) {
  const mapdrv_stream stream = current_handle();
  const auto capture = GraphCapture::of(stream);
  const PoolId chosen = chosen_pool(cache.device());
  return cache.allocate(bytes, stream, capture ? capture->pool_for(chosen) : chosen);
}

thread_local bool uses_scratch = false;

// Of a device that exists, and has been started.
BlockCache& started_cache(int device, bool is_scratch) {
  // Never destroyed: tensors may die after this library's static objects do.
  static const auto& caches = *[] {
    auto* created = new std::vector<BlockCache*>;
    for (int i = 0; i < 2 * device_count(); ++i) created->push_back(new BlockCache(i / 2, i % 2));
    return created;
  }();
  return *caches[2 * device + is_scratch];
}

BlockCache& cache_of(c10::DeviceIndex device, bool is_scratch) {
  initialize();
  return started_cache(resolve_device(device), is_scratch);
}

template <bool kIsScratch>
void free_block(void* address) {
  const int device = mapdrv_device_of(address);  // A forked child has none.
  if (device >= 0) started_cache(device, kIsScratch).free(static_cast<Address>(address));
}

void copy_bytes(void* target, const void* source, size_t bytes) {
  const int64_t size = static_cast<int64_t>(bytes), stride = 1;
  const auto operand = [&](const void* address) {
    return Operand{
        static_cast<Address>(const_cast<void*>(address)), &size, &stride, 1, DType::UInt8, 1};
  };
  copy(operand(target), operand(source), MAPDRV_QUEUED);
}

class Allocator final : public c10::DeviceAllocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    const c10::Device device(kDeviceType, current_device());
    BlockCache& cache = cache_of(device.index(), uses_scratch);
    if (bytes == 0) return {nullptr, device};
    // The address is its own context, as copy-on-write requires.
    void* address = allocate_block(cache, bytes);
    return {address, address, uses_scratch ? free_block<true> : free_block<false>, device};
  }

  void copy_data(void* target, const void* source, size_t bytes) const override {
    copy_bytes(target, source, bytes);
  }

  void recordStream(const c10::DataPtr& data, c10::Stream stream) override {
    // By address, so that it also finds the block behind a tensor from DLPack.
    cache_of(data.device().index(), data.get_deleter() == free_block<true>)
        .record_stream(static_cast<Address>(data.get()), handle_of(stream));
  }

  bool initialized() override { return mapdrv_get_state() != MAPDRV_NOT_STARTED; }

  void emptyCache(c10::MempoolId_t) override {
    for (c10::DeviceIndex device = 0; device < device_count(); ++device) {
      for (const bool is_scratch : {false, true}) cache_of(device, is_scratch).flush();
    }
  }

  BlockCache::Stats getDeviceStats(c10::DeviceIndex device) override {
    return block_cache(device).stats();
  }
  void resetAccumulatedStats(c10::DeviceIndex device) override {
    block_cache(device).reset_accumulated_stats();
  }
  void resetPeakStats(c10::DeviceIndex device) override { block_cache(device).reset_peak_stats(); }

  std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex device) override {
    const BlockCache& cache = block_cache(device);
    const auto [on_device, on_host] = cache.free_memory();
    return {is_real_card() ? on_device : std::min(on_device, on_host), cache.capacity()};
  }
};

}  // namespace

BlockCache& block_cache(c10::DeviceIndex device) { return cache_of(device, /*is_scratch=*/false); }

bool exchange_scratch(bool is_on) { return std::exchange(uses_scratch, is_on); }

void resize_storage(const c10::Storage& storage, size_t bytes) {
  TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
  const DeviceScope scope(storage.device().index());
  c10::DataPtr data = storage.allocator()->allocate(bytes);
  copy_bytes(data.get(), storage.data(), std::min(bytes, storage.nbytes()));
  // The old block may belong to another stream than the one that now copies from it.
  if (bytes > 0)
    c10::getDeviceAllocator(kDeviceType)->recordStream(storage.data_ptr(), current_stream());
  storage.set_data_ptr_noswap(std::move(data));
  storage.set_nbytes(bytes);
}

void register_allocator() { c10::SetAllocator(kDeviceType, new Allocator); }

}  // namespace mapdev::runtime
