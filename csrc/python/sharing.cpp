// Storages and events as handles, which are bytes that another process can open.
#include <torch/csrc/DynamicTypes.h>
#include <torch/csrc/Storage.h>

#include <cstring>

#include "driver/driver.h"
#include "driver/event.h"
#include "python/bindings.h"
#include "runtime/allocator.h"
#include "runtime/device.h"
#include "runtime/sharing.h"

namespace mapdev {
namespace {

namespace py = pybind11;

template <class Handle>
py::bytes pack(const Handle& handle) {
  return {reinterpret_cast<const char*>(&handle), sizeof handle};
}

template <class Handle>
Handle unpack(std::string_view bytes) {
  TORCH_CHECK_VALUE(bytes.size() == sizeof(Handle), "A handle has ", sizeof(Handle),
                    " bytes, and this one has ", bytes.size());
  Handle handle;
  std::memcpy(&handle, bytes.data(), sizeof handle);
  return handle;
}

// A torch.Event's `event_id` is what our device guard made for it.
driver::Event& event_with_id(uintptr_t id) { return *reinterpret_cast<driver::Event*>(id); }

}  // namespace

void bind_sharing(py::module_& module) {
  using driver::SharedEvent;
  module.def("share_storage", [](py::handle storage) {
    return pack(runtime::share_storage(torch::createStorage(storage.ptr())));
  });
  module.def("open_storage", [](std::string_view handle) {
    return py::reinterpret_steal<py::object>(
        THPStorage_Wrap(runtime::open_storage(unpack<runtime::StorageHandle>(handle))));
  });
  module.def("collect_loans", [] {
    for (c10::DeviceIndex device = 0; device < runtime::device_count(); ++device) {
      runtime::block_cache(device).collect_loans();
    }
  });

  module.def("share_event",
             [](uintptr_t id) { event_with_id(id).share(std::make_shared<SharedEvent>()); });
  module.def("open_event", [](uintptr_t id, std::string_view handle) {
    event_with_id(id).share(std::make_shared<SharedEvent>(unpack<SharedEvent::Handle>(handle)));
  });
  module.def("event_handle",
             [](uintptr_t id) { return pack(event_with_id(id).shared()->handle()); });
}

}  // namespace mapdev
