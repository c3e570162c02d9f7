// [3 header]
// The fallback runs any op on the CPU: it copies the arguments there, and the results back.
#pragma once

#include <ATen/native/CPUFallback.h>

namespace backend {

// The stack holds the op's arguments at first, and its results afterwards.
void fall_back(const c10::OperatorHandle& op, torch::jit::Stack* stack);

// The same with the op's own signature, for a kernel that meets arguments it cannot take.
template <class Op>
constexpr auto on_cpu = at::native::call_fallback_fn<fall_back, Op>::call;

}  // namespace backend
