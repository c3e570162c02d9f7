// The ops that torch.nn's modules call on an accelerator in place of their own formulas: the cells
// of LSTM and GRU, with CUDA's contract, and the inference paths of the transformer layers.
#include <ATen/ExpandUtils.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/scaled_dot_product_attention.h>

#include "kernels/nn/rnn_cell.h"
#include "ops/nn/checks.h"

namespace mapdev::ops {
namespace {

using namespace nn;

// The matrices of a cell, whose rows hold some number of gates of the state's width.
class CellShape {
 public:
  explicit CellShape(const Tensor& state) : dtype_(state.scalar_type()) {
    TORCH_CHECK(state.dim() == 2, "Expected a 2-dimensional state, but got one of size ",
                state.sizes());
    batch_ = state.size(0);
    hidden_ = state.size(1);
  }

  Tensor make(int gates) const { return allocate({batch_, gates * hidden_}, dtype_); }
  void expect(const char* name, const Tensor& tensor, int gates) const {
    expect_like(name, tensor, {batch_, gates * hidden_}, dtype_);
  }
  void expect_gates(int gates, const Tensor& input_gates, const Tensor& hidden_gates,
                    const OptionalTensor& input_bias, const OptionalTensor& hidden_bias) const {
    expect("input_gates", input_gates, gates);
    expect("hidden_gates", hidden_gates, gates);
    expect_like("input_bias", or_undefined(input_bias), {gates * hidden_}, dtype_);
    expect_like("hidden_bias", or_undefined(hidden_bias), {gates * hidden_}, dtype_);
  }

