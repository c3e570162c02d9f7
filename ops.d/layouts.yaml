version: 1
ops:
  # The inference paths of nn.MultiheadAttention and nn.TransformerEncoderLayer
  - op: [_native_multi_head_attention, _transformer_encoder_layer_fwd]
    tier: composite
    dtypes: floating
