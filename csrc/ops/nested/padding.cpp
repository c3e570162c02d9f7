// Between nested tensors and padded dense ones. The sizes of a strided nested tensor are on the
// host, so each component is a copy of its own. The offsets of a jagged one are on the device.
#include <ATen/NestedTensorImpl.h>
#include <ATen/ops/_nested_view_from_buffer_native.h>

#include "kernels/nested/jagged.h"
#include "ops/sparse/entries.h"

namespace mapdev::ops {
namespace {

// Where component `index` lies in a padded tensor.
Tensor corner(const Tensor& padded, int64_t index, IntArrayRef sizes) {
  const IntArrayRef room = padded.sizes().slice(1);
  TORCH_CHECK(std::ranges::equal(sizes, room, std::less_equal()), "A component of size ", sizes,
              " does not fit a padded tensor of size ", padded.sizes());
  return padded.as_strided(sizes, padded.strides().slice(1),
                           padded.storage_offset() + index * padded.stride(0));
}

Tensor jagged_offsets(const char* op, at::TensorList offsets) {
  TORCH_CHECK(offsets.size() == 1, op, "(): only a single jagged dim is supported for now");
  TORCH_CHECK(offsets[0].dim() == 1 && offsets[0].numel() > 0, op,
              "(): expected 1D offsets that are not empty, but got size ", offsets[0].sizes());
  return sparse::as_indices(offsets[0]);
}

// The jagged reductions pad with an infinity, which stands for an integer dtype's limit.
at::Scalar saturated(double value, ScalarType dtype) {
  if (!at::isIntegralType(dtype, /*includeBool=*/false)) return value;
  const int bits = 8 * c10::elementSize(dtype) - c10::isSignedType(dtype);
  const uint64_t greatest = UINT64_MAX >> (64 - bits);
  const int64_t least = c10::isSignedType(dtype) ? ~greatest : 0;
  return value >= greatest ? at::Scalar(greatest) : value <= least ? at::Scalar(least) : value;
}

Tensor plain_bits(const Tensor& tensor) { return tensor.resolve_conj().resolve_neg().contiguous(); }

}  // namespace

Tensor to_padded_tensor_nested(const Tensor& self, double padding,
                               at::OptionalIntArrayRef output_size) {
  TORCH_CHECK(self.numel() > 0,
              "to_padded_tensor: at least one constituent tensor should have non-zero numel");
  const std::vector<Tensor> components = self.unbind();
  at::DimVector sizes(self.dim(), 0);
  sizes[0] = std::ssize(components);
  for (const Tensor& component : components) {
    for (int64_t dim = 0; dim < component.dim(); ++dim) {
      sizes[dim + 1] = std::max(sizes[dim + 1], component.size(dim));
    }
  }
  const IntArrayRef wanted = output_size.value_or(IntArrayRef(sizes));
  TORCH_CHECK(
      wanted.size() == sizes.size(),
      "Length of output_size does not match NestedTensor dims. Broadcasting is not supported.");
  TORCH_CHECK(
      std::ranges::equal(sizes, wanted, std::less_equal()),
      "Value in output_size is less than NestedTensor padded size. Truncation is not supported.");
  const Tensor padded = allocate(wanted, self.scalar_type()).fill_(padding);
  for (int64_t i = 0; i < sizes[0]; ++i) {
    corner(padded, i, components[i].sizes()).copy_(components[i]);
  }
  return padded;
}

// PyTorch would read these three on the host, wherever they are.
Tensor _nested_view_from_buffer(const Tensor& buffer, const Tensor& sizes, const Tensor& strides,
                                const Tensor& offsets) {
  TORCH_CHECK(sizes.is_cpu() && strides.is_cpu() && offsets.is_cpu(),
              "The sizes, strides and offsets of a nested tensor must be on the CPU");
  return at::native::_nested_view_from_buffer(buffer, sizes, strides, offsets);
}

Tensor _nested_from_padded(const Tensor& padded, const Tensor& nested_sizes, bool merge_heads) {
  TORCH_CHECK(nested_sizes.is_cpu() && nested_sizes.dim() == 2,
              "Expected the nested sizes as a matrix on the CPU");
  const Tensor source = merge_heads ? padded.permute({0, 2, 1, 3}).flatten(2) : padded;
  const Tensor sizes = nested_sizes.contiguous();
  const int64_t count = sizes.size(0), dims = sizes.size(1);
  TORCH_CHECK(source.dim() == dims + 1 && source.size(0) == count, "Nested sizes of size ",
              sizes.sizes(), " do not fit a padded tensor of size ", source.sizes());
  TORCH_CHECK(count > 0, "A nested tensor cannot be made from an empty batch");
  std::vector<Tensor> parts;
  int64_t total = 0;
  for (int64_t i = 0; i < count; ++i) {
    const IntArrayRef component(sizes.const_data_ptr<int64_t>() + i * dims, dims);
    total += parts.emplace_back(corner(source, i, component)).numel();
  }
  const Tensor nested = at::detail::make_tensor<at::native::NestedTensorImpl>(
      allocate({total}, padded.scalar_type()), sizes);
  const std::vector<Tensor> components = nested.unbind();
  for (int64_t i = 0; i < count; ++i) components[i].copy_(parts[i]);
  return nested;
}

Tensor _jagged_to_padded_dense_forward(const Tensor& values, at::TensorList offsets,
                                       IntArrayRef max_lengths, double padding) {
  const Tensor starts = jagged_offsets("_jagged_to_padded_dense_forward", offsets);
  TORCH_CHECK(max_lengths.size() == 1 && values.dim() > 0,
              "_jagged_to_padded_dense_forward(): only a single jagged dim is supported for now");
  at::DimVector sizes(values.sizes());
  sizes[0] = max_lengths[0];
  sizes.insert(sizes.begin(), starts.numel() - 1);
  const Tensor padded = allocate(sizes, values.scalar_type()), source = plain_bits(values);
  padded.fill_(saturated(padding, padded.scalar_type()));
  launch(kernels::MoveJagged{.to_padded = true}, {scatters(padded), reads(source), reads(starts)});
  return padded;
}

Tensor _padded_dense_to_jagged_forward(const Tensor& dense, at::TensorList offsets,
                                       std::optional<int64_t> total_length) {
  const Tensor starts = jagged_offsets("_padded_dense_to_jagged_forward", offsets);
  TORCH_CHECK(dense.dim() >= 2 && dense.size(0) >= starts.numel() - 1,
              "_padded_dense_to_jagged_forward(): a padded tensor of size ", dense.sizes(),
              " does not hold ", starts.numel() - 1, " sequences");
  at::DimVector sizes(dense.sizes().slice(1));
  sizes[0] = total_length ? *total_length : starts[-1].item<int64_t>();
  const Tensor values = allocate(sizes, dense.scalar_type()), source = plain_bits(dense);
  launch(kernels::MoveJagged{.to_padded = false}, {reads(source), scatters(values), reads(starts)});
  return values;
}

}  // namespace mapdev::ops
