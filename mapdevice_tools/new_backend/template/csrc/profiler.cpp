// [12 watch]
// Kernels in torch.profiler. Kineto collects the trace, and takes a plugin for each kind of device.
#define USE_KINETO
#define FMT_HEADER_ONLY
#include <libkineto.h>
#include <output_base.h>
#include <torch/csrc/profiler/standalone/privateuse1_profiler.h>

#include "driver.h"

namespace backend {
namespace {

using namespace libkineto;

// Kineto pushes an id as each op begins on a thread, and pops it as the op ends.
thread_local std::vector<uint64_t> running_ops;

// One recording.
struct Session final : IActivityProfilerSession {
  mapdrv_subscription subscription = nullptr;
  std::map<uint64_t, uint64_t> op_of_launch;
  std::vector<mapdrv_activity> finished;
  std::unique_ptr<CpuTraceBuffer> buffer = std::make_unique<CpuTraceBuffer>();

  void pushCorrelationId(uint64_t id) override { running_ops.push_back(id); }
  void popCorrelationId() override {
    if (!running_ops.empty()) running_ops.pop_back();
  }

  // The driver calls the first on the thread that launches, and never two at once.
  static void on_launch(void* self, const mapdrv_activity* launch) {
    if (running_ops.empty()) return;
    static_cast<Session*>(self)->op_of_launch[launch->correlation] = running_ops.back();
  }
  static void on_finish(void* self, const mapdrv_activity* launch) {
    static_cast<Session*>(self)->finished.push_back(*launch);
  }

  void start() override {
    const mapdrv_observer observer{.context = this, .on_launch = on_launch, .on_finish = on_finish};
    check(mapdrv_subscribe(&observer, &subscription));
  }
  void stop() override {
    if (!subscription) return;
    if (mapdrv_get_state() == MAPDRV_STARTED) mapdrv_drain();  // Queued kernels have no times yet.
    mapdrv_unsubscribe(std::exchange(subscription, nullptr));
  }
  ~Session() override { stop(); }

  // [12 report]
  void processTrace(ActivityLogger& logger, getLinkedActivityCallback find_op, int64_t start,
                    int64_t /*end*/) override {
    // Kineto counts from the Unix epoch, and the driver's clock is the steady one.
    const std::chrono::nanoseconds shift = std::chrono::system_clock::now().time_since_epoch() -
                                           std::chrono::steady_clock::now().time_since_epoch();
    for (const mapdrv_activity& launch : finished) {
      const bool is_copy = launch.kind != MAPDRV_KERNEL;
      const auto type = is_copy ? ActivityType::GPU_MEMCPY : ActivityType::CONCURRENT_KERNEL;
      buffer->emplace_activity(buffer->span, type, launch.kernel);
      GenericTraceActivity& activity = *buffer->activities.back();
      activity.startTime = launch.started + shift.count();
      activity.endTime = launch.ended + shift.count();
      activity.id = launch.correlation;
      activity.device = kDevice.index();
      activity.resource = mapdrv_stream_number(launch.stream);  // Its row in the timeline.
      const auto op = op_of_launch.find(launch.correlation);
      if (op != op_of_launch.end()) activity.linked = find_op(op->second);
      activity.log(logger);
    }
  }
  void processTrace(ActivityLogger& logger) override {
    processTrace(logger, [](int32_t) { return nullptr; }, 0, 0);
  }

  std::unique_ptr<CpuTraceBuffer> getTraceBuffer() override { return std::move(buffer); }
  std::unique_ptr<DeviceInfo> getDeviceInfo() override {
    return std::make_unique<DeviceInfo>(DeviceInfo{0, kExceedMaxPid, "acme:0", "acme:0"});
  }
  std::vector<ResourceInfo> getResourceInfos() override { return {}; }
  std::vector<std::string> errors() override { return {}; }
  // [end]
};

// [12 plugin]
struct Profiler final : IActivityProfiler {
  using Types = std::set<ActivityType>;
  using Recording = std::unique_ptr<IActivityProfilerSession>;

  const std::string title = "acme";
  const Types types{ActivityType::CONCURRENT_KERNEL, ActivityType::GPU_MEMCPY};

  const std::string& name() const override { return title; }
  const Types& availableActivities() const override { return types; }

  // A profile of the CPU alone asks too, and gets no session.
  Recording configure(const Types& wanted, const Config&) override {
    if (!wanted.contains(ActivityType::CONCURRENT_KERNEL)) return nullptr;
    return std::make_unique<Session>();
  }
  Recording configure(int64_t, int64_t, const Types& wanted, const Config& config) override {
    return configure(wanted, config);
  }
};

REGISTER_PRIVATEUSE1_PROFILER(Profiler);
// [end]

}  // namespace
}  // namespace backend
