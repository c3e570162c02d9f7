// torch.fft in half precision. PyTorch allows it for a fixed list of devices, and refuses any other
// before a kernel is reached. So the whole function runs in single precision, and is rounded once.
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/native/Resize.h>

#include "ops/support/front_end.h"

namespace mapdev::ops {

void transform_in_single_precision(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  constexpr auto kPyTorchs = c10::DispatchKey::CompositeImplicitAutograd;
  const auto is_half = [](const Tensor& tensor) {
    return c10::toRealValueType(tensor.scalar_type()) == at::kHalf;
  };
  c10::IValue& first = stack->end()[-std::ssize(op.schema().arguments())];
  const Tensor signal = first.toTensor();
  if (!is_half(signal)) return op.callBoxedForDispatchKey(kPyTorchs, *stack);

  first = signal.to(signal.is_complex() ? at::kComplexFloat : at::kFloat);
  const bool has_out = op.schema().arguments().back().is_out();
  const Tensor out = has_out ? torch::jit::pop(stack).toTensor() : Tensor();
  TORCH_CHECK(!has_out || is_half(out), "Expected out tensor to have half precision, but got ",
              out.dtype());
  c10::Dispatcher::singleton()
      .findSchemaOrThrow(op.schema().name().c_str(), "")
      .callBoxedForDispatchKey(kPyTorchs, *stack);
  const Tensor result = stack->back().toTensor();
  if (has_out) at::native::resize_output(out, result.sizes());
  stack->back() =
      has_out ? out.copy_(result) : result.to(result.is_complex() ? at::kComplexHalf : at::kHalf);
}

}  // namespace mapdev::ops
