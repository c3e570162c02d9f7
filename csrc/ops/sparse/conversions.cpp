// Building sparse tensors and changing their form. PyTorch's own conversions are made of dense ops
// and of the few ops here, which it leaves to each backend.
#include <ATen/SparseCsrTensorUtils.h>
#include <ATen/native/DispatchStub.h>
#include <ATen/ops/_sparse_compressed_tensor_unsafe.h>
#include <ATen/ops/_to_sparse_bsc_native.h>
#include <ATen/ops/_to_sparse_bsr_native.h>
#include <ATen/ops/_to_sparse_native.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty_native.h>
#include <ATen/ops/stack.h>

#include "kernels/sparse/indices.h"
#include "ops/sparse/entries.h"

namespace mapdev::ops {
namespace {

using namespace sparse;

// Gathers the entries of a COO matrix into dense blocks, in the layout BSR or BSC.
Tensor to_blocks(const Tensor& matrix, at::Layout layout, IntArrayRef block) {
  TORCH_CHECK(matrix.sparse_dim() == 2, "conversion from Sparse to ", layout,
              " for input tensors with sparse_dim()!=2 is not supported");
  TORCH_CHECK(block.size() == 2 && block[0] > 0 && block[1] > 0,
              "blocksize needs to be a tuple of two positive numbers, but got ", block);
  TORCH_CHECK(matrix.size(0) % block[0] == 0 && matrix.size(1) % block[1] == 0,
              "tensor sparse size (", matrix.size(0), ",", matrix.size(1),
              ") must be divisible by given blocksize (", block[0], ",", block[1], ")");
  const Tensor coo = matrix.coalesce(), indices = coo._indices(), values = coo._values();
  const int major = layout == at::kSparseBsr ? 0 : 1, minor = 1 - major;
  const Tensor places = at::stack(
      {indices[major].floor_divide(block[major]), indices[minor].floor_divide(block[minor])});
  const Tensor pattern =
      make_coo(places, places[0], {coo.size(major) / block[major], coo.size(minor) / block[minor]},
               /*is_coalesced=*/false)
          .coalesce();

  at::DimVector sizes{pattern._nnz(), block[0], block[1]};
  sizes.append(values.sizes().begin() + 1, values.sizes().end());
  const Tensor blocks = values.new_zeros(sizes);
  blocks.index_put_(c10::List<std::optional<Tensor>>({find_entries(pattern, places),
                                                      indices[0].remainder(block[0]),
                                                      indices[1].remainder(block[1])}),
                    values);
  const Csr grid = Csr::of(pattern);
  return at::_sparse_compressed_tensor_unsafe(grid.offsets, grid.columns, blocks, coo.sizes(),
                                              blocks.options().layout(layout));
}

Tensor reblock(const Tensor& self, at::Layout layout, IntArrayRef block,
               std::optional<int64_t> dense_dim) {
  TORCH_CHECK(!dense_dim, "conversion from ", self.layout(), " to ", layout,
              " with dense_dim argument given is not supported");
  TORCH_CHECK(self.is_sparse() || self.dim() == 2 + self.dense_dim(), "conversion from ",
              self.layout(), " to ", layout, " for batched inputs is not supported");
  const Tensor result = to_blocks(to_coo(self), layout, block);
  return self.is_sparse() ? result : with_index_dtype(result, at::sparse_csr::getIndexDtype(self));
}

// PyTorch lays a batch of matrices end to end, so its first coordinate may exceed the first size.
Tensor flatten_for_pytorch(const Tensor& indices, IntArrayRef sizes) {
  at::DimVector unbounded(sizes);
  unbounded[0] = INT64_MAX;
  return sparse::flatten_indices(indices, unbounded);
}

}  // namespace

Tensor sparse::with_index_dtype(const Tensor& tensor, ScalarType dtype) {
  const auto [compressed, plain] = at::sparse_csr::getCompressedPlainIndices(tensor);
  return at::_sparse_compressed_tensor_unsafe(compressed.to(dtype), plain.to(dtype),
                                              tensor.values(), tensor.sizes(), tensor.options());
}

Tensor sparse::in_layout_of(const Tensor& model, const Tensor& coo) {
  if (model.is_sparse()) return coo;
  const Tensor result = has_blocks(model)
                            ? to_blocks(coo, model.layout(), at::sparse_csr::getBlockSize(model))
                            : coo.to_sparse(model.layout());
  return with_index_dtype(result, at::sparse_csr::getIndexDtype(model));
}

// PyTorch leaves the offsets unwritten, which is no matrix at all.
Tensor empty_sparse(IntArrayRef sizes, std::optional<ScalarType> dtype,
                    std::optional<at::Layout> layout, std::optional<at::Device> device,
                    std::optional<bool> pin, std::optional<at::MemoryFormat> format) {
  const bool by_rows = layout == at::kSparseCsr;
  if (sizes.size() < 2 || std::ranges::min(sizes) < 0 || (!by_rows && layout != at::kSparseCsc)) {
    return at::native::empty_sparse_compressed(sizes, dtype, layout, device, pin,
                                               format);  // Raises.
  }
  at::DimVector entries(sizes.slice(0, sizes.size() - 1)), offsets = entries;
  entries.back() = 0;
  offsets.back() = sizes.end()[by_rows ? -2 : -1] + 1;
  const Tensor values = allocate(entries, c10::dtype_or_default(dtype));
  return at::_sparse_compressed_tensor_unsafe(allocate(offsets, at::kLong).zero_(),
                                              allocate(entries, at::kLong), values, sizes,
                                              values.options().layout(layout));
}

// Once they are sorted, the entries of each position are a row of a matrix of ones, and its product
// with the values sums them.
Tensor _coalesce_sparse(const Tensor& self) {
  const int64_t nnz = self._nnz();
  if (nnz < 2) return self.clone()._coalesced_(true);
  const Tensor indices = self._indices(), values = self._values();
  const auto [positions, order] =
      flatten_indices(indices, self.sizes()).sort(/*stable=*/std::optional(true), /*dim=*/0);
  const Csr groups{boundaries(positions), order};

  at::DimVector sizes(values.sizes());
  sizes[0] = groups.row_count();
  const Tensor sums = groups.times(values.reshape({nnz, values.numel() / nnz}));
  const Tensor firsts = order.index_select(0, groups.offsets.slice(0, 0, -1));
  return make_coo(indices.index_select(1, firsts), sums.to(self.scalar_type()).view(sizes),
                  self.sizes(), /*is_coalesced=*/true);
}

// PyTorch makes blocks on the CPU whatever the device. It only changes BSR and BSC into each other
// with dense ops.
Tensor _to_sparse_bsr_sparse(const Tensor& self, IntArrayRef block,
                             std::optional<int64_t> dense_dim) {
  return has_blocks(self) ? at::native::sparse_compressed_to_sparse_bsr(self, block, dense_dim)
                          : reblock(self, at::kSparseBsr, block, dense_dim);
}

Tensor _to_sparse_bsc_sparse(const Tensor& self, IntArrayRef block,
                             std::optional<int64_t> dense_dim) {
  return has_blocks(self) ? at::native::sparse_compressed_to_sparse_bsc(self, block, dense_dim)
                          : reblock(self, at::kSparseBsc, block, dense_dim);
}

Tensor _to_sparse_sparse(const Tensor& self, std::optional<at::Layout> layout,
                         at::OptionalIntArrayRef block, std::optional<int64_t> dense_dim) {
  if (!has_blocks(self) && block && (layout == at::kSparseBsr || layout == at::kSparseBsc)) {
    return reblock(self, *layout, *block, dense_dim);
  }
  return at::native::sparse_compressed_to_sparse(self, layout, block, dense_dim);
}

void _convert_indices_from_coo_to_csr(const Tensor& self, int64_t size, bool /*out_int32*/,
                                      const Tensor& out) {
  TORCH_CHECK(size >= 0, "Expected a size that is not negative, but got ", size);
  const Tensor offsets = allocate({size + 1}, at::kLong), rows = as_indices(self.flatten());
  launch(kernels::GroupByRow{}, {writes(offsets), Operand(), reads(rows)});
  out.copy_(offsets);
}

void _convert_indices_from_csr_to_coo(const Tensor& crow_indices, const Tensor& col_indices,
                                      bool /*out_int32*/, bool transpose, const Tensor& out) {
  const IntArrayRef sizes = col_indices.sizes();
  const Tensor rows = expand_offsets(crow_indices, sizes);
  const int64_t batch_dims = col_indices.dim() - 1;
  const auto coordinate = [&](int64_t dim) { return out[dim].view(sizes); };
  for (int64_t dim = 0; dim < batch_dims; ++dim) {
    coordinate(dim).movedim(dim, -1).copy_(at::arange(sizes[dim], out.options()));
  }
  coordinate(batch_dims + transpose).copy_(rows);
  coordinate(batch_dims + !transpose).copy_(col_indices);
}

void _validate_compressed_sparse_indices(bool is_crow, const Tensor& compressed,
                                         const Tensor& plain, int64_t compressed_size,
                                         int64_t plain_size, int64_t nnz) {
  TORCH_CHECK(compressed.dim() > 0 && plain.dim() > 0 && compressed_size >= 0 &&
                  compressed.size(-1) == compressed_size + 1 && plain.size(-1) == nnz &&
                  compressed.numel() / compressed.size(-1) * nnz == plain.numel(),
              "Compressed indices of size ", compressed.sizes(), " and plain indices of size ",
              plain.sizes(), " do not describe ", nnz, " entries in ", compressed_size,
              is_crow ? " rows" : " columns");
  const Tensor offsets = as_indices(compressed), indices = as_indices(plain);
  launch(kernels::CheckCompressed{is_crow, plain_size}, {reads(offsets), reads(indices)});
  // The constructor that asked for the check is the one to raise.
  runtime::synchronize_stream(runtime::current_stream());
}

Tensor _spdiags(const Tensor& diagonals, const Tensor& offsets, IntArrayRef shape,
                std::optional<at::Layout> layout) {
  const Tensor values = diagonals.dim() == 1 ? diagonals.unsqueeze(0) : diagonals;
  TORCH_CHECK(values.dim() == 2, "Diagonals must be vector or matrix");
  TORCH_CHECK(shape.size() == 2, "Output shape must be 2d");
  TORCH_CHECK(offsets.dim() <= 1, "Offsets must be scalar or vector");
  TORCH_CHECK(values.size(0) == offsets.numel(), "Number of diagonals (", values.size(0),
              ") does not match the number of offsets (", offsets.numel(), ")");
  const at::Layout wanted = layout.value_or(at::kSparse);
  TORCH_CHECK(wanted == at::kSparse || wanted == at::kSparseCsc || wanted == at::kSparseCsr,
              "Only output layouts (Sparse, SparseCsc, SparseCsr) are supported, got ", wanted);
  TORCH_CHECK(offsets.scalar_type() == at::kLong, "Offset Tensor must have dtype Long but got ",
              offsets.scalar_type());
  const Tensor sorted = std::get<0>(offsets.flatten().sort());
  TORCH_CHECK(!sorted.slice(0, 1).eq(sorted.slice(0, 0, -1)).any().item<bool>(),
              "Offset tensor contains duplicate values");

  // Element j of a diagonal lies in column j.
  const int64_t length = std::min(values.size(1), shape[1]);
  const Tensor columns = at::arange(length, offsets.options());
  const Tensor rows = columns.sub(offsets.flatten().unsqueeze(1));
  const Tensor inside = rows.ge(0).logical_and_(rows.lt(shape[0]));
  const Tensor coo =
      make_coo(at::stack({rows.masked_select(inside), columns.masked_select(inside)}),
               values.narrow(1, 0, length).masked_select(inside), shape, /*is_coalesced=*/false);
  return wanted == at::kSparse ? coo : coo.to_sparse(wanted);
}

}  // namespace mapdev::ops

// PyTorch exports this stub, which its conversions call, but does not install its header.
namespace at::native {
DECLARE_DISPATCH(Tensor (*)(const Tensor&, IntArrayRef), flatten_indices_stub)
REGISTER_PRIVATEUSE1_DISPATCH(flatten_indices_stub, &mapdev::ops::flatten_for_pytorch)
}  // namespace at::native
