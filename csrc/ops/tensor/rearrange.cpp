// Ops that join, reverse, rotate and cut tensors.
#include "kernels/tensor/rearrange.h"

#include <ATen/MemoryOverlap.h>
#include <ATen/WrapDimUtilsMulti.h>
#include <ATen/native/Resize.h>
#include <ATen/native/TensorShape.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/roll_native.h>

#include "kernels/tensor/copy.h"
#include "ops/support/front_end.h"

namespace mapdev::ops {
namespace {

// A diagonal further out selects the same elements, and could overflow the kernel's sums.
kernels::Triangle triangle_of(int64_t rows, int64_t columns, int64_t diagonal, bool upper) {
  return {std::clamp(diagonal, -rows, columns), upper};
}

void keep_triangle(const Tensor& self, int64_t diagonal, bool upper, const Tensor& out) {
  if (out.numel() == 0) return;
  const kernels::KeepTriangle args{triangle_of(self.size(-2), self.size(-1), diagonal, upper)};
  if (out.is_same(self)) return launch(args, {scatters(out), Operand()});
  at::assert_no_internal_overlap(out);
  launch(args, {writes(out), gathers(out.is_alias_of(self) ? self.clone() : self)});
}

Tensor triangle_indices(int64_t rows, int64_t columns, int64_t diagonal, bool upper,
                        ScalarType dtype, std::optional<at::Layout> layout) {
  TORCH_CHECK(rows >= 0, "row must be non-negative, got ", rows);
  TORCH_CHECK(columns >= 0, "col must be non-negative, got ", columns);
  TORCH_CHECK(layout.value_or(at::kStrided) == at::kStrided, "only support layout=torch.strided");
  TORCH_CHECK_NOT_IMPLEMENTED(dtype == at::kLong || dtype == at::kInt, '"', upper ? "triu" : "tril",
                              "_indices\" not implemented for '", dtype, "'");
  const kernels::Triangle triangle = triangle_of(rows, columns, diagonal, upper);

  // The diagonal crosses the rows [top, bottom), whose lengths rise or fall by one each. Those on
  // one side of them are full, and those on the other are empty.
  using Wide = __int128;
  const int64_t top = std::max<int64_t>(-triangle.diagonal, 0);
  const int64_t bottom = std::clamp<Wide>(Wide(columns) - triangle.diagonal, top, rows);
  const auto length = [&](int64_t row) {
    const auto [begin, end] = triangle.columns_of(row, columns);
    return Wide(end - begin);
  };
  const Wide count = (bottom - top) * (length(top) + length(bottom - 1)) / 2 +
                     Wide(upper ? top : rows - bottom) * columns;
  TORCH_CHECK(count <= INT64_MAX, "a triangle of ", rows, " by ", columns,
              " has too many elements");

  const Tensor out = allocate({2, static_cast<int64_t>(count)}, at::kLong);
  if (count > 0)
    launch(kernels::TriangleIndices{triangle, upper ? 0 : top, columns}, {writes(out)});
  return out.to(dtype);
}

void launch_cat(const auto& tensors, int64_t dim, const Tensor& out) {
  c10::SmallVector<Operand, 8> operands{writes(out)};
  for (const Tensor& tensor : tensors) {
    if (tensor.numel() > 0) operands.push_back(copies(tensor));
  }
  launch(kernels::Cat{static_cast<int32_t>(dim)}, Operands(operands.data(), operands.size()));
}

}  // namespace

void cat(const at::ITensorListRef& tensors, int64_t dim, int64_t, bool, bool, bool,
         at::MemoryFormat, const Tensor& out) {
  if (out.numel() > 0) launch_cat(tensors, dim, out);
}

// Contiguous inputs of one dtype need little of what the meta function works out.
std::optional<Tensor> cat_shortcut(const at::ITensorListRef& list, int64_t dim) {
  if (!list.isUnboxed() || list.empty()) return std::nullopt;
  const at::TensorList tensors = list.toUnboxed();
  const Tensor& first = tensors[0];
  if (dim < 0) dim += first.dim();
  if (dim < 0 || dim >= first.dim() || !first.is_privateuseone() ||
      first.suggest_memory_format() != at::MemoryFormat::Contiguous) {
    return std::nullopt;
  }
  at::DimVector sizes(first.sizes());
  int64_t length = 0;
  for (const Tensor& tensor : tensors) {
    if (tensor.dim() != first.dim() || tensor.dtype() != first.dtype() ||
        tensor.device() != first.device() || !tensor.is_contiguous()) {
      return std::nullopt;
    }
    length += sizes[dim] = tensor.sizes()[dim];
    if (tensor.sizes() != sizes || tensor.numel() == 0) return std::nullopt;
  }
  sizes[dim] = length;
  Tensor out = allocate(sizes, first.scalar_type());
  launch_cat(tensors, dim, out);
  return out;
}

// FSDP packs gradients with this, and casts them on the way.
Tensor& _chunk_cat_out(at::TensorList tensors, int64_t dim, int64_t chunks, Tensor& out) {
  dim = at::native::preprocess_chunk_cat_inputs(tensors, dim, chunks);
  TORCH_CHECK_INDEX(dim < tensors[0].dim(), "_chunk_cat expects tensors with a dimension");
  TORCH_CHECK_TYPE(c10::canCast(tensors[0].scalar_type(), out.scalar_type()),
                   "_chunk_cat: input types can't be cast to the desired output type ",
                   out.scalar_type());
  at::DimVector sizes(tensors[0].sizes().slice(0, dim));
  sizes.append({chunks, 0});
  std::vector<Tensor> inputs;
  for (const Tensor& tensor : tensors) {
    const int64_t slices = (tensor.size(dim) - 1) / chunks + 1;
    sizes.back() += slices * c10::multiply_integers(tensor.sizes().slice(dim + 1));
    inputs.push_back(tensor.contiguous());
  }
  at::native::resize_output(out, sizes);
  at::assert_no_internal_overlap(out);

  const DenseOutput dense(out);
  std::vector<Operand> operands{writes(*dense)};
  for (const Tensor& input : inputs) {
    at::assert_no_overlap(out, input);
    operands.push_back(reads(input));
  }
  launch(kernels::ChunkCat{static_cast<int32_t>(dim)}, Operands(operands));
  dense.finish();
  return out;
}

Tensor _chunk_cat(at::TensorList tensors, int64_t dim, int64_t chunks) {
  Tensor out = allocate({0}, tensors.empty() ? at::kFloat : tensors[0].scalar_type());
  return ops::_chunk_cat_out(tensors, dim, chunks, out);
}

void split_with_sizes_copy_out(const Tensor& self, IntArrayRef lengths, int64_t dim,
                               at::TensorList outs) {
  TORCH_CHECK(self.dim() > 0, "split expects at least a 1-dimensional tensor");
  dim = at::maybe_wrap_dim(dim, self.dim());
  __int128 total = 0;
  for (const int64_t length : lengths) {
    TORCH_CHECK(length >= 0, "split_with_sizes expects split_sizes have only non-negative ",
                "entries, but got split_sizes=", lengths);
    total += length;
  }
  TORCH_CHECK(total == self.size(dim), "split_with_sizes expects split_sizes to sum exactly to ",
              self.size(dim), " (input tensor's size at dimension ", dim,
              "), but got split_sizes=", lengths);
  TORCH_CHECK(outs.size() == lengths.size(),
              "split_with_sizes_copy_out expected an out= argument of size ", lengths.size(),
              ", got size ", outs.size());

  at::DimVector sizes(self.sizes());
  for (size_t i = 0; i < outs.size(); ++i) {
    TORCH_CHECK(outs[i].dtype() == self.dtype(), "Expected out tensor to have dtype ", self.dtype(),
                ", but got ", outs[i].dtype(), " instead");
    sizes[dim] = lengths[i];
    at::native::resize_output(outs[i], sizes);
  }
  // Resizing one output may move or reshape another, so none is described until all are done.
  std::vector<Operand> operands{reads(self)};
  for (size_t i = 0; i < outs.size(); ++i) {
    sizes[dim] = lengths[i];
    TORCH_CHECK(outs[i].sizes() == IntArrayRef(sizes) && !outs[i].is_same(self),
                "split_with_sizes_copy_out expects a tensor of its own for each output");
    at::assert_no_internal_overlap(outs[i]);
    at::assert_no_overlap(outs[i], self);
    if (outs[i].numel() > 0) operands.push_back(writes(outs[i]));
  }
  if (operands.size() > 1) launch(kernels::Split{static_cast<int32_t>(dim)}, Operands(operands));
}

Tensor narrow_copy(const Tensor& self, int64_t dim, int64_t start, int64_t length) {
  const Tensor part = self.narrow(dim, start, length);
  const Tensor out = allocate(part.sizes(), part.scalar_type());
  if (out.numel() > 0) launch(kernels::Copy{}, {writes(out), copies(part)});
  return out;
}

Tensor flip(const Tensor& self, IntArrayRef dims) {
  const kernels::Flip args{at::dim_list_to_bitset(dims, self.dim()).to_ullong()};
  const Tensor out = at::empty_like(self);
  if (out.numel() > 0) launch(args, {writes(out), reads(self)});
  return out;
}

// The CPU's front end only concatenates two views, which suits any device.
Tensor roll(const Tensor& self, IntArrayRef shifts, IntArrayRef dims) {
  return at::native::roll(self, shifts, dims);
}

void tril(const Tensor& self, int64_t diagonal, const Tensor& out) {
  keep_triangle(self, diagonal, /*upper=*/false, out);
}

void triu(const Tensor& self, int64_t diagonal, const Tensor& out) {
  keep_triangle(self, diagonal, /*upper=*/true, out);
}

Tensor tril_indices(int64_t rows, int64_t columns, int64_t offset, std::optional<ScalarType> dtype,
                    std::optional<at::Layout> layout, std::optional<at::Device>,
                    std::optional<bool>) {
  return triangle_indices(rows, columns, offset, /*upper=*/false, dtype.value_or(at::kLong),
                          layout);
}

Tensor triu_indices(int64_t rows, int64_t columns, int64_t offset, std::optional<ScalarType> dtype,
                    std::optional<at::Layout> layout, std::optional<at::Device>,
                    std::optional<bool>) {
  return triangle_indices(rows, columns, offset, /*upper=*/true, dtype.value_or(at::kLong), layout);
}

}  // namespace mapdev::ops
