#pragma once

namespace mapdev::kernels {

struct AttentionOptions {
  double scale;
  double dropout;
  bool causal;
};

// softmax(scale * query @ key' + bias) @ value. Tensors are [batch, heads, length, features], and
// key and value may have fewer heads. The bias is optional, and expanded to the scores' shape.
// Operands: query, key, value, bias, seed, offset, out, logsumexp ([batch, heads, length], dense,
// in the compute type). Seed and offset are one int64 each, and absent without dropout.
struct Attention : AttentionOptions {};

// Operands: those of Attention, then grad_out, grad_query, grad_key, grad_value.
struct AttentionBackward : AttentionOptions {};

}  // namespace mapdev::kernels