 private:
  ScalarType dtype_;
  int64_t batch_, hidden_;
};

Tensor bias_gradient(const Tensor& grad_gates, bool has_bias) {
  return has_bias ? grad_gates.sum(0) : Tensor();
}

// The keys that each query may see, in a shape that broadcasts to `scores`: (B, heads, T, T).
// As on the CPU and CUDA, any value but zero in a mask hides its key.
Tensor visible_keys(Tensor mask, std::optional<int64_t> mask_type, IntArrayRef scores) {
  constexpr int64_t kPaddingMask = 1;
  if (mask.dim() == 2 && mask_type == kPaddingMask) mask = mask.unsqueeze(1).unsqueeze(1);
  TORCH_CHECK(at::is_expandable_to(mask.sizes(), scores), "A mask of size ", mask.sizes(),
              " does not fit attention weights of size ", scores);
  // The modules expand a mask over batch and heads, and it need not be stored that way.
  for (int64_t dim = 0; dim < mask.dim() - 2; ++dim) {
    if (mask.stride(dim) == 0) mask = mask.narrow(dim, 0, 1);
  }
  return mask.logical_not();
}

}  // namespace

ThreeTensors _thnn_fused_lstm_cell(const Tensor& input_gates, const Tensor& hidden_gates,
                                   const Tensor& cx, const OptionalTensor& input_bias,
                                   const OptionalTensor& hidden_bias) {
  const CellShape shape(cx);
  shape.expect_gates(4, input_gates, hidden_gates, input_bias, hidden_bias);
  const Tensor hy = shape.make(1), cy = shape.make(1), workspace = shape.make(4);
  if (cx.numel() > 0) {
    launch(kernels::LstmCell{},
           {writes(hy), writes(cy), writes(workspace), reads(input_gates), reads(hidden_gates),
            reads(cx), reads(input_bias), reads(hidden_bias)});
  }
  return {hy, cy, workspace};
}

ThreeTensors _thnn_fused_lstm_cell_backward_impl(const OptionalTensor& grad_hy,
                                                 const OptionalTensor& grad_cy, const Tensor& cx,
                                                 const Tensor& cy, const Tensor& workspace,
                                                 bool has_bias) {
  if (!or_undefined(grad_hy).defined() && !or_undefined(grad_cy).defined()) return {};
  const CellShape shape(cx);
  shape.expect("grad_hy", or_undefined(grad_hy), 1);
  shape.expect("grad_cy", or_undefined(grad_cy), 1);
  shape.expect("cy", cy, 1);
  shape.expect("workspace", workspace, 4);
  const Tensor grad_gates = shape.make(4), grad_cx = shape.make(1);
  if (cx.numel() > 0) {
    launch(kernels::LstmCellBackward{}, {writes(grad_gates), writes(grad_cx), reads(grad_hy),
                                         reads(grad_cy), reads(cx), reads(cy), reads(workspace)});
  }
  return {grad_gates, grad_cx, bias_gradient(grad_gates, has_bias)};
}

std::tuple<Tensor, Tensor> _thnn_fused_gru_cell(const Tensor& input_gates,
                                                const Tensor& hidden_gates, const Tensor& hx,
                                                const OptionalTensor& input_bias,
                                                const OptionalTensor& hidden_bias) {
  const CellShape shape(hx);
  shape.expect_gates(3, input_gates, hidden_gates, input_bias, hidden_bias);
  const Tensor hy = shape.make(1), workspace = shape.make(5);
  if (hx.numel() > 0) {
    launch(kernels::GruCell{},
           {writes(hy), writes(workspace), reads(input_gates), reads(hidden_gates), reads(hx),
            reads(input_bias), reads(hidden_bias)});
  }
  return {hy, workspace};
}

std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> _thnn_fused_gru_cell_backward(
    const Tensor& grad_hy, const Tensor& workspace, bool has_bias) {
  const CellShape shape(grad_hy);
  shape.expect("workspace", workspace, 5);
  const Tensor grad_input = shape.make(3), grad_hidden = shape.make(3), grad_hx = shape.make(1);
  if (grad_hy.numel() > 0) {
    launch(kernels::GruCellBackward{}, {writes(grad_input), writes(grad_hidden), writes(grad_hx),
                                        reads(grad_hy), reads(workspace)});
  }
  return {grad_input, grad_hidden, grad_hx, bias_gradient(grad_input, has_bias),
          bias_gradient(grad_hidden, has_bias)};
}

std::tuple<Tensor, Tensor> _native_multi_head_attention(
    const Tensor& query, const Tensor& key, const Tensor& value, int64_t width, int64_t heads,
    const Tensor& qkv_weight, const Tensor& qkv_bias, const Tensor& proj_weight,
    const Tensor& proj_bias, const OptionalTensor& mask, bool need_weights, bool average_weights,
    std::optional<int64_t> mask_type) {
  TORCH_CHECK(query.dim() == 3, "expected 3-D `query`, got ", query.dim(), "-D tensor");
  TORCH_CHECK(query.size(2) == width, "passed-in embed_dim ", width,
              " didn't match last dim of query ", query.size(2));
  TORCH_CHECK(query.sizes() == key.sizes() && key.sizes() == value.sizes(),
              "expected `query`/`key`/`value` shapes to match");
  TORCH_CHECK(heads > 0 && width % heads == 0, "`embed_dim` must divide evenly by `num_heads`");
  expect_like("qkv_weight", qkv_weight, {3 * width, width}, qkv_weight.scalar_type());
  expect_like("qkv_bias", qkv_bias, {3 * width}, qkv_bias.scalar_type());
  if (query.numel() == 0) return {allocate(query.sizes(), query.scalar_type()), Tensor()};

  const bool attends_to_itself = query.is_same(key) && key.is_same(value);
  const Tensor packed = attends_to_itself ? at::linear(query, qkv_weight, qkv_bias) : Tensor();
  const auto project = [&](const Tensor& input, int64_t third) {
    const auto part = [&](const Tensor& all, int dim) {
      return all.narrow(dim, third * width, width);
    };
    const Tensor projected = attends_to_itself
                                 ? part(packed, 2)
                                 : at::linear(input, part(qkv_weight, 0), part(qkv_bias, 0));
    return projected.unflatten(2, {heads, width / heads}).transpose(1, 2);
  };
  const Tensor q = project(query, 0), k = project(key, 1), v = project(value, 2);

  OptionalTensor visible;
  if (or_undefined(mask).defined()) {
    visible = visible_keys(*mask, mask_type, {q.size(0), heads, q.size(2), q.size(2)});
  }
  Tensor attended, weights;
  if (need_weights) {
    const Tensor scores = q.div(std::sqrt(q.size(3))).matmul(k.mT());
    if (visible) scores.masked_fill_(visible->logical_not(), -INFINITY);
    weights = scores.softmax(-1);
    attended = weights.matmul(v);
    if (average_weights) weights = weights.mean(1);
  } else {
    attended = at::scaled_dot_product_attention(q, k, v, visible);
  }
  return {at::linear(attended.transpose(1, 2).flatten(2), proj_weight, proj_bias), weights};
}

Tensor _transformer_encoder_layer_fwd(
    const Tensor& src, int64_t width, int64_t heads, const Tensor& qkv_weight,
    const Tensor& qkv_bias, const Tensor& proj_weight, const Tensor& proj_bias, bool use_gelu,
    bool norm_first, double eps, const Tensor& norm_weight_1, const Tensor& norm_bias_1,
    const Tensor& norm_weight_2, const Tensor& norm_bias_2, const Tensor& ffn_weight_1,
    const Tensor& ffn_bias_1, const Tensor& ffn_weight_2, const Tensor& ffn_bias_2,
    const OptionalTensor& mask, std::optional<int64_t> mask_type) {
  if (src.numel() == 0) return src.clone();
  const auto attend = [&](const Tensor& x) {
    return std::get<0>(ops::_native_multi_head_attention(x, x, x, width, heads, qkv_weight,
                                                         qkv_bias, proj_weight, proj_bias, mask,
                                                         false, false, mask_type));
  };
  const auto feed_forward = [&](const Tensor& x) {
    Tensor hidden = at::linear(x, ffn_weight_1, ffn_bias_1);
    return at::linear(use_gelu ? at::gelu_(hidden) : hidden.relu_(), ffn_weight_2, ffn_bias_2);
  };
  const auto residual = [&](const Tensor& x, auto block, const Tensor& weight, const Tensor& bias) {
    const auto norm = [&](const Tensor& y) {
      return at::layer_norm(y, {width}, weight, bias, eps);
    };
    return norm_first ? x.add(block(norm(x))) : norm(x.add(block(x)));
  };
  const Tensor attended = residual(src, attend, norm_weight_1, norm_bias_1);
  return residual(attended, feed_forward, norm_weight_2, norm_bias_2);
}

}  // namespace mapdev::ops
