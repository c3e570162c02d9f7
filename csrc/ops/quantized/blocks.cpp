// Ops of our own, in torch.ops.mapdev. mapdevice/libraries/bitsandbytes.py serves that library's
// ops with them.
#include "kernels/quantized/blocks.h"

#include <torch/library.h>

#include "kernels/quantized/nibbles.h"
#include "ops/support/wrapper.h"

namespace mapdev::ops {
namespace {

void check_dense(const char* name, const Tensor& tensor, ScalarType dtype, int64_t least) {
  TORCH_CHECK_VALUE(tensor.dtype() == dtype && tensor.is_contiguous() && tensor.numel() >= least,
                    "The ", name, " must be a contiguous tensor of ", dtype, " with at least ",
                    least, " elements, but got ", tensor.dtype(), tensor.sizes());
}

// The parts of the codes and the scales that `count` numbers use. Codes may have padding.
std::pair<Tensor, Tensor> used_parts(int64_t count, int64_t block, const Tensor& codes,
                                     const Tensor& scales, const Tensor& table) {
  TORCH_CHECK_VALUE(block > 0 && block % 2 == 0 && block <= 1 << 20,
                    "The block size must be even, and from 2 to 2^20, but got ", block);
  TORCH_CHECK_VALUE(table.numel() == 16 || table.numel() == 256,
                    "A table of codes has 16 or 256 values, but got ", table.numel());
  const int64_t bytes = table.numel() == 16 ? (count + 1) / 2 : count,
                blocks = (count + block - 1) / block;
  check_dense("table of codes", table, at::kFloat, 16);
  check_dense("codes", codes, at::kByte, bytes);
  check_dense("scales", scales, at::kFloat, blocks);
  return {codes.view(-1).narrow(0, 0, bytes), scales.view(-1).narrow(0, 0, blocks)};
}

void quantize_blocks(const Tensor& numbers, const Tensor& table, int64_t block,
                     const Tensor& all_codes, const Tensor& all_scales) {
  const runtime::OpScope scope("mapdev::quantize_blocks", device_among(numbers));
  check_dtype("quantize_blocks", numbers.scalar_type(), kFloating);
  const auto [codes, scales] = used_parts(numbers.numel(), block, all_codes, all_scales, table);
  if (numbers.numel() == 0) return;
  launch(kernels::QuantizeBlocks{block},
         {writes(codes), writes(scales), reads(numbers), gathers(table)});
}

void dequantize_blocks(const Tensor& all_codes, const Tensor& all_scales, const Tensor& table,
                       int64_t block, const Tensor& numbers) {
  const runtime::OpScope scope("mapdev::dequantize_blocks", device_among(numbers));
  check_dtype("dequantize_blocks", numbers.scalar_type(), kFloating);
  at::assert_no_internal_overlap(numbers);
  const auto [codes, scales] = used_parts(numbers.numel(), block, all_codes, all_scales, table);
  if (numbers.numel() == 0) return;
  launch(kernels::DequantizeBlocks{block},
         {writes(numbers), reads(codes), reads(scales), gathers(table)});
}

// input @ weight' + bias, for a weight of 4-bit codes with `columns` rows.
Tensor multiply_blocks(const Tensor& input, const Tensor& all_codes, const Tensor& all_scales,
                       const Tensor& table, int64_t block, int64_t columns,
                       const std::optional<Tensor>& bias) {
  const runtime::OpScope scope("mapdev::multiply_blocks", device_among(input));
  check_dtype("multiply_blocks", input.scalar_type(),
              dtype_set(at::kFloat, at::kHalf, at::kBFloat16));
  TORCH_CHECK_VALUE(input.dim() == 2 && table.numel() == 16 && block > 0 && block % 32 == 0 &&
                        input.size(1) > 0 && input.size(1) % block == 0,
                    "Expected a matrix whose rows are whole blocks of 4-bit codes, each a multiple "
                    "of 32, but got ",
                    input.sizes(), " and blocks of ", block);
  TORCH_CHECK_VALUE(!bias || bias->sizes().equals({columns}), "The bias must have ", columns,
                    " elements, but has the size ", bias->sizes());
  const Tensor out = allocate({input.size(0), columns}, input.scalar_type());
  const auto [codes, scales] =
      used_parts(columns * input.size(1), block, all_codes, all_scales, table);
  if (out.numel() == 0) return out;
  launch(kernels::BlockwiseProduct{block},
         {writes(out), reads(input), reads(codes), reads(scales), reads(table), reads(bias)});
  return out;
}

// `scales` and `tables` are empty for states in float32. If there is a `norm`, it gets the
// square of the update's norm, and the update is cut down to `largest_norm`.
void blockwise_step(std::string_view rule, const Tensor& parameter, const Tensor& gradient,
                    at::TensorList states, at::TensorList scales, at::TensorList tables,
                    const std::optional<Tensor>& norm, double largest_norm, double lr, double beta1,
                    double beta2, double beta3, double alpha, double eps, double weight_decay,
                    double gradient_scale, int64_t step, bool skips_zeros) {
  using Step = kernels::BlockwiseStep;
  const runtime::OpScope scope("mapdev::blockwise_step", device_among(parameter));
  constexpr std::string_view kRules[] = {"momentum", "rmsprop", "adagrad",
                                         "lion",     "adam",    "ademamix"};
  const auto number = std::ranges::find(kRules, rule) - kRules;
  TORCH_CHECK_VALUE(number < std::ssize(kRules), "There is no optimizer ", rule);
  const size_t needed = number == Step::Ademamix ? 3 : number == Step::Adam ? 2 : 1;
  TORCH_CHECK_VALUE(states.size() == needed && scales.size() == tables.size() &&
                        (scales.empty() || scales.size() == needed),
                    rule, " needs ", needed, " states");
  check_dtype("blockwise_step", parameter.scalar_type(),
              dtype_set(at::kFloat, at::kHalf, at::kBFloat16));
  at::assert_no_internal_overlap(parameter);
  const int64_t count = parameter.numel();
  TORCH_CHECK_VALUE(gradient.numel() == count && gradient.is_floating_point(),
                    "The gradient does not fit the parameter");
  if (count == 0) return;

  std::vector<Operand> operands{updates(parameter), reads(gradient), Operand()};
  for (size_t i = 0; i < needed; ++i) {
    TORCH_CHECK_VALUE(
        states[i].numel() == count &&
            (scales.empty() ? states[i].dtype() == at::kFloat : tables[i].numel() == 256),
        "A state does not fit the parameter");
    at::assert_no_internal_overlap(states[i]);
    if (!scales.empty()) used_parts(count, Step::kBlock, states[i], scales[i], tables[i]);
    operands.insert(operands.end(),
                    {updates(states[i]), scales.empty() ? Operand() : accumulates(scales[i]),
                     scales.empty() ? Operand() : gathers(tables[i])});
  }
  Step args{Step::Rule(number), lr,   beta1,       beta2,       beta3, alpha, eps, weight_decay,
            gradient_scale,     step, skips_zeros, largest_norm};
  if (norm) {
    check_dense("norm", *norm, at::kFloat, 1);
    const Tensor parts = allocate({(count + Step::kBlock - 1) / Step::kBlock}, at::kFloat);
    args.only_measures = true, operands[2] = writes(parts);
    launch(args, operands);
    norm->copy_(parts.sum());
    args.only_measures = false, operands[2] = reads(*norm);
  }
  launch(args, operands);
}

TORCH_LIBRARY_FRAGMENT(mapdev, m) {
  m.def(
      "quantize_blocks(Tensor numbers, Tensor table, int block, Tensor(a!) codes, Tensor(b!) "
      "scales) -> ()");
  m.def(
      "dequantize_blocks(Tensor codes, Tensor scales, Tensor table, int block, Tensor(a!) numbers) "
      "-> ()");
  m.def(
      "multiply_blocks(Tensor input, Tensor codes, Tensor scales, Tensor table, int block, int "
      "columns, Tensor? bias) -> Tensor");
  m.def(
      "blockwise_step(str rule, Tensor(a!) parameter, Tensor gradient, Tensor(b!)[] states, "
      "Tensor(c!)[] scales, Tensor[] tables, Tensor(d!)? norm, float largest_norm, float lr, float "
      "beta1, float beta2, float beta3, float alpha, float eps, float weight_decay, float "
      "gradient_scale, int step, bool skips_zeros) -> ()");
}

TORCH_LIBRARY_IMPL(mapdev, PrivateUse1, m) {
  m.impl("quantize_blocks", &quantize_blocks);
  m.impl("dequantize_blocks", &dequantize_blocks);
  m.impl("multiply_blocks", &multiply_blocks);
  m.impl("blockwise_step", &blockwise_step);
}

}  // namespace
}  // namespace mapdev::ops
