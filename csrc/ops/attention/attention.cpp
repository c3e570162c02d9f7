// scaled_dot_product_attention. PyTorch asks a stub which implementation to use, and calls the two
// "overrideable" ops if the answer is ours.
#include "kernels/attention/attention.h"

#include <ATen/ExpandUtils.h>
#include <ATen/OpMathType.h>
#include <ATen/SDPBackend.h>
#include <ATen/native/transformers/attention.h>
#include <ATen/ops/empty_like.h>

#include "kernels/random/random.h"
#include "ops/support/front_end.h"
#include "runtime/generator.h"
#include "runtime/overrides.h"

namespace mapdev::ops {
namespace {

// Why the kernels cannot take these tensors, or null if they can. Sizes are symbolic because
// torch.compile asks too.
const char* objection(const Tensor& query, const Tensor& key, const Tensor& value,
                      const Tensor& bias, bool grouped) {
  if (query.is_nested() || key.is_nested() || value.is_nested()) return "a tensor is nested";
  if ((query.dim() != 3 && query.dim() != 4) || key.dim() != query.dim() ||
      value.dim() != query.dim()) {
    return "query, key and value must all have three dimensions or all have four";
  }
  const ScalarType dtype = query.scalar_type();
  if (!query.is_floating_point() || query.itemsize() == 1 || key.scalar_type() != dtype ||
      value.scalar_type() != dtype) {
    return "query, key and value must share a floating-point dtype";
  }
  if (query.sym_numel() == 0 || key.sym_numel() == 0 || value.sym_numel() == 0) {
    return "a tensor is empty";
  }
  const c10::SymInt heads = query.sym_size(-3), key_heads = key.sym_size(-3);
  if (key.sym_sizes().slice(0, key.dim() - 1) != value.sym_sizes().slice(0, key.dim() - 1) ||
      query.sym_size(-1) != key.sym_size(-1) ||
      (query.dim() == 4 && query.sym_size(0) != key.sym_size(0)) ||
      (grouped ? heads % key_heads != 0 : heads != key_heads)) {
    return "the shapes of query, key and value differ";
  }
  if (bias.defined()) {
    c10::SymDimVector scores(query.sym_sizes());
    scores.back() = key.sym_size(-2);
    if (!at::is_expandable_to(bias.sym_sizes(), scores)) return "the mask does not fit the scores";
  }
  return nullptr;
}

bool is_transformed(const Tensor& tensor) {
  const c10::DispatchKeySet keys = tensor.key_set();
  return keys.has(c10::DispatchKey::FuncTorchBatched) ||
         keys.has(c10::DispatchKey::FuncTorchGradWrapper) ||
         (tensor.defined() && tensor._fw_grad(/*level=*/0).defined());
}

Tensor batched(const Tensor& tensor) { return tensor.dim() == 3 ? tensor.unsqueeze(0) : tensor; }

// The inputs that both passes take, checked and in four dimensions.
struct AttentionInputs {
  AttentionInputs(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& mask,
                  double dropout, bool causal, std::optional<double> scale) {
    const char* reason = objection(q, k, v, mask, /*grouped=*/true);
    TORCH_CHECK(!reason, "mapdev's fused attention cannot run because ", reason);
    TORCH_CHECK(dropout >= 0 && dropout <= 1,
                "dropout probability has to be between 0 and 1, but got ", dropout);
    TORCH_CHECK(!mask.defined() || mask.is_floating_point(),
                "attn_bias must be floating-point, not ", mask.dtype());
    query = batched(q), key = batched(k), value = batched(v);
    if (mask.defined())
      bias = mask.expand({query.size(0), query.size(1), query.size(2), key.size(2)});
    options = {scale.value_or(1 / std::sqrt(query.size(3))), dropout, causal};
  }

  IntArrayRef rows() const { return query.sizes().slice(0, 3); }
  ScalarType compute_dtype() const { return at::toOpMathType(query.scalar_type()); }
  Operand reads_if_dropping(const Tensor& word) const {
    if (options.dropout == 0) return {};
    TORCH_CHECK(word.scalar_type() == at::kLong && word.numel() == 1,
                "philox_seed and philox_offset must each be one int64");
    return reads(word);
  }

