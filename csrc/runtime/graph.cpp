#include "runtime/graph.h"

#include <ATen/record_function.h>

#include <deque>
#include <fstream>
#include <set>

#include "driver/driver.h"
#include "runtime/device.h"
#include "runtime/launch.h"
#include "runtime/pinned_memory.h"

namespace at {
REGISTER_GRAPH_IMPL(MAPDEV, mapdev::runtime::Graph)
}

namespace mapdev::runtime {
namespace {

driver::CaptureMode capture_mode(at::GraphCaptureMode mode) {
  switch (mode) {
    case at::GraphCaptureMode::ThreadLocal: return driver::CaptureMode::ThreadLocal;
    case at::GraphCaptureMode::Relaxed: return driver::CaptureMode::Relaxed;
    default: return driver::CaptureMode::Global;
  }
}

}  // namespace

PoolId GraphCapture::pool_for(PoolId chosen) {
  if (chosen == kSharedPool || chosen == outer_pool_) return pool();
  const std::lock_guard lock(mutex_);
  inner_pools_.try_emplace(chosen, own_pool(chosen));
  return chosen;
}

size_t GraphCapture::index_of(const std::shared_ptr<PhiloxSource>& source) {
  size_t index = 0;
  while (index < draws_.size() && draws_[index].first != source) ++index;
  if (index == draws_.size()) draws_.emplace_back(source, 0);
  return index;
}

uint64_t GraphCapture::drawn(const std::shared_ptr<PhiloxSource>& source) {
  const std::lock_guard lock(mutex_);
  return draws_[index_of(source)].second;
}

void GraphCapture::set_drawn(const std::shared_ptr<PhiloxSource>& source, uint64_t numbers) {
  const std::lock_guard lock(mutex_);
  draws_[index_of(source)].second = numbers;
}

PhiloxState GraphCapture::reserve_philox(const std::shared_ptr<PhiloxSource>& source,
                                         uint64_t numbers) {
  const std::lock_guard lock(mutex_);
  const size_t index = index_of(source);
  uint64_t& drawn = draws_[index].second;
  return {index, std::exchange(drawn, drawn + numbers)};
}

void GraphCapture::keep_pinned(const c10::Storage& storage) {
  const std::lock_guard lock(mutex_);
  pinned_.push_back(storage);
}

void Graph::capture_begin(c10::MempoolId_t pool, at::GraphCaptureMode mode) {
  TORCH_CHECK(!capture_, "This graph already owns a capture. Make a new graph, or call reset().");
  TORCH_CHECK(current_stream().id() != 0, "Graphs must be captured on a non-default stream. They ",
              "can be replayed on any. torch.mapdev.graph picks a stream by itself.");
  const PoolId id = checked_pool_id(pool);
  const auto capture = std::make_shared<GraphCapture>(id == kSharedPool ? new_pool_id() : id,
                                                      chosen_pool(current_device()));
  capture->begin(current_queue(), capture_mode(mode));
  capture_ = capture;
  device_ = current_device();
}

driver::Graph& Graph::end_capture() {
  TORCH_CHECK(capture_ && !steps_, "Called capture_end() without a preceding capture_begin().");
  TORCH_CHECK(&current_queue() == &capture_->first_stream(),
              "Capture must end on the same stream it began on.");
  const auto capture = std::exchange(capture_, nullptr);
  steps_ = capture->end();
  capture_ = capture;
  return *steps_;
}

void Graph::capture_end() {
  if (!end_capture().has_kernels()) {
    TORCH_WARN("The graph is empty. Was it captured on the wrong device or stream?");
  }
  instantiate();
}

// Notes the segments that the graph uses. A replay would crash the process if one had gone.
void Graph::instantiate() {
  check_captured("instantiate");
  const driver::Memory& memory = driver::memory();
  std::set<std::weak_ptr<void>, std::owner_less<>> used;
  steps_->for_each_bound_operand([&](const Operand& operand) {
    const driver::DevicePtr address = memory.untranslate(operand.bytes);
    if (memory.device_of(address)) used.insert(memory.watch(address));
  });
  segments_.assign(used.begin(), used.end());
}

void Graph::replay(std::vector<std::byte*> buffers) {
  check_captured("replay");
  TORCH_CHECK(std::ranges::none_of(segments_, &std::weak_ptr<void>::expired),
              "The graph uses a tensor that has been freed, and its memory released. Keep every ",
              "tensor that was made before the capture alive for as long as the graph.");
  RECORD_FUNCTION("mapdevGraphLaunch", c10::ArrayRef<const c10::IValue>());
  const DeviceScope scope(device_);
  driver::Replay replay{steps_, {.buffers = std::move(buffers)}};
  for (const auto& [source, numbers] : capture_->draws_) {
    replay.bindings.generators.push_back(source->reserve(numbers));
  }
  std::deque<PinnedUse> uses(capture_->pinned_.begin(), capture_->pinned_.end());
  driver::Stream& queue = current_queue();
  driver::submit(queue, std::move(replay));
  finish_if_blocking(queue);
}

void Graph::reset() {
  if (capture_ && !steps_) {
    try {
      capture_->end();
    } catch (const std::runtime_error&) {
      // Nobody is left to hear why it failed.
    }
  }
  capture_ = nullptr;
  steps_ = nullptr;
}

c10::MempoolId_t Graph::pool() const {
  check_captured("pool");
  return {0, capture_->pool()};
}

void Graph::debug_dump(const std::string& path) {
  check_captured("debug_dump");
  TORCH_CHECK(std::ofstream(path) << steps_->to_dot() << std::flush, "Cannot write to ", path);
}

void Graph::check_captured(const char* method) const {
  TORCH_CHECK(steps_, "Called ", method, "() on a graph without a preceding successful capture.");
}

}  // namespace mapdev::runtime
