// [3 convolution]
// A convolution never reaches the fallback. PyTorch sends an outside device's to ops of their own,
// which raise until a vendor replaces them.
#include "fallback.h"

namespace backend {
namespace {

// torch.compile counts on contiguous results from these ops. The CPU's may be channels-last.
void fall_back_to(const char* name, torch::jit::Stack* stack) {
  const c10::OperatorHandle op = c10::Dispatcher::singleton().findSchemaOrThrow(name, "");
  fall_back(op, stack);
  for (auto it = stack->end() - op.schema().returns().size(); it != stack->end(); ++it) {
    if (it->toTensor().defined()) *it = it->toTensor().contiguous();
  }
}

void convolve(const c10::OperatorHandle&, torch::jit::Stack* stack) {
  fall_back_to("aten::convolution", stack);
}

// [5 convolution]
// The CPU's op has one more argument: the sizes of the bias, which it can do without.
void convolve_backward(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const auto first = stack->end() - op.schema().arguments().size();
  stack->insert(first + 3, c10::IValue());
  fall_back_to("aten::convolution_backward", stack);
}
// [end]

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  m.impl("convolution_overrideable", torch::CppFunction::makeFromBoxedFunction<convolve>());
  // [5 convolution]
  m.impl("convolution_backward_overrideable",
         torch::CppFunction::makeFromBoxedFunction<convolve_backward>());
  // [end]
}

}  // namespace
}  // namespace backend