  Tensor query, key, value, bias;
  kernels::AttentionOptions options;
};

// Laid out like the query, so that merging the heads afterwards is a view.
Tensor allocate_output(const Tensor& query, int64_t features) {
  if (runtime::puts_heads_inside && query.dim() == 4) {
    const int64_t heads = query.size(1), length = query.size(2);
    return allocate_strided({query.size(0), heads, length, features},
                            {length * heads * features, features, heads * features, 1},
                            query.scalar_type());
  }
  if (query.size(-1) == features) return at::empty_like(query);
  at::DimVector sizes(query.sizes());
  sizes.back() = features;
  return allocate_strided(sizes, at::infer_dense_strides(sizes, query.strides()),
                          query.scalar_type());
}

// The order in memory that the meta functions of the CPU's op declare.
Tensor with_heads_inside(const Tensor& tensor) {
  return tensor.transpose(1, 2).contiguous().transpose(1, 2);
}

}  // namespace

int64_t _fused_sdp_choice(const Tensor& query, const Tensor& key, const Tensor& value,
                          const std::optional<Tensor>& mask, double dropout, bool causal,
                          std::optional<double> /*scale*/, bool grouped) {
  const at::Context& context = at::globalContext();
  const Tensor bias = mask.value_or(Tensor());
  const char* reason = objection(query, key, value, bias, grouped);
  // The mask's gradient is a whole score matrix, so there would be nothing to save.
  if (bias.defined() && bias.requires_grad() && at::GradMode::is_enabled()) {
    reason = "the mask requires a gradient";
  }
  for (const Tensor& tensor : {query, key, value, bias}) {
    if (is_transformed(tensor)) reason = "it has no rule for torch.func or forward-mode gradients";
  }
  // The CPU and CUDA fuse only four dimensions, so programs count on double backward for three.
  const bool trains = query.requires_grad() || key.requires_grad() || value.requires_grad();
  if (query.dim() == 3 && trains && context.userEnabledMathSDP()) reason = "it is not preferred";
  // One kernel stands in for each fused backend that sdpa_kernel() can name.
  if (!context.userEnabledOverrideableSDP() && !context.userEnabledFlashSDP() &&
      !context.userEnabledMemEfficientSDP() && !context.userEnabledCuDNNSDP()) {
    reason = "it is disabled";
  }
  const auto may_fuse = runtime::overrides.may_fuse_attention.load();
  if (may_fuse && !may_fuse({query, key, value, mask, dropout, causal, grouped})) {
    reason = "it is overridden";
  }
  TORCH_CHECK(!reason || may_fuse || context.userEnabledMathSDP(),
              "No available kernel for attention: the math "
              "backend is disabled, and mapdev's fused one cannot run because ",
              reason);
  return static_cast<int64_t>(reason ? at::SDPBackend::math : at::SDPBackend::overrideable);
}

std::tuple<Tensor, Tensor, Tensor, Tensor, c10::SymInt, c10::SymInt, Tensor, Tensor, Tensor>
_scaled_dot_product_fused_attention_overrideable(const Tensor& query, const Tensor& key,
                                                 const Tensor& value,
                                                 const std::optional<Tensor>& mask, double dropout,
                                                 bool causal, bool return_debug_mask,
                                                 std::optional<double> scale) {
  TORCH_CHECK_NOT_IMPLEMENTED(!return_debug_mask, "mapdev's fused attention has no debug mask");
  const AttentionInputs in(query, key, value, mask.value_or(Tensor()), dropout, causal, scale);
  const Tensor out = allocate_output(query, value.size(-1));
  const Tensor logsumexp = allocate(in.rows(), in.compute_dtype());
  // The backward pass draws the same dropout mask again from these two.
  const Tensor seed = allocate({}, at::kLong), offset = allocate({}, at::kLong);
  if (dropout > 0) {
    launch(kernels::StoreState{runtime::reserve_philox(std::nullopt)},
           {writes(seed), writes(offset)});
  }
  launch(
      kernels::Attention{in.options},
      {reads(in.query), reads(in.key), reads(in.value), reads(in.bias), in.reads_if_dropping(seed),
       in.reads_if_dropping(offset), writes(batched(out)), writes(logsumexp)});
  return {out, logsumexp, Tensor(), Tensor(), query.size(-2), key.size(-2), seed, offset, Tensor()};
}

std::tuple<Tensor, Tensor, Tensor, Tensor>
_scaled_dot_product_fused_attention_overrideable_backward(
    const Tensor& grad_out, const Tensor& query, const Tensor& key, const Tensor& value,
    const Tensor& mask, std::array<bool, 4> wanted, const Tensor& out, const Tensor& logsumexp,
    const Tensor&, const Tensor&, int64_t, int64_t, double dropout, bool causal, const Tensor& seed,
    const Tensor& offset, std::optional<double> scale) {
  TORCH_CHECK_NOT_IMPLEMENTED(!(wanted[3] && mask.defined()),
                              "mapdev's fused attention has no gradient for the mask");
  if (!grad_out.defined()) return {};
  const AttentionInputs in(query, key, value, mask, dropout, causal, scale);
  at::DimVector out_sizes(query.sizes());
  out_sizes.back() = value.size(-1);
  TORCH_CHECK(out.sizes() == out_sizes && grad_out.sizes() == out_sizes &&
                  logsumexp.sizes() == in.rows() && logsumexp.scalar_type() == in.compute_dtype(),
              "grad_out, out and logsumexp do not match the forward pass of these inputs");

  const Tensor grad_query = at::empty_like(query), grad_key = at::empty_like(key);
  const Tensor grad_value = at::empty_like(value);
  launch(kernels::AttentionBackward{in.options},
         {reads(in.query), reads(in.key), reads(in.value), reads(in.bias),
          in.reads_if_dropping(seed), in.reads_if_dropping(offset), reads(batched(out)),
          reads(logsumexp.contiguous()), reads(batched(grad_out)), writes(batched(grad_query)),
          writes(batched(grad_key)), writes(batched(grad_value))});
  return {grad_query, grad_key, grad_value, Tensor()};
}

// The CPU's own op, which a program that was exported there calls.
std::tuple<Tensor, Tensor> _scaled_dot_product_flash_attention_for_cpu(
    const Tensor& query, const Tensor& key, const Tensor& value, double dropout, bool causal,
    const std::optional<Tensor>& mask, std::optional<double> scale) {
  TORCH_CHECK(query.dim() == 4 && query.size(-1) == value.size(-1) && dropout == 0,
              "The CPU's flash attention takes four dimensions, one head size and no dropout");
  if (query.size(3) == 0) {
    // The scores do not vanish with the features: they are zero times the scale, plus the mask.
    const auto widened = [](const Tensor& tensor) { return tensor.sum(3, /*keepdim=*/true); };
    const auto results = ops::_scaled_dot_product_flash_attention_for_cpu(
        widened(query), widened(key), widened(value), dropout, causal, mask,
        scale.value_or(INFINITY));
    return {at::empty_like(query), std::get<1>(results)};
  }
  if (query.numel() == 0) {
    const ScalarType wide = at::toOpMathType(query.scalar_type());
    return {at::empty_like(query), allocate(query.sizes().slice(0, 3), wide).zero_()};
  }
  const auto results = ops::_scaled_dot_product_fused_attention_overrideable(
      query, key, value, mask, dropout, causal, /*return_debug_mask=*/false, scale);
  return {std::get<0>(results), with_heads_inside(std::get<1>(results))};
}

std::tuple<Tensor, Tensor, Tensor> _scaled_dot_product_flash_attention_for_cpu_backward(
    const Tensor& grad_out, const Tensor& query, const Tensor& key, const Tensor& value,
    const Tensor& out, const Tensor& logsumexp, double dropout, bool causal,
    const std::optional<Tensor>& mask, std::optional<double> scale) {
  if (query.numel() == 0) {
    return {at::empty_like(query), at::empty_like(key).zero_(), at::empty_like(value).zero_()};
  }
  const auto [grad_query, grad_key, grad_value, grad_mask] =
      ops::_scaled_dot_product_fused_attention_overrideable_backward(
          grad_out, query, key, value, mask.value_or(Tensor()), {true, true, true, false}, out,
          logsumexp, {}, {}, 0, 0, dropout, causal, {}, {}, scale);
  return {with_heads_inside(grad_query), with_heads_inside(grad_key),
          with_heads_inside(grad_value)};
}

// Splits a packed projection (B, T, 3 * width) into heads (B, heads, T, width / heads).
std::tuple<Tensor, Tensor, Tensor> _transform_bias_rescale_qkv(const Tensor& qkv,
                                                               const Tensor& bias, int64_t heads) {
  TORCH_CHECK(qkv.dim() == 3 && heads > 0 && qkv.size(2) % heads == 0 &&
                  qkv.size(2) / heads % 3 == 0 && bias.sizes() == qkv.sizes().slice(2),
              "Expected qkv of size (B, T, 3 * width) and a bias of size (3 * width), with a ",
              "width that ", heads, " heads divide, but got ", qkv.sizes(), " and ", bias.sizes());
  expect_dtype(bias, qkv.scalar_type());
  const int64_t features = qkv.size(2) / heads / 3;
  const Tensor parts =
      qkv.add(bias).unflatten(2, {3, heads, features}).permute({2, 0, 3, 1, 4}).contiguous();
  return {parts[0].mul_(1 / std::sqrt(features)), parts[1], parts[2]};
}

}  // namespace mapdev::ops

namespace at::native {
REGISTER_PRIVATEUSE1_DISPATCH(_fused_sdp_choice_stub, &mapdev::ops::_fused_sdp_choice)
}  // namespace at::native
