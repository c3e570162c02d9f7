#include "distributed/work.h"

#include "driver/host_wait.h"
#include "runtime/device.h"

namespace mapdev::distributed {
namespace {

driver::Stream& current_queue_of(c10::Device device) {
  return runtime::queue_of(runtime::current_stream(device.index()));
}

}  // namespace

Work::Work(int rank, c10d::OpType type, c10::Device device, std::vector<at::Tensor> results)
    : c10d::Work(rank, type),
      device_(device),
      results_(std::move(results)),
      end_(driver::end_of(current_queue_of(device))),
      future_(c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(),
                                                       std::vector{device})) {
  future_->markCompleted(results_);
}

bool Work::wait(std::chrono::milliseconds timeout) {
  if (timeout != kNoTimeout) {
    for (const auto deadline = driver::Clock::now() + timeout; !isCompleted();) {
      TORCH_CHECK_WITH(DistBackendError, driver::Clock::now() < deadline, "The wait for ",
                       c10d::opTypeToString(opType_), " timed out after ", timeout.count(), " ms");
      std::this_thread::sleep_for(std::chrono::microseconds(100));
      driver::check_interrupt();
    }
  }
  synchronize();  // Only now, so that a wait that has timed out leaves the stream free.
  if (opType_ == c10d::OpType::BARRIER) {
    runtime::synchronize(driver::end_of(current_queue_of(device_)));
  }
  return true;
}

void Work::synchronize() {
  driver::Stream& caller = current_queue_of(device_);
  driver::wait_for(caller, end_);
  c10d::Work::synchronize();  // It tells the functional collectives that this one was awaited.
  runtime::finish_if_blocking(caller);
}

bool Work::isCompleted() { return runtime::query(end_); }

}  // namespace mapdev::distributed
