// CUDA's attention ops for nested tensors of (batch, heads, *, features). Packed end to end, their
// sequences are what the dense ops take with a vector of starts.
#include <ATen/ops/_efficient_attention_forward.h>
#include <ATen/ops/_flash_attention_backward.h>
#include <ATen/ops/_flash_attention_forward.h>
#include <ATen/ops/_transform_bias_rescale_qkv.h>
#include <ATen/ops/tensor.h>

#include "ops/nested/packed.h"

namespace mapdev::ops {
namespace {

// With rows of (heads, features).
PackedRows by_position(const Tensor& nested) {
  TORCH_CHECK(nested.is_nested() && nested.dim() == 4,
              "Expected nested tensors of (batch, heads, *, features)");
  return PackedRows(nested.transpose(1, 2), {nested.size(1), nested.size(3)});
}

struct Sequences {
  explicit Sequences(const Tensor& nested) : packed(by_position(nested)) {
    std::vector<int32_t> ends{0};
    for (const int64_t length : packed.lengths()) {
      ends.push_back(c10::checked_convert<int32_t>(ends.back() + length, "int32"));
      longest = std::max(longest, length);
    }
    starts = at::tensor(ends).to(nested.device(), at::kInt, /*non_blocking=*/true);
  }

  // A nested tensor of these lengths, from rows that may have other features.
  Tensor nest(const Tensor& rows) const {
    const std::vector<int64_t> lengths = packed.lengths();
    const Tensor sizes =
        at::tensor({int64_t{0}, rows.size(1), rows.size(2)}).repeat({std::ssize(lengths), 1});
    sizes.select(1, 0).copy_(at::tensor(lengths));
    return at::detail::make_tensor<at::native::NestedTensorImpl>(rows.flatten(), sizes)
        .transpose(1, 2);
  }

  PackedRows packed;
  Tensor starts;
  int64_t longest = 0;
};

}  // namespace

std::tuple<Tensor, Tensor, Tensor, Tensor, c10::SymInt, c10::SymInt, Tensor, Tensor, Tensor>
_scaled_dot_product_flash_attention_nested(const Tensor& query, const Tensor& key,
                                           const Tensor& value, double dropout, bool is_causal,
                                           bool return_debug_mask, std::optional<double> scale) {
  const Sequences q(query), k(key);
  const auto [out, logsumexp, state, unused, debug_mask] = at::_flash_attention_forward(
      q.packed.rows(), k.packed.rows(), by_position(value).rows(), q.starts, k.starts, q.longest,
      k.longest, dropout, is_causal, return_debug_mask, scale);
  return {q.nest(out), logsumexp, q.starts, k.starts,  q.longest,
          k.longest,   state,     unused,   debug_mask};
}

std::tuple<Tensor, Tensor, Tensor> _scaled_dot_product_flash_attention_backward_nested(
    const Tensor& grad_out, const Tensor& query, const Tensor& key, const Tensor& value,
    const Tensor& out, const Tensor& logsumexp, const Tensor& query_starts,
    const Tensor& key_starts, int64_t most_queries, int64_t most_keys, double dropout,
    bool is_causal, const Tensor& state, const Tensor& unused, std::optional<double> scale) {
  if (!grad_out.defined()) return {};
  const PackedRows q = by_position(query), k = by_position(key), v = by_position(value);
  const auto [grad_query, grad_key, grad_value] = at::_flash_attention_backward(
      by_position(grad_out).rows(), q.rows(), k.rows(), v.rows(), by_position(out).rows(),
      logsumexp, query_starts, key_starts, most_queries, most_keys, dropout, is_causal, state,
      unused, scale);
  return {q.nest(grad_query).transpose(1, 2), k.nest(grad_key).transpose(1, 2),
          v.nest(grad_value).transpose(1, 2)};
}

std::tuple<Tensor, Tensor, Tensor, Tensor> _scaled_dot_product_efficient_attention_nested(
    const Tensor& query, const Tensor& key, const Tensor& value, const std::optional<Tensor>& bias,
    bool keeps_logsumexp, double dropout, bool is_causal, std::optional<double> scale) {
  TORCH_CHECK(!bias || !bias->defined(), "Attention on nested tensors takes no attn_bias");
  const Sequences q(query), k(key);
  const auto [out, logsumexp, seed, offset, queries, keys] = at::_efficient_attention_forward(
      q.packed.rows().unsqueeze(0), k.packed.rows().unsqueeze(0),
      by_position(value).rows().unsqueeze(0), {}, q.starts, k.starts, q.longest, k.longest, dropout,
      /*custom_mask_type=*/is_causal, keeps_logsumexp, scale);
  return {q.nest(out[0]), logsumexp, seed, offset};
}

// The results are dense. CUDA pads their sequences with zeros, up to a multiple of eight.
std::tuple<Tensor, Tensor, Tensor> _transform_bias_rescale_qkv_nested(const Tensor& qkv,
                                                                      const Tensor& bias,
                                                                      int64_t heads) {
  const PackedRows packed(qkv, bias.sizes());
  const std::vector<int64_t> lengths = packed.lengths();
  TORCH_CHECK(qkv.dim() == 3 && !lengths.empty(), "Expected qkv of size (B, *, 3 * width)");
  const Tensor padded =
      packed.nest(packed.rows().add(bias))
          .to_padded_tensor(0,
                            {{qkv.size(0), (std::ranges::max(lengths) + 7) / 8 * 8, qkv.size(2)}});
  return at::_transform_bias_rescale_qkv(padded, bias.new_zeros(bias.sizes()), heads);
}

}  // namespace mapdev::ops
