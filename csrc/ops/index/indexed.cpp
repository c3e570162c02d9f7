#include "ops/index/indexed.h"

#include <ATen/ExpandUtils.h>
#include <ATen/native/ReductionType.h>

namespace mapdev::ops {
namespace {

// Sorting one index costs about as much as casting this many elements there and back.
constexpr int64_t kCastsPerSortedIndex = 64;

Tensor table_of(const Tensor& base, at::DimVector sizes, at::DimVector strides,
                IntArrayRef frame_sizes, IntArrayRef frame_strides) {
  sizes.append(frame_sizes.begin(), frame_sizes.end());
  strides.append(frame_strides.begin(), frame_strides.end());
  return base.as_strided(sizes, strides);
}

// The table for an op in which one index stands in for the position along `dim`.
Tensor table_along(const Tensor& self, int64_t dim, IntArrayRef shape) {
  at::DimVector strides(self.strides());
  strides[dim] = 0;
  return table_of(self, {self.size(dim)}, {self.stride(dim)}, shape, strides);
}

// Undoes an expand.
Tensor distinct_elements(const Tensor& tensor) {
  at::DimVector sizes(tensor.sizes());
  for (int64_t dim = 0; dim < tensor.dim(); ++dim) {
    if (tensor.stride(dim) == 0) sizes[dim] = std::min<int64_t>(sizes[dim], 1);
  }
  return tensor.as_strided(sizes, tensor.strides());
}

ScalarType compute_dtype(const Tensor& tensor) {
  return static_cast<ScalarType>(compute_type(dtype_of(tensor.scalar_type())));
}

}  // namespace

Indexed::Indexed(const Tensor& frame, Indices indices, IntArrayRef sizes, IntArrayRef strides,
                 kernels::IndexRules rules)
    : Indexed(table_of(frame, at::DimVector(sizes), at::DimVector(strides), frame.sizes(),
                       frame.strides()),
              std::move(indices), rules) {}

Indexed Indexed::slices(const Tensor& self, int64_t dim, const Tensor& index) {
  const Tensor table = at_least_1d(self);
  at::DimVector shape(table.sizes());
  shape[dim] = index.numel();
  at::DimVector sizes(table.dim() - dim, 1), strides(table.dim() - dim, 0);
  sizes[0] = index.numel();
  strides[0] = index.dim() == 0 ? 0 : index.stride(0);
  return {table_along(table, dim, shape),
          {index.as_strided(sizes, strides)},
          {.first_dim = static_cast<int32_t>(dim)}};
}

Indexed Indexed::elements(const Tensor& self, int64_t dim, const Tensor& index) {
  return {table_along(at_least_1d(self), dim, at_least_1d(index).sizes()),
          {index},
          {.first_dim = static_cast<int32_t>(dim)}};
}

Indexed Indexed::over(const Tensor& stand_in) const {
  return {stand_in.expand(table_.sizes()), indices_, rules_};
}

template <class Args>
void Indexed::launch_with(const Args& args, Operand table, Operand dense) const {
  if (c10::multiply_integers(shape()) == 0) return;
  c10::SmallVector<Operand, 4> operands{table, dense};
  for (const Tensor& index : indices_) operands.push_back(reads(index));
  launch(args, Operands(operands.data(), operands.size()));
}

void Indexed::read_into(const Tensor& out) const {
  TORCH_CHECK(out.dtype() == table_.dtype(), "self and result must have the same scalar type");
  TORCH_INTERNAL_ASSERT(out.numel() == c10::multiply_integers(shape()));
  launch_with(kernels::Gather{rules_}, gathers(table_), writes(out));
}

void Indexed::write(const Tensor& source, Combine how) const {
  TORCH_INTERNAL_ASSERT(at::is_expandable_to(source.sizes(), shape()));
  TORCH_INTERNAL_ASSERT(how != Combine::Assign || source.dtype() == table_.dtype());
  // To accumulate into a narrow dtype, the kernel sorts the indices. If they are many and the table
  // is small, it is cheaper to widen all of the table.
  const ScalarType wide = compute_dtype(table_);
  if (how != Combine::Assign && wide != table_.scalar_type() && !indices_.empty()) {
    const Tensor narrow = distinct_elements(table_);
    if (narrow.numel() <= kCastsPerSortedIndex * distinct_elements(indices_[0]).numel()) {
      const Tensor widened = narrow.to(wide);
      over(widened).write(distinct_elements(source).to(wide), how);
      narrow.copy_(widened);
      return;
    }
  }
  launch_with(kernels::Scatter{rules_, how},
              how == Combine::Assign ? scatters(table_) : accumulates(table_), reads(source));
}

void Indexed::reduce(const Tensor& source, std::string_view reduce, bool include_self) const {
  using enum at::native::ReductionType;
  const auto kind = at::native::get_reduction_enum(reduce);
  const bool compares = kind == MAX || kind == MIN;
  const ScalarType dtype = table_.scalar_type();
  // The kernel would compare uint64 as if it had a sign.
  const bool is_ordered = !table_.is_complex() && dtype != at::kUInt64;
  TORCH_CHECK_NOT_IMPLEMENTED((is_ordered || !compares) && !(kind == MEAN && dtype == at::kBool),
                              '"', reduce, "\" not implemented for '", dtype, "'");

  // An extreme may start from any of its candidates.
  if (!include_self) write(compares ? source : host_scalar(kind == PROD ? 1 : 0, dtype));
  write(source, kind == MAX    ? Combine::Max
                : kind == MIN  ? Combine::Min
                : kind == PROD ? Combine::Multiply
                               : Combine::Add);
  if (kind == MEAN) divide_by_counts(include_self);
}

void Indexed::divide_by_counts(bool include_self) const {
  const Tensor sums = distinct_elements(table_);
  const ScalarType dtype = c10::toRealValueType(compute_dtype(sums));
  const Tensor counts = allocate(sums.sizes(), dtype).fill_(1);
  const Indexed counted = over(counts);
  if (!include_self) counted.write(host_scalar(0, dtype));
  counted.write(host_scalar(1, dtype), Combine::Add);
  const bool is_integral = c10::isIntegralType(dtype, /*includeBool=*/false);
  is_integral ? sums.div_(counts, "floor") : sums.div_(counts);
}

}  // namespace mapdev::ops
