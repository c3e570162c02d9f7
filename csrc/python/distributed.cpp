// mapccl, as a subclass of the Backend that PyTorch binds.
#include <torch/csrc/utils/pybind.h>

#include "distributed/backend.h"
#include "python/bindings.h"

namespace mapdev {

void bind_distributed(pybind11::module_& module) {
  namespace py = pybind11;
  using distributed::Backend;

  py::class_<Backend, c10d::Backend, c10::intrusive_ptr<Backend>>(module, "Mapccl")
      .def(py::init([](c10::intrusive_ptr<c10d::Backend> gloo) {
        return c10::make_intrusive<Backend>(std::move(gloo));
      }))
      .def_property_readonly("options", &Backend::getBackendOptions)
      // NCCL needs the ranks that stay out of a new group to say so, and PyTorch assumes all do.
      .def("perform_nocolor_split", [](const Backend&, const py::object& /*device*/) {});

  distributed::is_program_failing = [] {
    const py::gil_scoped_acquire lock;
    const py::object error = py::module_::import("sys").attr("exc_info")()[py::int_(1)];
    const bool is_plain_exit =
        py::isinstance(error, PyExc_SystemExit) && !py::bool_(error.attr("code"));
    return !error.is_none() && !is_plain_exit;
  };
}

}  // namespace mapdev
