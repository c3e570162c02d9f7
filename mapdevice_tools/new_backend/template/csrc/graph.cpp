// [13 capture]
// torch.accelerator.Graph: a stream's launches are recorded once, and replayed by one call.
#include "graph.h"

#include <ATen/core/GraphImplInterface.h>

#include <fstream>

#include "allocator.h"
#include "generator.h"
#include "stream.h"

namespace backend {
namespace {

// The generator of each random kernel so far, in each capture that is underway.
std::mutex draws_mutex;
std::map<mapdrv_capture, std::vector<at::Generator>> draws_so_far;

struct Graph final : at::GraphImplInterface {
  mapdrv_capture capture = 0;
  mapdrv_graph graph = nullptr;
  bool is_capturing = false;
  std::vector<at::Generator> draws;

  explicit Graph(const at::GraphImplArgs&) {}
  ~Graph() override { reset(); }

  void capture_begin(c10::MempoolId_t pool, at::GraphCaptureMode) override {
    TORCH_CHECK(!capture, "This graph has a capture already. Call reset() first.");
    TORCH_CHECK(current_stream().id() != 0, "A graph cannot be captured on the default stream.");
    TORCH_CHECK_NOT_IMPLEMENTED(pool == c10::MempoolId_t(), "acme's graphs cannot share a pool.");
    check(mapdrv_capture_begin(current_handle(), MAPDRV_CAPTURE_THREAD_LOCAL, &capture));
    is_capturing = true;
    hold_memory_of(capture);
  }

  mapdrv_status stop_capturing() {
    is_capturing = false;
    const std::lock_guard lock(draws_mutex);
    draws = std::move(draws_so_far[capture]);
    draws_so_far.erase(capture);
    return mapdrv_capture_end(capture, &graph);
  }

  void capture_end() override {
    TORCH_CHECK(is_capturing, "capture_end() needs a capture_begin() before it.");
    check(stop_capturing());
    instantiate();
  }

  // [13 replay]
  mapdrv_graph captured() const {
    TORCH_CHECK(graph, "This graph has no finished capture.");
    return graph;
  }

  void instantiate() override { check(mapdrv_graph_instantiate(captured())); }

  // Each random kernel draws as it would have without the graph.
  void replay() override {
    std::vector<mapdrv_philox> states;
    for (const at::Generator& generator : draws) states.push_back(reserve_numbers(generator));
    const mapdrv_bindings bindings{.generators = states.data(), .generator_count = states.size()};
    check(mapdrv_graph_launch(captured(), current_handle(), &bindings));
  }

  void reset() override {
    if (is_capturing) stop_capturing();
    mapdrv_graph_destroy(std::exchange(graph, nullptr));
    release_memory_of(std::exchange(capture, 0));
  }

  c10::MempoolId_t pool() const override { return {capture, 0}; }
  void enable_debug_mode() override {}  // The driver always keeps what a dump needs.
  void debug_dump(const std::string& path) override {
    TORCH_CHECK(std::ofstream(path) << mapdrv_graph_to_dot(captured()), "Cannot write to ", path);
  }
  // [end]
};

}  // namespace

// [13 random]
// The driver takes a captured kernel's seed as an index into the states of a replay.
std::optional<mapdrv_philox> reserve_in_capture(const at::Generator& generator) {
  const mapdrv_capture capture = mapdrv_stream_capture(current_handle());
  if (!capture) return std::nullopt;
  const std::lock_guard lock(draws_mutex);
  draws_so_far[capture].push_back(generator);
  return mapdrv_philox{.seed = draws_so_far[capture].size() - 1, .offset = 0};
}
// [end]

}  // namespace backend

// [13 replay]
// The key is the device's name in capitals.
namespace at {
REGISTER_GRAPH_IMPL(ACME, backend::Graph)
}  // namespace at
// [end]
