// mapdevice._C: what torch.mapdev needs beyond the hooks that PyTorch already binds.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/Generator.h>

#include "driver/driver.h"
#include "driver/host_wait.h"
#include "driver/library.h"
#include "driver/settings.h"
#include "python/bindings.h"
#include "runtime/device.h"
#include "runtime/fallback.h"
#include "runtime/generator.h"
#include "runtime/register.h"

namespace mapdev {
namespace {

namespace py = pybind11;
using runtime::resolve_device;

unsigned long main_thread;

// A wait may come with or without the interpreter lock, depending on the caller inside PyTorch.
constexpr driver::WaitHooks kPythonHooks{
    .before_sleep = []() -> void* {
      return Py_IsInitialized() && PyGILState_Check() ? PyEval_SaveThread() : nullptr;
    },
    .after_sleep =
        [](void* state) {
          if (state) PyEval_RestoreThread(static_cast<PyThreadState*>(state));
        },
    .check_interrupt =
        [] {
          // Python runs signal handlers on its main thread alone.
          if (!Py_IsInitialized() || PyThread_get_thread_ident() != main_thread) return;
          const py::gil_scoped_acquire lock;
          if (PyErr_CheckSignals() == 0) return;
          python_error error;
          error.persist();
          throw std::move(error);
        },
};

c10::Stream stream_of(int64_t device, c10::StreamId id) {
  return c10::Stream::unpack3(id, resolve_device(device), runtime::kDeviceType);
}

}  // namespace

PYBIND11_MODULE(_C, m) {
  py::register_local_exception_translator([](std::exception_ptr error) {
    try {
      std::rethrow_exception(error);
    } catch (const c10::Error&) {
      torch::translate_exception_to_python(error);
    } catch (python_error& interrupt) {
      interrupt.restore();
    }
  });

  m.def("register_device", [](unsigned long main_thread_id) {
    runtime::register_device();
    main_thread = main_thread_id;
    driver::set_wait_hooks(kPythonHooks);
  });
  m.def("initialize", runtime::initialize);
  m.def("is_initialized", [] { return driver::started() && !driver::in_bad_fork(); });
  m.def("in_bad_fork", driver::in_bad_fork);

  m.def("selected_isa", driver::selected_isa);
  m.def("usable_isas", driver::usable_isas);
  m.def("check_setting", [] { return driver::settings().check; });
  m.def("launch_blocking", [] { return driver::settings().launch_blocking; });

  m.def("device_count", runtime::device_count);
  m.def("resolve_device", resolve_device);
  m.def("exchange_device",
        [](int64_t device) { return runtime::exchange_device(resolve_device(device)); });
  m.def("synchronize", [](int64_t device) { runtime::synchronize_device(resolve_device(device)); });
  m.def("synchronization_count", runtime::synchronization_count);

  m.def("current_stream",
        [](int64_t device) { return runtime::current_stream(resolve_device(device)).id(); });
  m.def("exchange_stream", [](int64_t device, c10::StreamId id) {
    return runtime::exchange_stream(stream_of(device, id)).id();
  });
  m.def("stream_priority", [](int64_t device, c10::StreamId id) {
    return runtime::stream_priority(stream_of(device, id));
  });

  m.def("stream_with_handle", [](int64_t device, uintptr_t handle) -> std::optional<int> {
    for (const driver::Stream* stream : driver::streams(resolve_device(device))) {
      if (reinterpret_cast<uintptr_t>(stream) == handle) return stream->index();
    }
    return std::nullopt;
  });
  m.def("is_capturing", [] {
    return driver::Capture::is_any_underway() && driver::Capture::of(runtime::current_queue());
  });

  m.def("sync_debug_mode", [] { return static_cast<int>(runtime::sync_debug_mode.load()); });
  m.def("set_sync_debug_mode",
        [](int mode) { runtime::sync_debug_mode = static_cast<runtime::SyncDebugMode>(mode); });

  m.def("default_generator", [](int64_t device) {
    return py::reinterpret_steal<py::object>(
        THPGenerator_Wrap(runtime::default_generator(resolve_device(device))));
  });

  m.def("fallback_counts", runtime::fallback_counts);
  m.def("reset_fallback_counts", runtime::reset_fallback_counts);

  bind_as_cuda(m);
  bind_compiled(m);
  bind_distributed(m);
  bind_exit(m);
  bind_hazards(m);
  bind_memory(m);
  bind_sharing(m);
  bind_tracing(m);
}

}  // namespace mapdev
