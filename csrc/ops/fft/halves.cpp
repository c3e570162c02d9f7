// torch.fft in half precision. PyTorch allows it for a fixed list of devices, and refuses any other
// before a kernel is reached. So the whole function runs in single precision, and is rounded once.
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/native/Resize.h>

#include "ops/support/front_end.h"

namespace mapdev::ops {

void transform_in_single_precision(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const auto call_pytorchs = [&] {
    op.callBoxedForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd, *stack);
  };
  const auto is_half = [](const Tensor& tensor) {
    return c10::toRealValueType(tensor.scalar_type()) == at::kHalf;
  };
  const auto single = [](const Tensor& half) {
    return half.is_complex() ? at::kComplexFloat : at::kFloat;
  };
  c10::IValue& signal = stack->end()[-std::ssize(op.schema().arguments())];
  if (!is_half(signal.toTensor())) return call_pytorchs();

  signal = signal.toTensor().to(single(signal.toTensor()));
  const Tensor out = op.schema().arguments().back().is_out() ? stack->back().toTensor() : Tensor();
  if (out.defined()) {
    TORCH_CHECK(is_half(out), "Expected out tensor to have half precision, but got ", out.dtype());
    stack->back() = out.new_empty({0}, single(out));
  }
  call_pytorchs();
  const Tensor result = stack->back().toTensor();
  if (out.defined()) at::native::resize_output(out, result.sizes());
  stack->back() = out.defined() ? out.copy_(result)
                                : result.to(result.is_complex() ? at::kComplexHalf : at::kHalf);
}

}  // namespace mapdev::ops
