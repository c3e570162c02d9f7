// Kernels in torch.profiler. Kineto, which collects the trace, takes a plugin for each kind of
// device. Its CUDA counterpart is CuptiActivityProfiler.
//
// Each launch becomes two activities, joined by an arrow: the call on the host's thread, and the
// kernel in its stream's lane. Both are linked to the op that was running, by the id that Kineto
// pushes as each op begins.
#include <libkineto.h>
#include <output_base.h>
#include <torch/csrc/profiler/standalone/privateuse1_profiler.h>

#include "driver/driver.h"
#include "driver/submit.h"

namespace mapdev::runtime {
namespace {

using libkineto::ActivityType;

struct TracedLaunch {
  const driver::Stream* stream;
  const char *name, *op;
  bool is_transfer;
  uint64_t op_id;
  int32_t thread;
  driver::Clock::time_point called;
  driver::Timing timing = {};
};

thread_local std::vector<uint64_t> running_op_ids;

// Kineto runs one session at a time.
std::mutex traced_mutex;
std::vector<std::shared_ptr<TracedLaunch>>& traced_launches() {
  static auto& launches = *new std::vector<std::shared_ptr<TracedLaunch>>;
  return launches;
}

// CUDA's name for a copy to or from the host, or null for any other launch.
const char* transfer_name(Operands operands) {
  if (operands.size() != 2 || operands[1].access != Access::Copy) return nullptr;
  const auto is_on_host = [&memory = driver::memory()](const Operand& operand) {
    return !memory.device_of(memory.untranslate(operand.bytes));
  };
  return is_on_host(operands[0])   ? "Memcpy DtoH"
         : is_on_host(operands[1]) ? "Memcpy HtoD"
                                   : nullptr;
}

std::shared_ptr<driver::Timing> trace_launch(const driver::Stream& stream, const Launch& launch) {
  const char* const transfer = transfer_name(launch.operands);
  const auto traced = std::make_shared<TracedLaunch>(
      TracedLaunch{&stream, transfer ? transfer : launch.kernel->name, launch.op, !!transfer,
                   running_op_ids.empty() ? 0 : running_op_ids.back(), libkineto::systemThreadId(),
                   driver::Clock::now()});
  const std::lock_guard lock(traced_mutex);
  traced_launches().push_back(traced);
  return {traced, &traced->timing};
}

class ProfilerSession final : public libkineto::IActivityProfilerSession {
 public:
  void start() override {
    // The trace counts from the Unix epoch, and our clock is the steady one.
    epoch_ = driver::Clock::now() - std::chrono::system_clock::now().time_since_epoch();
    driver::tracer = trace_launch;
  }

  void stop() override {
    driver::tracer = nullptr;
    {
      const std::lock_guard lock(traced_mutex);
      launches_ = std::exchange(traced_launches(), {});
    }
    if (!launches_.empty()) driver::drain();
  }

  void pushCorrelationId(uint64_t id) override { running_op_ids.push_back(id); }
  void popCorrelationId() override {
    if (!running_op_ids.empty()) running_op_ids.pop_back();
  }

  void processTrace(libkineto::ActivityLogger& logger) override {
    processTrace(logger, [](int32_t) { return nullptr; }, 0, 0);
  }

  void processTrace(libkineto::ActivityLogger& logger, libkineto::getLinkedActivityCallback op_of,
                    int64_t start, int64_t) override {
    std::set<int> devices;
    std::set<const driver::Stream*> streams;
    for (const auto& launch : launches_) {
      // Another thread may have been in the middle of it as the session stopped.
      if (launch->timing.ended == driver::Clock::time_point()) continue;
      add_activities(*launch, launch->op_id ? op_of(launch->op_id) : nullptr);
      devices.insert(launch->stream->device());
      streams.insert(launch->stream);
    }
    for (const int device : devices) {
      const std::string name = "mapdev:" + std::to_string(device);
      logger.handleDeviceInfo({device, libkineto::kExceedMaxPid + device, name, name}, start);
    }
    for (const driver::Stream* stream : streams) {
      const int lane = stream->index();
      logger.handleResourceInfo({lane, lane, stream->device(), "stream " + std::to_string(lane)},
                                start);
    }
    for (const auto& activity : buffer_->activities) activity->log(logger);
  }

  std::unique_ptr<libkineto::CpuTraceBuffer> getTraceBuffer() override {
    return std::move(buffer_);
  }
  // These two know only one device, so processTrace names ours.
  std::unique_ptr<libkineto::DeviceInfo> getDeviceInfo() override { return nullptr; }
  std::vector<libkineto::ResourceInfo> getResourceInfos() override { return {}; }
  std::vector<std::string> errors() override { return {}; }

 private:
  void add_activities(const TracedLaunch& launch, const libkineto::ITraceActivity* op) {
    // Not the launch's own number, which every replay of a graph repeats.
    const auto id = static_cast<int32_t>(buffer_->activities.size() / 2 + 1);
    const auto add = [&](ActivityType type, const char* name, auto start, auto end) -> auto& {
      buffer_->emplace_activity(buffer_->span, type, name);
      libkineto::GenericTraceActivity& activity = *buffer_->activities.back();
      activity.startTime = std::chrono::nanoseconds(start - epoch_).count();
      activity.endTime = std::chrono::nanoseconds(end - epoch_).count();
      activity.id = activity.flow.id = id;
      activity.flow.type = libkineto::kLinkAsyncCpuGpu;
      activity.linked = op;
      activity.addMetadata("correlation", id);
      return activity;
    };
    const auto& [queued, started, ended] = launch.timing;

    auto& call =
        add(ActivityType::PRIVATEUSE1_RUNTIME,
            launch.is_transfer ? "mapdevMemcpy" : "mapdevLaunchKernel", launch.called, queued);
    call.device = libkineto::processId();
    call.resource = call.threadId = launch.thread;
    call.flow.start = true;

    auto& kernel =
        add(launch.is_transfer ? ActivityType::GPU_MEMCPY : ActivityType::CONCURRENT_KERNEL,
            launch.name, started, ended);
    kernel.device = launch.stream->device();
    kernel.resource = launch.stream->index();
    kernel.addMetadata("device", kernel.device);
    kernel.addMetadata("stream", kernel.resource);
    kernel.addMetadataQuoted("op", launch.op);
  }

  driver::Clock::time_point epoch_;
  std::vector<std::shared_ptr<TracedLaunch>> launches_;
  std::unique_ptr<libkineto::CpuTraceBuffer> buffer_ =
      std::make_unique<libkineto::CpuTraceBuffer>();
};

class Profiler final : public libkineto::IActivityProfiler {
  using Session = std::unique_ptr<libkineto::IActivityProfilerSession>;
  using Types = std::set<ActivityType>;

 public:
  const std::string& name() const override { return name_; }
  const Types& availableActivities() const override { return types_; }

  // A profile of the CPU alone gets no session.
  Session configure(const Types& wanted, const libkineto::Config&) override {
    if (!wanted.contains(ActivityType::CONCURRENT_KERNEL)) return nullptr;
    return std::make_unique<ProfilerSession>();
  }
  Session configure(int64_t, int64_t, const Types& wanted,
                    const libkineto::Config& config) override {
    return configure(wanted, config);
  }

 private:
  const std::string name_ = "mapdev";
  const Types types_{ActivityType::PRIVATEUSE1_RUNTIME, ActivityType::CONCURRENT_KERNEL,
                     ActivityType::GPU_MEMCPY};
};

REGISTER_PRIVATEUSE1_PROFILER(Profiler);

}  // namespace
}  // namespace mapdev::runtime
