// Lets an outside extension run its own kernels on mapdev's streams. Its CUDA counterpart is
// ATen/cuda/CUDAContext.h with <<<...>>>. docs/reference/extending.md shows it in use.
//
// This header and the methods of Operand are public. The other installed headers are not.
#pragma once

#include <ATen/core/TensorBase.h>

#include <initializer_list>
#include <type_traits>

#include "abi/launch.h"

namespace mapdev::extension {

// A tensor and what a kernel does with it, which the hazard checker takes on trust.
struct Use {
  const at::TensorBase& tensor;
  Access access;
};

inline Use reads(const at::TensorBase& tensor) { return {tensor, Access::Read}; }
inline Use writes(const at::TensorBase& tensor) { return {tensor, Access::Write}; }
inline Use updates(const at::TensorBase& tensor) { return {tensor, Access::Update}; }

namespace detail {
using Body = void (*)(const void* context, int64_t begin, int64_t end);
void launch(const Kernel& kernel, std::span<const std::byte> args, std::initializer_list<Use> uses);
void parallel_for(int64_t count, int64_t grain, Body body, const void* context);
}  // namespace detail

// Queues `kernel(operands)` on the current stream of the tensors' device, with an Operand for each
// use. It runs later, on another thread, so it gets a copy of `kernel` and must not call PyTorch.
// What it throws is raised by the next synchronisation.
template <class Function>
void launch(const Function& kernel, std::initializer_list<Use> uses) {
  static_assert(std::is_trivially_copyable_v<Function> && alignof(Function) <= 16,
                "a kernel is copied into the queue as bytes, so it cannot hold a tensor");
  static constexpr Kernel kHandle{Function::kName,
                                  [](const Launch& it) { it.args_as<Function>()[0](it.operands); }};
  detail::launch(kHandle, std::as_bytes(std::span(&kernel, 1)), uses);
}

// For use inside a kernel: calls `body(begin, end)` on the device's threads, for pieces of
// [0, count) that are `grain` long.
template <class Body>
void parallel_for(int64_t count, int64_t grain, const Body& body) {
  const auto call = [](const void* context, int64_t begin, int64_t end) {
    (*static_cast<const Body*>(context))(begin, end);
  };
  detail::parallel_for(count, grain, call, &body);
}

}  // namespace mapdev::extension
