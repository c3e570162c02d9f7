// Lets a card's rules, which are written in Python, stand before ops that are too common to enter
// Python at every call.
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/native/TypeProperties.h>
#include <c10/core/AllocatorConfig.h>
#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>

#include "disguise/bindings.h"
#include "disguise/kernels.h"
#include "python/errors.h"
#include "runtime/allocator.h"
#include "runtime/launch.h"
#include "runtime/overrides.h"

namespace mapdev::disguise {
namespace {

namespace py = pybind11;
using runtime::format_size;

// A function of Python that any thread may call. It is never released, as ops outlive Python.
class Callback {
 public:
  explicit Callback(const py::function& function) : function_(function.inc_ref()) {}

  template <class... Arguments>
  bool operator()(const Arguments&... arguments) const {
    const py::gil_scoped_acquire lock;
    try {
      return py::bool_(function_(arguments...));
    } catch (py::error_already_set& error) {
      error.restore();
      throw take_python_error();
    }
  }

 private:
  py::handle function_;
};

// Stands in the place of an op's kernel, and calls `refuse` first for some dtypes.
class DtypeGate final : public c10::OperatorKernel {
 public:
  DtypeGate(c10::SafeKernelFunction kernel, bool promotes, uint64_t dtypes, Callback refuse)
      : kernel_(std::move(kernel)), promotes_(promotes), dtypes_(dtypes), refuse_(refuse) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, c10::Stack* stack) {
    // What our own ops call inside is none of the card's business.
    if (!runtime::current_op_name()) {
      const at::ScalarType dtype = dtype_of(op.schema(), *stack);
      if (dtypes_ >> static_cast<int>(dtype) & 1) refuse_(c10::toString(dtype));
    }
    kernel_.callBoxed(op, keys, stack);
  }

 private:
  // Undefined for an empty tensor, unless the op is pointwise: CUDA's others return before they
  // pick a kernel.
  at::ScalarType dtype_of(const c10::FunctionSchema& schema, const c10::Stack& stack) const {
    const auto& parameters = schema.arguments();
    const c10::IValue* argument = stack.data() + stack.size() - parameters.size();
    at::native::ResultTypeState state;
    for (size_t i = 0; i < parameters.size(); ++i, ++argument) {
      if (!argument->isTensor() || parameters[i].is_out()) continue;
      const at::Tensor& tensor = argument->toTensor();
      if (!promotes_) return tensor.numel() ? tensor.scalar_type() : at::ScalarType::Undefined;
      state = at::native::update_result_type_state(tensor, state);
    }
    return at::native::result_type(state);
  }

  const c10::SafeKernelFunction kernel_;
  const bool promotes_;
  const uint64_t dtypes_;
  const Callback refuse_;
};

void gate_dtypes(const std::string& name, const std::string& overload,
                 const std::vector<at::ScalarType>& dtypes, const py::function& refuse) {
  const auto op = c10::Dispatcher::singleton().findSchemaOrThrow(name.c_str(), overload.c_str());
  uint64_t mask = 0;
  for (const at::ScalarType dtype : dtypes) mask |= uint64_t{1} << static_cast<int>(dtype);
  auto gate =
      std::make_unique<DtypeGate>(op.getComputedKernelForDispatchKey(c10::DispatchKey::PrivateUse1),
                                  op.hasTag(at::Tag::pointwise), mask, Callback(refuse));
  replace_kernel(c10::toString(op.operator_name()), c10::DispatchKey::PrivateUse1, std::move(gate));
}

void choose_attention_with(const py::function& function) {
  static const Callback may_fuse(function);
  runtime::overrides.may_fuse_attention = [](const runtime::AttentionCall& it) {
    return may_fuse(it.query, it.key, it.value, it.mask, it.dropout, it.is_causal, it.is_grouped);
  };
}

// Libraries match on the first sentence, and people know the others.
std::string describe_like_cuda(const runtime::Shortage& it) {
  return c10::str("CUDA out of memory. Tried to allocate ", format_size(it.requested), ". GPU ",
                  it.device, " has a total capacity of ", format_size(it.capacity), " of which ",
                  format_size(it.free), " is free. ",
                  it.allowed ? format_size(*it.allowed) + " allowed; " : "",
                  "Of the allocated memory ", format_size(it.allocated),
                  " is allocated by PyTorch, and ", format_size(it.reserved - it.allocated),
                  " is reserved by PyTorch but unallocated.\nmapdev out of memory: ", it.details);
}

// Until a device has named its own keys, c10 lets any unknown one pass. A CUDA build has done so.
void know_cudas_allocator_keys() {
  using Config = c10::CachingAllocator::AcceleratorAllocatorConfig;
  if (Config::getConfigParserHook()) return;
  Config::registerDeviceConfigParserHook(
      [](const std::string&) {},
      {"backend", "graph_capture_record_stream_reuse", "per_process_memory_fraction",
       "pinned_free_catch_all", "pinned_num_register_threads", "pinned_reserve_segment_size_mb",
       "pinned_use_cuda_host_register", "pinned_use_hip_host_register",
       "release_lock_on_cudamalloc", "release_lock_on_hipmalloc", "throw_on_cudamalloc_oom"});
}

}  // namespace

void bind_rules(py::module_& module) {
  module.def("gate_dtypes", gate_dtypes);
  module.def("is_inside_op", [] { return runtime::current_op_name() != nullptr; });
  module.def("exchange_scratch", runtime::exchange_scratch);
  module.def("put_heads_inside", [](bool is_on) { runtime::puts_heads_inside = is_on; });
  module.def("choose_attention_with", choose_attention_with);
  module.def("run_out_like_cuda",
             [] { runtime::overrides.describe_shortage = describe_like_cuda; });
  module.def("know_cudas_allocator_keys", know_cudas_allocator_keys);
}

}  // namespace mapdev::disguise
