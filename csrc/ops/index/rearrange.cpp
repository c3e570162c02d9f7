// Ops that join, reverse, rotate and cut tensors.
#include "kernels/index/rearrange.h"

#include <ATen/MemoryOverlap.h>
#include <ATen/WrapDimUtilsMulti.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/roll_native.h>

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
  if (out.is_same(self)) return launch(args, {updates(out), Operand()});
  at::assert_no_internal_overlap(out);
  launch(args, {writes(out), reads(out.is_alias_of(self) ? self.clone() : self)});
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

}  // namespace

void cat(const at::ITensorListRef& tensors, int64_t dim, int64_t, bool, bool, bool,
         at::MemoryFormat, const Tensor& out) {
  if (out.numel() == 0) return;
  c10::SmallVector<Operand, 8> operands{writes(out)};
  for (const Tensor& tensor : tensors) {
    if (tensor.numel() > 0) operands.push_back(reads(tensor));
  }
  launch(kernels::Cat{static_cast<int32_t>(dim)}, Operands(operands.data(), operands.size()));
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
