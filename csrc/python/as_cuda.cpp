// The two steps of --as-cuda that Python cannot take. Neither is taken without it.
#include <c10/core/Device.h>

#include "driver/os.h"
#include "python/bindings.h"
#include "runtime/device.h"

namespace mapdev {
namespace {

// Hundreds of functions accept a device's name, and all of them parse it with this constructor. A
// TorchFunctionMode would see only some, on one thread, and would slow every op.
constexpr const char* kDeviceFromName =
    "_ZN3c106DeviceC1ERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE";

void construct_device(c10::Device* place, const std::string& name) {
  const c10::Device parsed(name);
  new (place) c10::Device(parsed.is_cuda() ? runtime::kDeviceType : parsed.type(), parsed.index());
}

}  // namespace

void bind_as_cuda(pybind11::module_& module) {
  module.def("parse_cuda_as_mapdev", [] {
    for (const char* library : {"libtorch_python.so", "libtorch_cpu.so"}) {
      TORCH_CHECK(driver::os::redirect_import(library, kDeviceFromName,
                                              reinterpret_cast<void*>(construct_device)),
                  "mapdev cannot stand in for CUDA with this build of PyTorch's ", library);
    }
  });

  // torch.device can be neither subclassed nor patched.
  module.def("make_mutable", [](const pybind11::type& type) {
    reinterpret_cast<PyTypeObject*>(type.ptr())->tp_flags &= ~Py_TPFLAGS_IMMUTABLETYPE;
  });
}

}  // namespace mapdev
