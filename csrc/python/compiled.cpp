#include "python/compiled.h"

#include <pybind11/stl.h>
#include <torch/csrc/autograd/python_variable.h>
#include <torch/csrc/utils/device_lazy_init.h>
#include <torch/csrc/utils/pybind.h>

#include "runtime/device.h"
#include "runtime/fused_kernel.h"

namespace mapdev {
namespace {

namespace py = pybind11;

// The tensors come first, and then the sizes that were not known at compile time.
void launch_fused(const runtime::FusedKernel& kernel, const py::args& arguments) {
  c10::SmallVector<const at::TensorBase*, 16> tensors;
  c10::SmallVector<Scalar, 4> sizes;
  for (const py::handle argument : arguments) {
    if (tensors.size() < kernel.tensor_count()) {
      TORCH_CHECK_TYPE(THPVariable_Check(argument.ptr()), "A compiled kernel needs a tensor as ",
                       "argument ", tensors.size(), ", not ", Py_TYPE(argument.ptr())->tp_name);
      tensors.push_back(&THPVariable_Unpack(argument.ptr()));
    } else if (PyFloat_Check(argument.ptr())) {
      sizes.push_back({.real = argument.cast<double>()});
    } else {
      sizes.push_back(Scalar::of(argument.cast<int64_t>()));
    }
  }
  kernel.launch({tensors.data(), tensors.size()}, {sizes.data(), sizes.size()});
}

}  // namespace

void bind_compiled(py::module_& module) {
  py::class_<runtime::FusedKernel>(module, "FusedKernel")
      .def(py::init<const std::string&, std::string_view, std::string_view>())
      .def("__call__", launch_fused);

  module.def("allocate_buffer",
             [](const std::vector<int64_t>& sizes, const std::vector<int64_t>& strides,
                c10::ScalarType dtype, int64_t device) {
               torch::utils::device_lazy_init(runtime::kDeviceType);
               return at::Tensor(runtime::allocate_buffer(sizes, strides, dtype, device));
             });
}

}  // namespace mapdev
