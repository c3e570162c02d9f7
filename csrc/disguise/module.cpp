// mapdevice.disguise._native: the steps of --as-cuda and --dry-run that Python cannot take.
#include <c10/core/Device.h>
#include <pybind11/pybind11.h>

#include <set>
#include <sstream>

#include "disguise/bindings.h"
#include "disguise/redirect.h"
#include "python/errors.h"
#include "runtime/device.h"
#include "runtime/overrides.h"

namespace mapdev::disguise {
namespace {

// Hundreds of functions accept a device's name, and all of them parse it with this constructor. A
// TorchFunctionMode would see only some, on one thread, and would slow every op.
constexpr const char* kDeviceFromName =
    "_ZN3c106DeviceC1ERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE";

void construct_device(c10::Device* place, const std::string& name) {
  const c10::Device parsed(name);
  new (place) c10::Device(parsed.is_cuda() ? runtime::kDeviceType : parsed.type(), parsed.index());
}

// As in CUDA, the list ends before the first entry that names no device, and a repeat voids it.
// The devices are alike, so only their number matters.
int count_listed_devices(int devices) {
  const char* const list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (!list) return devices;
  std::set<int> listed;
  std::istringstream entries(list);
  for (std::string entry; std::getline(entries, entry, ',');) {
    int index = -1;
    if (!(std::istringstream(entry) >> index) || index < 0 || index >= devices) break;
    if (!listed.insert(index).second) return 0;
  }
  return static_cast<int>(listed.size());
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  translate_errors();
  bind_rules(module);
  bind_bypasses(module);
  bind_dry_run(module);

  module.def("parse_cuda_as_mapdev", [] {
    for (const char* library : {"libtorch_python.so", "libtorch_cpu.so"}) {
      if (redirect_import(library, kDeviceFromName, reinterpret_cast<void*>(construct_device)))
        continue;
      throw std::runtime_error(
          c10::str("mapdev cannot stand in for CUDA with this build of PyTorch's ", library));
    }
  });

  module.def("follow_cuda_visible_devices",
             [] { runtime::overrides.count_visible_devices = count_listed_devices; });

  // torch.device can be neither subclassed nor patched.
  module.def("make_mutable", [](const pybind11::type& type) {
    reinterpret_cast<PyTypeObject*>(type.ptr())->tp_flags &= ~Py_TPFLAGS_IMMUTABLETYPE;
  });
}

}  // namespace mapdev::disguise
