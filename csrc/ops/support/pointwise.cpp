#include "ops/support/pointwise.h"

namespace mapdev::ops {

PointwiseIterator::PointwiseIterator(
    Result result, const Tensor& out,
    std::initializer_list<std::reference_wrapper<const Tensor>> inputs)
    : Structured(out.defined() ? Variant::Out : Variant::Functional, {out}) {
  at::TensorIteratorConfig config;
  config.set_check_mem_overlap(true)
      .allow_cpu_scalars(true)
      .promote_inputs_to_common_dtype(true)
      .promote_integer_inputs_to_float(result == Result::Float);
  if (result != Result::Bool) {
    config.cast_common_dtype_to_outputs(true).enforce_safe_casting_to_output(true);
  } else if (!out.defined()) {
    config.declare_static_dtype(at::kBool);
  }
  config.add_output(maybe_get_output(0));
  for (const Tensor& input : inputs) config.add_const_input(input);
  build(config);
}

PointwiseArgs pointwise_args(ScalarType dtype, at::ArrayRef<at::Scalar> scalars) {
  TORCH_INTERNAL_ASSERT(scalars.size() <= PointwiseArgs::kMaxScalars);
  PointwiseArgs args{dtype_of(dtype), {}};
  std::ranges::transform(scalars, args.scalars.begin(), to_scalar);
  return args;
}

void launch_pointwise(const Kernel& kernel, const TensorIteratorBase& iter,
                      at::ArrayRef<at::Scalar> scalars) {
  if (iter.numel() == 0) return;
  // The tensors go as they are, not in the iterator's merged shape: the engine merges the
  // dimensions of each operand separately, which gives it longer rows.
  c10::SmallVector<Operand, 4> operands;
  for (int k = 0; k < iter.ntensors(); ++k) {
    operands.push_back(
        runtime::operand(iter.tensor_base(k), k < iter.noutputs() ? Access::Write : Access::Read));
  }
  const PointwiseArgs args = pointwise_args(iter.common_dtype(), scalars);
  launch(kernel, std::as_bytes(std::span(&args, 1)), Operands(operands.data(), operands.size()));
}

}  // namespace mapdev::ops
