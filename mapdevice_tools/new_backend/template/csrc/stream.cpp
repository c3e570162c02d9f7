// [2 stream]
#include "stream.h"

// [8 pool]
#include <atomic>
#include <mutex>
#include <utility>
// [end]

namespace backend {

// [2 stream until 8 pool]
// The first call starts the driver. An import must not, or no forked child could use it.
mapdrv_stream current_handle() {
  static const mapdrv_stream stream = [] {
    mapdrv_stream created;
    check(mapdrv_stream_create(0, 0, MAPDRV_STREAM_PLAIN, &created));
    return created;
  }();
  return stream;
}
// [end]

// [8 pool]
// PyTorch never destroys a stream, so the same few are handed out in turn.
constexpr int kPooledStreams = 32;
static thread_local c10::StreamId current_id = 0;

static c10::Stream stream_with(c10::StreamId id) {
  return c10::Stream(c10::Stream::UNSAFE, kDevice, id);
}

c10::Stream current_stream() { return stream_with(current_id); }

c10::Stream exchange_stream(c10::Stream stream) {
  return stream_with(std::exchange(current_id, stream.id()));
}

c10::Stream pooled_stream() {
  static std::atomic<unsigned> turn = 0;
  return stream_with(1 + turn++ % kPooledStreams);
}

// The first call starts the driver. An import must not, or no forked child could use it.
mapdrv_stream handle_of(c10::Stream stream) {
  static mapdrv_stream handles[1 + kPooledStreams];
  static std::mutex mutex;
  const c10::StreamId id = stream.id();
  TORCH_CHECK(stream.device() == kDevice && id >= 0 && id <= kPooledStreams, stream,
              " is not a stream of ", kDevice);
  const std::lock_guard lock(mutex);
  if (!handles[id]) check(mapdrv_stream_create(0, id, MAPDRV_STREAM_PLAIN, &handles[id]));
  return handles[id];
}

mapdrv_stream current_handle() { return handle_of(current_stream()); }
// [end]

}  // namespace backend
