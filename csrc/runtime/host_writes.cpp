#include "runtime/host_writes.h"

#include <ATen/core/function_schema.h>
#include <ATen/record_function.h>

#include "driver/checker/checker.h"
#include "runtime/launch.h"

namespace mapdev::runtime {
namespace {

at::CallbackHandle host_write_observer();

bool may_be_in_transfer(const at::TensorBase& tensor) {
  // Fake, sparse and wrapped tensors have no plain address.
  if (!tensor.defined() || !tensor.is_cpu() || !tensor.has_storage() || tensor.is_nested() ||
      tensor.key_set().has(c10::DispatchKey::Python) || tensor.numel() == 0) {
    return false;
  }
  return driver::checker::has_transfers(static_cast<const std::byte*>(tensor.storage().data()));
}

std::unique_ptr<at::ObserverContext> note_host_writes(const at::RecordFunction& call) {
  if (!driver::checker::has_transfers()) {
    at::disableCallback(host_write_observer());
    return nullptr;
  }
  for (size_t i = 0; i < call.inputs().size(); ++i) {
    const c10::IValue& input = call.inputs()[i];
    if (!input.isTensor() || !may_be_in_transfer(input.toTensor())) continue;
    const std::optional<c10::FunctionSchema> schema = call.operator_schema();
    const c10::AliasInfo* alias = schema ? schema->arguments()[i].alias_info() : nullptr;
    if (!alias || !alias->isWrite()) continue;
    // A symbol's text lives for ever.
    driver::checker::host_writes(
        driver::Footprint(operand_anywhere(input.toTensor(), Access::Read)),
        {c10::Symbol::fromQualString(schema->name()).toQualString(), driver::current_site()});
  }
  return nullptr;
}

at::CallbackHandle host_write_observer() {
  static const at::CallbackHandle handle =
      at::addGlobalCallback(at::RecordFunctionCallback(note_host_writes)
                                .needsInputs(true)
                                .scopes({at::RecordScope::FUNCTION}));
  return handle;
}

}  // namespace

void observe_host_writes() { at::reenableCallback(host_write_observer()); }

}  // namespace mapdev::runtime
