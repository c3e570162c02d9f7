// [2 copy]
// Copies to the device, from it and within it.
#include <ATen/MemoryOverlap.h>
#include <torch/library.h>

#include "operand.h"
// [10 copy]
#include "pinned.h"
// [end]
#include "stream.h"

namespace backend {
namespace {

using at::Tensor;

// copy_ calls this before it has checked anything. The driver follows strides, and casts.
Tensor copy_from(const Tensor& source, const Tensor& target, bool non_blocking) {
  at::assert_no_internal_overlap(target);
  at::assert_no_partial_overlap(target, source);
  const Tensor expanded = source.expand(target.sizes());
  const mapdrv_operand to = operand(target, MAPDRV_WRITE), from = operand(expanded, MAPDRV_READ);
  mapdrv_copy_mode mode = MAPDRV_BLOCKING;
  // [8 queue]
  if (!source.is_cpu() && !target.is_cpu()) mode = MAPDRV_QUEUED;
  // [end]
  // [10 copy]
  // The program may change or free any other host memory as soon as we return.
  void* const on_host = (source.is_cpu() ? source : target).storage().data_ptr().get();
  const bool uses_pinned = non_blocking && is_pinned(on_host);
  if (uses_pinned) mode = MAPDRV_QUEUED;
  // [end]
  check(mapdrv_memcpy_strided(current_handle(), &to, &from, /*threads=*/1, mode));
  // [10 copy]
  if (uses_pinned) pinned_allocator().record_event(on_host, nullptr, current_stream());
  // [end]
  return target;
}

// [2 item]
at::Scalar item(const Tensor& self) { return self.cpu().item(); }

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  m.impl("_copy_from", copy_from);
  m.impl("_local_scalar_dense", item);
}

// PyTorch resolves a lazy conjugate or negative by copying, so the copy must be let through.
TORCH_LIBRARY_IMPL(aten, Conjugate, m) {
  m.impl("_copy_from", torch::CppFunction::makeFallthrough());
}
TORCH_LIBRARY_IMPL(aten, Negative, m) {
  m.impl("_copy_from", torch::CppFunction::makeFallthrough());
}
// [end]

}  // namespace
}  // namespace backend
