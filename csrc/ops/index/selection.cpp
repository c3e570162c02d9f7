// Ops that select by value: through a mask, by repeat counts, or by searching a sequence. Those
// whose size depends on the data wait for one number from the device, as they do on CUDA.
#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/ScalarOps.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/result_type.h>

#include "kernels/index/compact.h"
#include "kernels/index/search.h"
#include "ops/index/indexed.h"

namespace mapdev::ops {
namespace {

template <class Counter>
int64_t wait_for_count(const Tensor& input) {
  if (input.numel() == 0) return 0;
  const Tensor count = allocate({}, at::kLong);
  launch(Counter{}, {writes(count), reads(input)});
  return count.item<int64_t>();
}

Tensor contiguous_as(const Tensor& tensor, ScalarType dtype) {
  return tensor.to(dtype, false, false, at::MemoryFormat::Contiguous).contiguous();
}

// Rounds to `common`, in which the two sides are compared, and widens to its compute type.
Tensor searchable(const Tensor& sequence, ScalarType common) {
  return contiguous_as(sequence.to(common), ScalarType(compute_type(dtype_of(common))));
}

void check_searchsorted_shapes(const Tensor& sequences, const Tensor& values) {
  TORCH_CHECK(values.dim() > 0 || sequences.dim() == 1,
              "torch.searchsorted(): input value can be a scalar only when boundaries tensor "
              "dimension is 1, but we got boundaries tensor dim(",
              sequences.dim(), ") and input value's dim(0) numel(1)");
  TORCH_CHECK(sequences.dim() > 0,
              "torch.searchsorted(): boundaries tensor should have positive dimension, but got 0 "
              "dimension");
  const auto leading = [](const Tensor& t) { return t.sizes().slice(0, t.dim() - 1); };
  TORCH_CHECK(sequences.dim() == 1 || leading(sequences) == leading(values),
              "torch.searchsorted(): boundaries tensor should be 1 dimension or the first N-1 "
              "dimensions of boundaries tensor and input value tensor must match, but we got "
              "boundaries tensor ",
              sequences.sizes(), " and input value tensor ", values.sizes());
}

Tensor sorted_by(const Tensor& sequences, const Tensor& sorter) {
  TORCH_CHECK(sorter.sizes() == sequences.sizes(),
              "torch.searchsorted(): boundary and sorter must have the same size, but got boundary "
              "tensor ",
              sequences.sizes(), " and got sorter tensor ", sorter.sizes());
  TORCH_CHECK(sorter.scalar_type() == at::kLong,
              "torch.searchsorted(): sorter must be a tensor of long dtype but got dtype ",
              sorter.scalar_type());
  return sequences.gather(-1, sorter);
}

}  // namespace

// Masks

Tensor nonzero(const Tensor& self) {
  const Tensor mask = contiguous_as(self, at::kBool);
  const int64_t count = wait_for_count<kernels::CountTrue>(mask);
  // Column-major, as on the CPU, so that each coordinate is a contiguous index.
  const Tensor out = allocate({self.dim(), count}, at::kLong).t_();
  if (out.numel() > 0) launch(kernels::Nonzero{}, {writes(out), reads(mask)});
  return out;
}

Tensor nonzero_static(const Tensor& self, int64_t size, int64_t fill_value) {
  TORCH_CHECK(size >= 0, "nonzero_static: 'size' must be an non-negative integer");
  const Tensor mask = contiguous_as(self, at::kBool);
  // Column by column, as on CUDA. Compiled code expects that of any device but the CPU.
  const Tensor out = allocate_strided({size, self.dim()}, {1, size}, at::kLong).fill_(fill_value);
  if (out.numel() > 0) launch(kernels::Nonzero{}, {scatters(out), reads(mask)});
  return out;
}

Tensor masked_select(const Tensor& self, const Tensor& mask) {
  TORCH_CHECK(mask.scalar_type() == at::kBool, "masked_select: expected BoolTensor for mask");
  const at::DimVector shape = at::infer_size_dimvector(mask.sizes(), self.sizes());
  const Tensor flags = mask.expand(shape).contiguous(), values = self.expand(shape).contiguous();
  const Tensor out = allocate({wait_for_count<kernels::CountTrue>(flags)}, self.scalar_type());
  if (out.numel() > 0)
    launch(kernels::MaskedSelect{}, {writes(out), reads(flags), gathers(values)});
  return out;
}

Tensor& masked_select_out(const Tensor& self, const Tensor& mask, Tensor& out) {
  TORCH_CHECK(self.dtype() == out.dtype(),
              "masked_select(): self and result must have the same scalar type");
  at::assert_no_internal_overlap(out);
  at::assert_no_overlap(out, self);
  at::assert_no_overlap(out, mask);
  const Tensor selected = ops::masked_select(self, mask);
  at::native::resize_output(out, selected.sizes());
  return out.copy_(selected);
}

Tensor& masked_scatter_(Tensor& self, const Tensor& mask, const Tensor& source) {
  at::assert_no_internal_overlap(self);
  TORCH_CHECK(self.dtype() == source.dtype(),
              "masked_scatter: expected self and source to have same dtypes but got ",
              self.scalar_type(), " and ", source.scalar_type());
  TORCH_CHECK(mask.scalar_type() == at::kBool,
              "masked_scatter_ only supports boolean masks, but got mask with dtype ",
              mask.scalar_type());
  const auto apart = [&](const Tensor& input) {
    return input.is_alias_of(self) ? input.clone(at::MemoryFormat::Contiguous) : input.contiguous();
  };
  const Tensor flags = apart(mask.expand(self.sizes())), values = apart(source);
  if (self.numel() == 0) return self;
  update_contiguous(self, [&](const Tensor& dense) {
    launch(kernels::MaskedScatter{}, {scatters(dense), reads(flags), reads(values)});
  });
  return self;
}

Tensor repeat_interleave(const Tensor& repeats, std::optional<int64_t> output_size) {
  TORCH_CHECK(repeats.dim() == 1, "repeat_interleave only accept 1D vector as repeat");
  TORCH_CHECK_NOT_IMPLEMENTED(
      repeats.scalar_type() == at::kLong || repeats.scalar_type() == at::kInt,
      "\"repeat_interleave\" not implemented for '", repeats.scalar_type(), "'");
  if (repeats.numel() == 0) return allocate({0}, repeats.scalar_type());
  const Tensor counts = contiguous_as(repeats, at::kLong);
  const int64_t size = output_size ? *output_size : wait_for_count<kernels::SumRepeats>(counts);
  const Tensor out = allocate({size}, at::kLong);
  launch(kernels::RepeatInterleave{}, {writes(out), reads(counts)});
  return out.to(repeats.scalar_type());
}

// Searching

Tensor searchsorted(const Tensor& sequences, const Tensor& values, bool out_int32, bool right,
                    std::optional<std::string_view> side, const std::optional<Tensor>& sorter) {
  if (side) {
    TORCH_CHECK(side == "left" || side == "right",
                "torch.searchsorted(): side can only be 'left' or 'right' but got ", *side);
    TORCH_CHECK(!right || side == "right",
                "torch.searchsorted(): side and right can't be set to opposites, got side of ",
                *side, " while right was True");
  }
  check_searchsorted_shapes(sequences, values);
  TORCH_CHECK(!out_int32 || sequences.size(-1) < INT32_MAX,
              "torch.searchsorted(): the size of boundaries' last dimension should be less than ",
              INT32_MAX, ", but we got ", sequences.size(-1));
  const ScalarType common = at::result_type(sequences, values);
  TORCH_CHECK_NOT_IMPLEMENTED(
      common != at::kBool && common != at::kUInt64 && !c10::isComplexType(common),
      "\"searchsorted\" not implemented for '", common, "'");

  const Tensor sorted = sorter && sorter->defined() ? sorted_by(sequences, *sorter) : sequences;
  const Tensor out = allocate(values.sizes(), out_int32 ? at::kInt : at::kLong);
  if (out.numel() == 0) return out;
  launch(kernels::SearchSorted{right || side == "right"},
         {writes(out), reads(values.to(common)), reads(searchable(sorted, common))});
  return out;
}

Tensor searchsorted(const Tensor& sequences, const at::Scalar& value, bool out_int32, bool right,
                    std::optional<std::string_view> side, const std::optional<Tensor>& sorter) {
  return ops::searchsorted(sequences, at::native::wrapped_scalar_tensor(value, sequences.device()),
                           out_int32, right, side, sorter);
}

Tensor bucketize(const Tensor& values, const Tensor& boundaries, bool out_int32, bool right) {
  TORCH_CHECK(boundaries.dim() == 1, "boundaries tensor must be 1 dimension, but got dim(",
              boundaries.dim(), ")");
  return ops::searchsorted(boundaries, values, out_int32, right, {}, {});
}

Tensor bucketize(const at::Scalar& value, const Tensor& boundaries, bool out_int32, bool right) {
  return ops::bucketize(at::native::wrapped_scalar_tensor(value, boundaries.device()), boundaries,
                        out_int32, right);
}

void isin(const Tensor& elements, const Tensor& test_elements, bool, bool invert,
          const Tensor& out) {
  at::assert_no_internal_overlap(out);
  if (out.numel() == 0) return;
  const ScalarType common = at::result_type(elements, test_elements);
  Tensor set = searchable(test_elements, common).view(-1);
  if (set.numel() > kernels::IsIn::kMostUnsorted) set = std::get<0>(set.sort());
  launch(kernels::IsIn{invert}, {writes(out), reads(elements.to(common)), reads(set)});
}

}  // namespace mapdev::ops
