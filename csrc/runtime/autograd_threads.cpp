// Makes backward work when mapdevice is imported after a backward pass, as happens in notebooks.
//
// PRIVATE API. The autograd engine counts devices at its first backward pass and starts a thread
// for each. It has no hook for a device that comes later, and asserts when it meets one. So we
// reach its protected list of queues and add the threads that it would have started.
#include <torch/csrc/autograd/engine.h>

#include <thread>

#include "runtime/device.h"
#include "runtime/register.h"

namespace mapdev::runtime {
namespace {

using torch::autograd::Engine;

struct EngineAccess : Engine {
  static auto& queues(Engine& engine) { return engine.*&EngineAccess::device_ready_queues_; }
  static bool has_counted(Engine& engine) {
    return engine.*&EngineAccess::thread_pool_shared_ != nullptr;
  }
};

// Whether the engine had made its count before our library was loaded.
const bool imported_late = EngineAccess::has_counted(Engine::get_default_engine());

}  // namespace

void repair_autograd_threads() {
  if (!imported_late) return;
  Engine& engine = Engine::get_default_engine();
  auto& queues = EngineAccess::queues(engine);
  for (int device = static_cast<int>(queues.size()); device < device_count(); ++device) {
    queues.push_back(std::make_shared<torch::autograd::ReadyQueue>());
    std::thread(&Engine::thread_init, &engine, device, queues.back(), true).detach();
  }
}

}  // namespace mapdev::runtime
