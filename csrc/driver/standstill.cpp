#include "driver/standstill.h"

#include "driver/host_wait.h"

namespace mapdev::driver {
namespace {

// Each side raises its own number and then reads the other's, so one of them gives way.
std::atomic<int> running_kernels = 0, standstills = 0;

struct Standstill {
  Standstill() { ++standstills; }
  ~Standstill() { --standstills; }
};

}  // namespace

RunningKernel::RunningKernel() {
  for (++running_kernels; standstills > 0; ++running_kernels) {
    --running_kernels;
    poll_until([] { return standstills == 0; });
  }
}

RunningKernel::~RunningKernel() { --running_kernels; }

// A collective that is running may need one that we hold back. So we let go now and then.
void in_standstill(const std::function<void()>& action) {
  std::chrono::milliseconds patience(10);
  host_wait_until([&] {
    std::this_thread::sleep_for(patience / 100);
    const Standstill standstill;
    const bool is_still = poll_until([] { return running_kernels == 0; }, Clock::now() + patience);
    if (is_still) action();
    patience *= 2;
    return is_still;
  });
}

}  // namespace mapdev::driver
