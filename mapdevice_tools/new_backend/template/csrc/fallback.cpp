// [3 arguments]
#include "fallback.h"

// [7 fallback]
#include <ATen/CPUGeneratorImpl.h>
// [end]
#include <ATen/core/LegacyTypeDispatch.h>
// [7 fallback]
#include <ATen/core/PhiloxRNGEngine.h>
// [end]

#include "driver.h"
// [7 fallback]
#include "generator.h"
// [end]

namespace backend {
namespace {

using at::Tensor;
using c10::IValue;

// Replaces each tensor in a value, which may be a list, by function(tensor).
IValue map_tensors(const IValue& value, const std::function<Tensor(const Tensor&)>& function) {
  if (value.isTensor() && value.toTensor().defined()) return function(value.toTensor());
  if (!value.isList()) return value;
  c10::impl::GenericList mapped(value.toList().elementType());
  for (const IValue& item : value.toListRef()) mapped.push_back(map_tensors(item, function));
  return mapped;
}

bool is_written(const c10::Argument& argument) {
  // Batch norm updates these two, though its schema does not say so.
  if (argument.name() == "running_mean" || argument.name() == "running_var") return true;
  return argument.alias_info() && argument.alias_info()->isWrite();
}

// As on CUDA, only single numbers and indices may be on the CPU already.
bool may_be_on_cpu(const c10::Argument& argument, const Tensor& tensor) {
  return (tensor.dim() == 0 && !is_written(argument)) || argument.name() == "indices";
}

// [3 refusals]
void check_may_fall_back(const c10::OperatorHandle& op) {
  const char* const policy = std::getenv("ACME_FALLBACK");
  TORCH_CHECK_NOT_IMPLEMENTED(!policy || std::string_view(policy) != "error", op.operator_name(),
                              " has no acme kernel for these arguments, and ACME_FALLBACK=error");
  TORCH_CHECK_NOT_IMPLEMENTED(op.hasComputedKernelForDispatchKey(c10::DispatchKey::CPU),
                              op.operator_name(), " has no kernel for acme, nor for the CPU");
  for (const c10::Argument& result : op.schema().returns()) {
    TORCH_CHECK_NOT_IMPLEMENTED(!result.alias_info() || is_written(result), op.operator_name(),
                                " has no acme kernel, and a copy cannot stand in for a view");
  }
}
// [end]

// [7 fallback]
// A generator for the CPU whose seed is a draw from ours, so that ours governs the op.
at::Generator cpu_generator_from(const IValue& given) {
  const mapdrv_philox state = reserve_numbers(given.toOptional<at::Generator>());
  return at::detail::createCPUGenerator(at::Philox4_32(state.seed, 0, state.offset / 4)());
}
// [end]

}  // namespace

// [3 round-trip]
void fall_back(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  check_may_fall_back(op);
  const at::AutoDispatchBelowADInplaceOrView autograd_has_seen_the_op;
  const std::vector<c10::Argument>& arguments = op.schema().arguments();
  const size_t first = stack->size() - arguments.size();
  std::vector<std::pair<Tensor, Tensor>> written;  // Each on the device, and its copy.

  for (size_t i = 0; i < arguments.size(); ++i) {
    IValue& value = (*stack)[first + i];
    if (value.isDevice()) value = c10::Device(c10::kCPU);
    // [7 fallback]
    if (arguments[i].name() == "generator") value = cpu_generator_from(value);
    // [end]
    value = map_tensors(value, [&](const Tensor& tensor) {
      TORCH_CHECK(tensor.device() == kDevice || may_be_on_cpu(arguments[i], tensor),
                  op.operator_name(), " expected all tensors to be on ", kDevice, ", but `",
                  arguments[i].name(), "` is on ", tensor.device());
      const Tensor copy = tensor.cpu();
      // Some losses use their result as scratch space, and warn unless it starts empty.
      if (arguments[i].is_out() && copy.dim() == 0) copy.resize_(0);
      if (is_written(arguments[i])) written.emplace_back(tensor, copy);
      return copy;
    });
  }

  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);

  for (const auto& [tensor, copy] : written) tensor.resize_(copy.sizes()).copy_(copy);
  for (size_t i = first; i < stack->size(); ++i) {
    (*stack)[i] = map_tensors((*stack)[i], [&](const Tensor& result) {
      for (const auto& [tensor, copy] : written) {
        if (copy.is_same(result)) return tensor;
      }
      return result.to(kDevice);
    });
  }
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, m) {
  m.fallback(torch::CppFunction::makeFromBoxedFunction<fall_back>());
}
// [end]

}  // namespace backend
