// [2 empty]
// Making and reshaping tensors. PyTorch does the arithmetic, and asks our allocator for the bytes.
#include "tensors.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
// [6 set]
#include <ATen/ops/is_set_to_native.h>
#include <ATen/ops/set_native.h>
// [end]
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_as_complex_native.h>
#include <ATen/ops/view_as_real_native.h>
#include <ATen/ops/view_native.h>
#include <c10/core/DeviceGuard.h>
#include <c10/util/strides.h>
#include <torch/library.h>

namespace backend {

// [2 resize]
void resize_storage(const c10::Storage& storage, size_t bytes) {
  TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
  c10::DataPtr memory = storage.allocator()->allocate(bytes);
  const size_t kept = std::min(bytes, storage.nbytes());
  if (kept > 0) storage.allocator()->copy_data(memory.get(), storage.data(), kept);
  storage.set_data_ptr_noswap(std::move(memory));
  storage.set_nbytes(bytes);
}
// [end]

namespace {

using at::IntArrayRef;
using at::Tensor;
using std::optional;

// A tensor's keys tell the dispatcher whose kernels to call.
constexpr c10::DispatchKeySet kKeys(c10::DispatchKey::PrivateUse1);

Tensor empty(IntArrayRef sizes, optional<at::ScalarType> dtype, optional<at::Layout>,
             optional<at::Device> device, optional<bool>, optional<at::MemoryFormat> format) {
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_generic(sizes, c10::GetAllocator(c10::kPrivateUse1), kKeys,
                                   c10::dtype_or_default(dtype), format);
}

Tensor empty_strided(IntArrayRef sizes, IntArrayRef strides, optional<at::ScalarType> dtype,
                     optional<at::Layout>, optional<at::Device> device, optional<bool>) {
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_strided_generic(sizes, strides, c10::GetAllocator(c10::kPrivateUse1),
                                           kKeys, c10::dtype_or_default(dtype));
}

// [2 resize]
// Checks a shape, and grows the storage if it is too small to hold that.
void make_room(const c10::Storage& storage, size_t itemsize, IntArrayRef sizes, IntArrayRef strides,
               int64_t offset) {
  at::detail::check_size_nonnegative(sizes);
  const size_t needed = at::detail::computeStorageNbytes(sizes, strides, itemsize, offset);
  if (needed > storage.nbytes()) resize_storage(storage, needed);
}

const Tensor& resize_(const Tensor& self, IntArrayRef sizes, optional<at::MemoryFormat> format) {
  if (self.sizes() != sizes) {
    const at::DimVector strides = c10::contiguous_strides(sizes);
    make_room(self.storage(), self.itemsize(), sizes, strides, self.storage_offset());
    self.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides);
  }
  if (format) self.unsafeGetTensorImpl()->empty_tensor_restride(*format);
  return self;
}
// [end]

// [2 register]
// Without this, Module.to would replace parameters, and so untie shared weights.
bool can_share_data(const Tensor& self, const Tensor& from) {
  const auto is_plain = [](const Tensor& it) {
    return it.layout() == at::kStrided && (it.is_cpu() || it.is_privateuseone());
  };
  return is_plain(self) && is_plain(from);
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  m.impl("empty.memory_format", empty);
  m.impl("empty_strided", empty_strided);
  m.impl("resize_", resize_);
  m.impl("_has_compatible_shallow_copy_type", can_share_data);
  // Views touch no data, so PyTorch's own serve any device.
  m.impl("as_strided", at::native::as_strided_tensorimpl);
  m.impl("view", at::native::view);
  m.impl("_reshape_alias", at::native::_reshape_alias);
  m.impl("unfold", at::native::unfold);
  m.impl("view_as_real", at::native::view_as_real);
  m.impl("view_as_complex", at::native::view_as_complex);
}
// [end]

// [6 set]
// Makes the tensor a view of a storage. No strides means contiguous ones.
Tensor& set_(Tensor& self, at::Storage storage, int64_t offset, IntArrayRef sizes,
             IntArrayRef strides) {
  TORCH_CHECK(storage.device() == self.device(), "A tensor on ", self.device(),
              " cannot take a storage on ", storage.device());
  TORCH_CHECK(offset >= 0 && std::ranges::all_of(strides, [](int64_t it) { return it >= 0; }),
              "The offset ", offset, " and the strides ", strides, " must not be negative");
  const at::DimVector contiguous = c10::contiguous_strides(sizes);
  if (strides.empty()) strides = contiguous;
  make_room(storage, self.itemsize(), sizes, strides, offset);
  self.unsafeGetTensorImpl()->set_storage_keep_dtype(std::move(storage));
  self.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides, offset);
  return self;
}

// x.set_() lets go of the storage, and leaves x with no elements.
Tensor& set_empty_(Tensor& self) {
  const Tensor nothing = empty({0}, self.scalar_type(), {}, self.device(), {}, {});
  return set_(self, nothing.storage(), 0, nothing.sizes(), nothing.strides());
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  m.impl("set_.source_Storage_storage_offset", set_);
  m.impl("set_", set_empty_);
  // PyTorch's own versions of these only call the first one, or compare shapes.
  m.impl("set_.source_Storage", static_cast<Tensor& (*)(Tensor&, at::Storage)>(at::native::set_));
  m.impl("set_.source_Tensor", at::native::set_tensor_);
  m.impl("is_set_to", at::native::is_set_to);
}
// [end]

}  // namespace
}  // namespace backend
