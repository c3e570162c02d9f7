// Allocating, resizing and re-pointing tensors. None of this computes anything.
#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/native/Resize.h>
#include <ATen/native/TensorFactories.h>
#include <ATen/ops/_has_compatible_shallow_copy_type_native.h>
#include <ATen/ops/_reshape_from_tensor_native.h>
#include <c10/core/CachingDeviceAllocator.h>

#include "ops/support/front_end.h"
#include "runtime/allocator.h"

namespace mapdev::ops {
namespace {

void check_options(std::optional<at::Layout> layout, std::optional<bool> pin_memory) {
  TORCH_CHECK_NOT_IMPLEMENTED(layout.value_or(at::kStrided) == at::kStrided,
                              "mapdev has no tensors of layout ", *layout);
  TORCH_CHECK(!pin_memory.value_or(false), "Only dense CPU tensors can be pinned");
}

// Under torch.use_deterministic_algorithms, new memory holds NaN or the largest integer.
bool fills_new_memory() {
  return at::globalContext().deterministicAlgorithms() &&
         at::globalContext().deterministicFillUninitializedMemory();
}

Tensor mark_uninitialized(Tensor tensor) {
  if (fills_new_memory()) at::native::fill_empty_deterministic_(tensor);
  return tensor;
}

// Gives `self` a new shape, with contiguous strides if none are given, and storage to match.
void reshape_storage(const Tensor& self, IntArrayRef sizes, IntArrayRef strides, int64_t offset) {
  at::detail::check_size_nonnegative(sizes);
  const size_t needed =
      strides.data() ? at::detail::computeStorageNbytes(sizes, strides, self.itemsize(), offset)
                     : at::detail::computeStorageNbytesContiguous(sizes, self.itemsize(), offset);
  // The storage grows first, so that running out of memory leaves the tensor as it was.
  if (c10::multiply_integers(sizes) > 0 && needed > self.storage().nbytes()) {
    runtime::resize_storage(self.storage(), needed);
  }
  c10::TensorImpl& impl = *self.unsafeGetTensorImpl();
  impl.set_storage_offset(offset);
  strides.data() ? impl.set_sizes_and_strides(sizes, strides) : impl.set_sizes_contiguous(sizes);
}

}  // namespace

Tensor empty(IntArrayRef sizes, std::optional<ScalarType> dtype, std::optional<at::Layout> layout,
             std::optional<at::Device>, std::optional<bool> pin_memory,
             std::optional<at::MemoryFormat> format) {
  check_options(layout, pin_memory);
  return mark_uninitialized(allocate(sizes, c10::dtype_or_default(dtype), format));
}

Tensor empty_strided(IntArrayRef sizes, IntArrayRef strides, std::optional<ScalarType> dtype,
                     std::optional<at::Layout> layout, std::optional<at::Device>,
                     std::optional<bool> pin_memory) {
  check_options(layout, pin_memory);
  return mark_uninitialized(allocate_strided(sizes, strides, c10::dtype_or_default(dtype)));
}

// Forward-mode autograd's zero: a shape with a flag and no memory.
Tensor _efficientzerotensor(IntArrayRef sizes, std::optional<ScalarType> dtype,
                            std::optional<at::Layout>, std::optional<at::Device>,
                            std::optional<bool>) {
  struct NoMemory final : c10::Allocator {
    c10::DataPtr allocate(size_t) override {
      return {nullptr, c10::Device(runtime::kDeviceType, runtime::current_device())};
    }
    void copy_data(void*, const void*, size_t) const override {}
  };
  static NoMemory allocator;
  const c10::DispatchKeySet keys({c10::DispatchKey::PrivateUse1, c10::DispatchKey::ZeroTensor});
  return at::detail::empty_generic(sizes, &allocator, keys, c10::dtype_or_default(dtype), {});
}

const Tensor& resize_(const Tensor& self, IntArrayRef sizes,
                      std::optional<at::MemoryFormat> format) {
  TORCH_CHECK(format != at::MemoryFormat::Preserve, "Unsupported memory format ", *format);
  const auto old_bytes = static_cast<int64_t>(self.storage().nbytes());
  if (self.sizes() != sizes) reshape_storage(self, sizes, {}, self.storage_offset());
  if (format) self.unsafeGetTensorImpl()->empty_tensor_restride(*format);
  if (fills_new_memory()) at::native::fill_resize_deterministic_(self, old_bytes);
  return self;
}

Tensor& set_(Tensor& self, at::Storage storage, int64_t offset, IntArrayRef sizes,
             IntArrayRef strides) {
  TORCH_CHECK(std::ranges::none_of(strides, [](int64_t stride) { return stride < 0; }),
              "Negative strides are not supported, got strides: ", strides);
  at::native::checkSetStorage(self, std::move(storage), offset, sizes, strides);
  reshape_storage(self, sizes, strides, offset);
  return self;
}

Tensor& set_(Tensor& self) {
  return ops::set_(self, allocate({0}, self.scalar_type()).storage(), 0, {0}, {});
}

void record_stream(Tensor& self, at::Stream stream) {
  c10::getDeviceAllocator(runtime::kDeviceType)->recordStream(self.storage().data_ptr(), stream);
}

// PyTorch's own list of dense backends leaves out PrivateUse1. Module.to would then replace
// parameters instead of moving them, which unties shared weights and strands optimizers.
bool _has_compatible_shallow_copy_type(const Tensor& self, const Tensor& from) {
  const auto is_dense = [](const Tensor& tensor) {
    return (tensor.is_cpu() || tensor.is_privateuseone()) && tensor.layout() == at::kStrided &&
           !tensor.is_nested() && !tensor.is_quantized();
  };
  return (is_dense(self) && is_dense(from)) ||
         at::native::_has_compatible_shallow_copy_type(self, from);
}

// PyTorch would read the shape on the host, wherever it is.
Tensor _reshape_from_tensor(const Tensor& self, const Tensor& shape) {
  return at::native::_reshape_from_tensor(self, shape.cpu());
}

}  // namespace mapdev::ops
