// A moment in which no kernel runs, so that the pages under a segment can be exchanged.
#pragma once

#include <functional>

namespace mapdev::driver {

// Marks the scope in which a kernel runs. It waits for the end of a standstill.
class RunningKernel {
 public:
  RunningKernel();
  RunningKernel(const RunningKernel&) = delete;
  ~RunningKernel();
};

// Blocks the host until no kernel runs, and lets none begin before `action` has returned.
void in_standstill(const std::function<void()>& action);

}  // namespace mapdev::driver
