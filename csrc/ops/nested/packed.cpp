// The nested ops whose front ends in PyTorch call a kernel of the CPU or of CUDA.
#include "ops/nested/packed.h"

#include <ATen/ops/add_native.h>
#include <ATen/ops/bmm_native.h>
#include <ATen/ops/mul_native.h>
#include <ATen/ops/native_layer_norm.h>
#include <ATen/ops/native_layer_norm_backward.h>

namespace mapdev::ops {
namespace {

// The dense operands that CUDA broadcasts over a nested one: a row or a number for each component,
// as in [B, *, D] with [B, 1, D], and a number for each channel of [B, C, *, *].
bool broadcasts_over(const Tensor& nested, const Tensor& dense) {
  if (!nested.is_nested() || dense.is_nested() || dense.device() != nested.device()) return false;
  const auto size = [&](int64_t dim) {
    return at::native::get_nested_tensor_impl(nested)->opt_size(dim).value_or(-1);
  };
  switch (nested.dim()) {
    case 2: return dense.sizes().equals({size(0), 1});
    case 3: return dense.sizes().equals({size(0), 1, size(2)});
    case 4: return dense.sizes().equals({size(1), 1, 1});
    default: return false;
  }
}

template <class Op>
Tensor for_each_component(const Tensor& nested, const Tensor& dense, Op op) {
  const Tensor result = nested.clone(at::MemoryFormat::Contiguous);
  const std::vector<Tensor> components = result.unbind();
  for (int64_t i = 0; i < std::ssize(components); ++i) {
    op(components[i], dense.dim() == nested.dim() ? dense[i] : dense);
  }
  return result;
}

}  // namespace

PackedRows::PackedRows(const Tensor& nested, IntArrayRef row) {
  TORCH_CHECK(nested.is_nested(), "Expected a nested tensor, but got a dense one");
  nested_ = nested.contiguous();
  const int64_t first = nested.dim() - std::ssize(row);
  for (int64_t dim = first; dim < nested.dim(); ++dim) {
    TORCH_CHECK(first > 0 && impl().opt_size(dim),
                "normalized_shape extends into irregular dimensions for the nested tensor: ", row);
    TORCH_CHECK(impl().opt_size(dim) == row[dim - first], "The shape at dimension ", dim - first,
                " of ", row, " is not that in which the nested tensor's components end");
  }
  at::DimVector sizes(row);
  sizes.insert(sizes.begin(), nested.numel() / std::max<int64_t>(c10::multiply_integers(row), 1));
  rows_ = impl().get_buffer().narrow(0, 0, nested.numel()).view(sizes);
}

std::vector<int64_t> PackedRows::lengths() const {
  const auto sizes = impl().get_nested_sizes().accessor<const int64_t, 2>();
  std::vector<int64_t> result;
  for (int64_t i = 0; i < sizes.size(0); ++i) result.push_back(sizes[i][0]);
  return result;
}

Tensor PackedRows::nest(const Tensor& rows) const {
  TORCH_CHECK(rows.numel() == rows_.numel(), "A result of size ", rows.sizes(),
              " does not fit a nested tensor of ", rows_.numel(), " elements");
  return at::detail::make_tensor<at::native::NestedTensorImpl>(
      rows.contiguous().flatten(), impl().get_nested_sizes(), impl().get_nested_strides(),
      impl().get_storage_offsets());
}

const at::native::NestedTensorImpl& PackedRows::impl() const {
  return *at::native::get_nested_tensor_impl(nested_);
}

std::tuple<Tensor, Tensor, Tensor> native_layer_norm_nested(const Tensor& input, IntArrayRef shape,
                                                            const std::optional<Tensor>& weight,
                                                            const std::optional<Tensor>& bias,
                                                            double eps) {
  const PackedRows packed(input, shape);
  const auto [out, mean, rstd] = at::native_layer_norm(packed.rows(), shape, weight, bias, eps);
  return {packed.nest(out), mean.flatten(), rstd.flatten()};
}

std::tuple<Tensor, Tensor, Tensor> native_layer_norm_backward_nested(
    const Tensor& grad_out, const Tensor& input, IntArrayRef shape, const Tensor& mean,
    const Tensor& rstd, const std::optional<Tensor>& weight, const std::optional<Tensor>& bias,
    std::array<bool, 3> wanted) {
  const PackedRows packed(input, shape);
  at::DimVector statistics(shape.size() + 1, 1);
  statistics[0] = packed.rows().size(0);
  const auto [grad_input, grad_weight, grad_bias] = at::native_layer_norm_backward(
      PackedRows(grad_out, shape).rows(), packed.rows(), shape, mean.view(statistics),
      rstd.view(statistics), weight, bias, wanted);
  return {wanted[0] ? packed.nest(grad_input) : Tensor(), grad_weight, grad_bias};
}

Tensor add_nested(const Tensor& self, const Tensor& other, const at::Scalar& alpha) {
  if (!broadcasts_over(self, other)) return at::native::NestedTensor_add_Tensor(self, other, alpha);
  return for_each_component(self, other, [&](auto& a, auto&& b) { a.add_(b, alpha); });
}

Tensor mul_nested(const Tensor& self, const Tensor& other) {
  if (!broadcasts_over(self, other)) return at::native::NestedTensor_mul_Tensor(self, other);
  return for_each_component(self, other, [](auto& a, auto&& b) { a.mul_(b); });
}

Tensor& add__nested(Tensor& self, const Tensor& other, const at::Scalar& alpha) {
  return at::native::NestedTensor_add__Tensor(self, other, alpha);
}

Tensor& mul__nested(Tensor& self, const Tensor& other) {
  return at::native::NestedTensor_mul__Tensor(self, other);
}

bool is_pinned_nested(const Tensor&, std::optional<at::Device>) { return false; }

Tensor _pin_memory_nested(const Tensor& self, std::optional<at::Device>) {
  TORCH_CHECK(false, "cannot pin '", self.toString(), "' only dense CPU tensors can be pinned");
}

// CUDA has a grouped kernel in place of this function, which calls mm for each component.
Tensor bmm_nested(const Tensor& self, const Tensor& mat2) {
  return at::native::bmm_nested(self, mat2);
}

}  // namespace mapdev::ops
