// Copies in every direction, and fills. Which calls wait for the stream follows CUDA's Copy.cu.
#include "kernels/tensor/copy.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/core/CachingHostAllocator.h>
#include <ATen/ops/clone_native.h>
#include <ATen/ops/zeros_like_native.h>

#include "ops/support/front_end.h"
#include "runtime/graph.h"
#include "runtime/pinned_memory.h"

namespace mapdev::ops {
namespace {

using runtime::check;
using runtime::DeviceScope;

std::array<Operand, 2> copy_operands(const Tensor& target, const Tensor& source) {
  return {runtime::operand_anywhere(target, Access::Write),
          runtime::operand_anywhere(source, Access::Copy)};
}

void memcpy_tensor(const Tensor& target, const Tensor& source, mapdrv_copy_mode mode) {
  const auto [to, from] = copy_operands(target, source);
  runtime::copy(to, from, mode);
}

// Runs on the source's stream, between two barriers with the target's.
void copy_between_devices(const Tensor& target, const Tensor& source) {
  const DeviceScope scope(source.device().index());
  const mapdrv_stream from = runtime::current_handle();
  const mapdrv_stream to = runtime::handle_of(runtime::current_stream(target.device().index()));
  check(mapdrv_stream_wait_stream(from, to));
  memcpy_tensor(target, source, MAPDRV_QUEUED);
  check(mapdrv_stream_wait_stream(to, from));
}

void copy_pinned(const Tensor& target, const Tensor& source, const Tensor& pinned) {
  const runtime::PinnedUse use(pinned.storage());
  memcpy_tensor(target, source, MAPDRV_QUEUED);
}

void copy_with_host(const Tensor& target, const Tensor& source, bool non_blocking) {
  const Tensor& on_host = source.is_cpu() ? source : target;
  const DeviceScope scope((source.is_cpu() ? target : source).device().index());
  if (non_blocking && runtime::is_pinned(on_host.storage().data())) {
    copy_pinned(target, source, on_host);
  } else if (non_blocking && source.is_cpu()) {
    runtime::forbid_in_capture("A copy from a CPU tensor that is not pinned");
    // The caller may change pageable memory as soon as we return, so its values are staged.
    const Tensor staged =
        at::detail::empty_generic(source.sizes(), at::getHostAllocator(runtime::kDeviceType),
                                  c10::DispatchKeySet(c10::DispatchKey::CPU), source.scalar_type(),
                                  source.suggest_memory_format());
    runtime::run_now(kernel_for<kernels::Copy>(), {}, copy_operands(staged, source),
                     runtime::thread_count());
    copy_pinned(target, staged, staged);
  } else {
    memcpy_tensor(target, source, MAPDRV_BLOCKING);
  }
}

bool keeps_strides(const Tensor& tensor, std::optional<at::MemoryFormat> format) {
  return format.value_or(at::MemoryFormat::Preserve) == at::MemoryFormat::Preserve &&
         tensor.is_non_overlapping_and_dense();
}

}  // namespace

// copy_ comes here before it has checked anything.
Tensor _copy_from(const Tensor& source, const Tensor& target, bool non_blocking) {
  for (const Tensor& tensor : {source, target}) {
    TORCH_CHECK_NOT_IMPLEMENTED(tensor.is_cpu() || tensor.is_privateuseone(),
                                "Cannot copy between mapdev and ", tensor.device(),
                                " directly: go through the CPU");
  }
  TORCH_CHECK(at::is_expandable_to(source.sizes(), target.sizes()), "output with shape ",
              target.sizes(), " doesn't match the broadcast shape ",
              at::infer_size_dimvector(target.sizes(), source.sizes()));
  at::assert_no_internal_overlap(target);
  at::assert_no_partial_overlap(target, source);
  if (source.is_complex() && !target.is_complex() && target.scalar_type() != at::kBool) {
    TORCH_WARN_ONCE("Casting complex values to real discards the imaginary part");
  }
  if (target.numel() == 0) return target;

  if (source.device() == target.device()) {
    launch(kernels::Copy{}, {writes(target), copies(source)});
  } else if (source.is_cpu() || target.is_cpu()) {
    copy_with_host(target, source, non_blocking);
  } else {
    copy_between_devices(target, source);
  }
  return target;
}

Tensor _copy_from_and_resize(const Tensor& source, const Tensor& target) {
  return ops::_copy_from(source, target.resize_(source.sizes()), false);
}

Tensor& fill_(Tensor& self, const at::Scalar& value) {
  const Tensor element = host_scalar(value, self.scalar_type());
  if (self.numel() > 0) launch(kernels::Copy{}, {writes(self), reads(element)});
  return self;
}

Tensor& fill_(Tensor& self, const Tensor& value) {
  TORCH_CHECK(value.dim() == 0, "fill_ only supports 0-dimension value tensor but got tensor with ",
              value.dim(), " dimensions.");
  if (value.device() != self.device()) return self.fill_(value.item());
  // The value may be an element of the very tensor that is being filled.
  const Tensor element = self.is_alias_of(value) ? value.clone() : value;
  if (self.numel() > 0) launch(kernels::Copy{}, {writes(self), reads(element)});
  return self;
}

Tensor& zero_(Tensor& self) {
  // All-zero bits, which also suits the dtypes that have no arithmetic.
  alignas(16) std::byte bits[16] = {};
  const Operand target = writes(self);
  const Operand zero{
      .bytes = bits, .dtype = target.dtype, .item_size = target.item_size, .access = Access::Value};
  if (self.numel() > 0) launch(kernels::Copy{}, {target, zero});
  return self;
}

// PyTorch builds these two from other ops, whose dispatch is a fifth of a small call's time.
Tensor clone(const Tensor& self, std::optional<at::MemoryFormat> format) {
  if (!keeps_strides(self, format) || self._is_zerotensor()) return at::native::clone(self, format);
  Tensor out = allocate_strided(self.sizes(), self.strides(), self.scalar_type());
  if (out.numel() > 0) launch(kernels::Copy{}, {writes(out), copies(self)});
  return out;
}

Tensor zeros_like(const Tensor& self, std::optional<ScalarType> dtype,
                  std::optional<at::Layout> layout, std::optional<at::Device> device,
                  std::optional<bool> pin_memory, std::optional<at::MemoryFormat> format) {
  if (!keeps_strides(self, format) || layout.value_or(at::kStrided) != at::kStrided ||
      device.value_or(self.device()) != self.device() || pin_memory.value_or(false)) {
    return at::native::zeros_like(self, dtype, layout, device, pin_memory, format);
  }
  Tensor out = allocate_strided(self.sizes(), self.strides(), dtype.value_or(self.scalar_type()));
  ops::zero_(out);
  return out;
}

}  // namespace mapdev::ops
