// The end of the process: queued work is finished, and an error that nothing has seen fails it.
//
// Only the C library's exit handlers learn the status, so this runs after Python has shut down.
#include <cstdio>
#include <cstdlib>

#include "distributed/transport.h"
#include "driver/driver.h"
#include "driver/host_wait.h"
#include "driver/os.h"
#include "python/bindings.h"
#include "runtime/register.h"

namespace mapdev {
namespace {

namespace py = pybind11;

std::string unreported_faults(const driver::Frontier& frontier) {
  std::string text;
  if (driver::checker::is_enabled()) {
    const std::string finding = driver::checker::take_finding();
    if (!finding.empty()) text += "torch.mapdev.HazardError: " + finding + "\n";
  }
  for (const driver::Mark& end : frontier.ends) {
    const std::optional<driver::KernelError> error = end.stream->pending_error();
    if (!error) continue;
    return text + (error->bad_index ? "IndexError: " : "RuntimeError: ") + error->what() +
           "\nNothing waited for this op, so its error is reported at the exit. Set "
           "MAPDEV_LAUNCH_BLOCKING=1 to raise it at the op.\n";
  }
  return text;
}

// Returns the status to exit with.
int finish_work(int status) {
  if (!driver::started() || driver::in_bad_fork()) return status;
  const driver::Frontier frontier;
  const auto is_over = [&] {
    return frontier.reached() || std::ranges::any_of(frontier.ends, [](const driver::Mark& end) {
             return end.stream->pending_error().has_value();
           });
  };
  // A program that has failed may have queued a collective that its peers will never join.
  driver::poll_until(is_over, status == 0 ? driver::Clock::time_point::max()
                                          : driver::Clock::now() + distributed::kGraceOnFailure);
  const std::string faults = unreported_faults(frontier);
  std::fputs(faults.c_str(), stderr);
  return status == 0 && !faults.empty() ? EXIT_FAILURE : status;
}

void finish_work_at_exit() {
  // It is added this late so that it runs first, while all libraries are still whole.
  driver::os::at_exit([](int status) {
    const int final = finish_work(status);
    // A store that is a file removes it then.
    if (!driver::in_bad_fork()) distributed::Transport::close_all();
    if (final != status) {
      std::fflush(nullptr);
      std::_Exit(final);
    }
  });
}

}  // namespace

void bind_exit(py::module_& module) {
  using Unlocked = py::call_guard<py::gil_scoped_release>;
  module.def("finish_work", finish_work, Unlocked());
  module.def("finish_work_at_exit", finish_work_at_exit);
  module.def("settle_autograd_threads", runtime::settle_autograd_threads, Unlocked());
}

}  // namespace mapdev
