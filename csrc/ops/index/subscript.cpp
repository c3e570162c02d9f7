// x[i, j] and x[i, j] = v, where some of the subscripts are tensors: NumPy's advanced indexing.
#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/TensorIterator.h>
#include <ATen/native/IndexingUtils.h>

#include "ops/index/indexed.h"

namespace mapdev::ops {
namespace {

using Subscripts = c10::List<std::optional<Tensor>>;

// If the indices are one mask on the device, returns it in a shape that broadcasts to `self`.
Tensor sole_mask(const Tensor& self, const Subscripts& indices) {
  Tensor mask;
  int64_t end = 0;
  for (size_t dim = 0; dim < indices.size(); ++dim) {
    const Tensor index = indices.get(dim).value_or(Tensor());
    if (!index.defined()) continue;
    end = dim + index.dim();
    if (mask.defined() || index.scalar_type() != at::kBool || index.device() != self.device() ||
        std::ssize(indices) - 1 + index.dim() > self.dim() ||
        index.sizes() != self.sizes().slice(dim, index.dim())) {
      return {};
    }
    mask = index;
  }
  for (; mask.defined() && end < self.dim(); ++end) mask = mask.unsqueeze(-1);
  return mask;
}

// Indices and single values may come from the CPU, as they may for CUDA.
Tensor on_device(const Tensor& tensor) {
  if (!tensor.is_cpu()) return tensor;
  // Pageable memory is staged at once, so the copy need not wait for the stream.
  return allocate(tensor.sizes(), tensor.scalar_type()).copy_(tensor, !tensor.is_pinned());
}

at::DimVector broadcast_shape(const Indexed::Indices& indices) {
  at::DimVector shape;
  for (const Tensor& index : indices) {
    try {
      shape = at::infer_size_dimvector(shape, index.sizes());
    } catch (const c10::Error&) {
      TORCH_CHECK_INDEX(false,
                        "shape mismatch: indexing tensors could not be broadcast together with "
                        "shapes ",
                        IntArrayRef(shape), ", ", index.sizes());
    }
  }
  return shape;
}

// The indices' shape takes the place of the dimensions that they index if those are adjacent, and
// otherwise comes first.
Indexed subscripted(const Tensor& self, const Subscripts& subscripts) {
  at::native::checkIndexTensorTypes(subscripts, /*allow_int=*/true);
  Subscripts uploaded;
  for (const std::optional<Tensor> index : subscripts) {
    uploaded.push_back(index && index->defined() ? on_device(*index) : index);
  }
  // This turns each mask into one index for each of its dimensions.
  const std::vector<Tensor> by_dim = at::native::expandTensors(self, uploaded);
  TORCH_CHECK_INDEX(std::ssize(by_dim) <= self.dim(), "too many indices for tensor of dimension ",
                    self.dim(), " (got ", by_dim.size(), ")");

  Indexed::Indices indices;
  at::DimVector sizes, strides, frame_sizes, frame_strides;
  size_t place = 0;
  for (int64_t dim = 0; dim < self.dim(); ++dim) {
    const bool is_indexed = dim < std::ssize(by_dim) && by_dim[dim].defined();
    (is_indexed ? sizes : frame_sizes).push_back(self.size(dim));
    (is_indexed ? strides : frame_strides).push_back(self.stride(dim));
    if (!is_indexed) continue;
    place = indices.empty() || place == frame_sizes.size() ? frame_sizes.size() : 0;
    indices.push_back(by_dim[dim]);
  }

  const at::DimVector shape = broadcast_shape(indices);
  TORCH_CHECK_INDEX(c10::multiply_integers(sizes) > 0 || c10::multiply_integers(shape) == 0,
                    "index is out of bounds for dimension with size 0");
  for (Tensor& index : indices) {
    for (size_t dim = place; dim < frame_sizes.size(); ++dim) index = index.unsqueeze(-1);
  }
  frame_sizes.insert(frame_sizes.begin() + place, shape.begin(), shape.end());
  frame_strides.insert(frame_strides.begin() + place, shape.size(), 0);
  return {self.as_strided(frame_sizes, frame_strides), indices, sizes, strides, {.wraps = true}};
}

void check_assignable(const Tensor& self, const Subscripts& subscripts, const Tensor& values) {
  TORCH_CHECK(values.dtype() == self.dtype(),
              "Index put requires the source and destination dtypes match, got ",
              self.scalar_type(), " for the destination and ", values.scalar_type(),
              " for the source.");
  if (at::has_internal_overlap(self) == at::MemOverlap::Yes) {
    TORCH_WARN(
        "Use of index_put_ on expanded tensors is deprecated. Please clone() the tensor "
        "before performing this operation.");
  }
  at::assert_no_overlap(self, values);
  for (const std::optional<Tensor> index : subscripts) {
    if (index && index->defined()) at::assert_no_overlap(self, *index);
  }
}

}  // namespace

// The meta function has laid the op out: its iterator holds the result, the frame and the indices.
void index(at::TensorIteratorBase& iter, const Tensor& self, at::DimVector sizes,
           at::DimVector strides, const Tensor& out) {
  Indexed::Indices indices;
  for (int i = 2; i < iter.ntensors(); ++i) indices.push_back(iter.tensor(i));
  for (int64_t& in_bytes : strides) in_bytes /= self.element_size();
  Indexed(iter.tensor(1), indices, sizes, strides, {.wraps = true}).read_into(out);
}

Tensor& _index_put_impl_(Tensor& self, const Subscripts& subscripts, const Tensor& values,
                         bool accumulate, bool) {
  // x[mask] = 0 need not wait to learn how many elements it sets.
  if (!accumulate && values.dim() == 0 && values.dtype() == self.dtype() &&
      !values.is_alias_of(self)) {
    if (const Tensor mask = sole_mask(self, subscripts); mask.defined()) {
      return self.masked_fill_(mask, values);
    }
  }
  check_assignable(self, subscripts, values);
  const Indexed indexed = subscripted(self, subscripts);
  TORCH_CHECK(at::is_expandable_to(values.sizes(), indexed.shape()),
              "shape mismatch: value tensor of shape ", values.sizes(),
              " cannot be broadcast to indexing result of shape ", indexed.shape());
  indexed.write(values.dim() == 0 ? on_device(values) : values,
                accumulate ? Combine::Add : Combine::Assign);
  return self;
}

}  // namespace mapdev::ops
