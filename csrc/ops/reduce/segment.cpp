// The dispatch stubs of segment_reduce. Segments lie along the last dimension of their lengths or
// offsets, and the kernel checks their bounds even where the caller said `unsafe`.
#include "kernels/reduce/segment.h"

#include <ATen/native/SegmentReduce.h>
#include <c10/util/accumulate.h>

#include "ops/support/front_end.h"

namespace mapdev::ops {
namespace {

using at::native::ReductionType;
using Initial = std::optional<at::Scalar>;

enum class SegmentsBy { Lengths, Offsets };

class Segments {
 public:
  Segments(const Tensor& data, const Tensor& bounds, SegmentsBy kind)
      : axis_(bounds.dim() - 1), shape_(data.sizes()) {
    TORCH_CHECK_NOT_IMPLEMENTED(
        bounds.scalar_type() == at::kLong || bounds.scalar_type() == at::kInt,
        "\"segment_reduce\" not implemented for '", bounds.scalar_type(), "'");
    TORCH_CHECK(axis_ >= 0 && axis_ < data.dim() &&
                    bounds.sizes().slice(0, axis_) == data.sizes().slice(0, axis_),
                "segment_reduce(): segments of size ", bounds.sizes(), " do not fit data of size ",
                data.sizes());
    shape_[axis_] = bounds.size(-1) - (kind == SegmentsBy::Offsets);
    TORCH_CHECK(shape_[axis_] >= 0, "segment_reduce(): offsets must not be empty");
    const Tensor rows = folded(bounds).squeeze(2);
    offsets_ = allocate({rows.size(0), shape_[axis_] + 1}, at::kLong);
    if (kind == SegmentsBy::Offsets) {
      offsets_.copy_(rows);
    } else {
      offsets_.zero_().slice(1, 1).copy_(rows).cumsum_(1);
    }
  }

  IntArrayRef result_shape() const { return shape_; }
  const Tensor& offsets() const { return offsets_; }

  // With one dimension before the axis and one after it.
  Tensor folded(const Tensor& x) const {
    return x.reshape({c10::multiply_integers(x.sizes().slice(0, axis_)), x.size(axis_),
                      c10::multiply_integers(x.sizes().slice(axis_ + 1))});
  }

 private:
  const int64_t axis_;
  at::DimVector shape_;
  Tensor offsets_;
};

kernels::SegmentReduce segment_args(ReductionType reduction, const Initial& initial) {
  using How = kernels::SegmentReduce::How;
  const How how = reduction == ReductionType::SUM    ? How::Sum
                  : reduction == ReductionType::MEAN ? How::Mean
                  : reduction == ReductionType::PROD ? How::Product
                  : reduction == ReductionType::MAX  ? How::Max
                                                     : How::Min;
  return {how, initial ? std::optional(initial->toDouble()) : std::nullopt};
}

template <SegmentsBy kKind>
Tensor reduce_segments(ReductionType reduction, const Tensor& data, const Tensor& bounds, int64_t,
                       const Initial& initial) {
  const Segments segments(data, bounds, kKind);
  const Tensor out = allocate(segments.result_shape(), data.scalar_type());
  launch(segment_args(reduction, initial),
         {writes(out), reads(segments.folded(data)), reads(segments.offsets())});
  return out;
}

template <SegmentsBy kKind>
Tensor differentiate_segments(const Tensor& grad, const Tensor& out, const Tensor& data,
                              ReductionType reduction, const Tensor& bounds, int64_t,
                              const Initial& initial) {
  const Segments segments(data, bounds, kKind);
  TORCH_CHECK(grad.sizes() == segments.result_shape() && out.sizes() == segments.result_shape(),
              "segment_reduce(): Expected a gradient and an output of size ",
              segments.result_shape(), ", but got ", grad.sizes(), " and ", out.sizes());
  TORCH_CHECK(data.scalar_type() == grad.scalar_type() && out.scalar_type() == grad.scalar_type(),
              "segment_reduce(): Expected one dtype, but got ", grad.scalar_type(), ", ",
              out.scalar_type(), " and ", data.scalar_type());
  const Tensor grad_data = allocate(data.sizes(), data.scalar_type()).zero_();
  launch(kernels::SegmentReduceBackward{segment_args(reduction, initial)},
         {scatters(grad_data), reads(segments.folded(data)), reads(segments.offsets()), reads(grad),
          reads(out)});
  return grad_data;
}

}  // namespace
}  // namespace mapdev::ops

namespace at::native {

using enum mapdev::ops::SegmentsBy;

REGISTER_PRIVATEUSE1_DISPATCH(_segment_reduce_lengths_stub, &mapdev::ops::reduce_segments<Lengths>)
REGISTER_PRIVATEUSE1_DISPATCH(_segment_reduce_offsets_stub, &mapdev::ops::reduce_segments<Offsets>)
REGISTER_PRIVATEUSE1_DISPATCH(_segment_reduce_lengths_backward_stub,
                              &mapdev::ops::differentiate_segments<Lengths>)
REGISTER_PRIVATEUSE1_DISPATCH(_segment_reduce_offsets_backward_stub,
                              &mapdev::ops::differentiate_segments<Offsets>)

}  // namespace at::native
