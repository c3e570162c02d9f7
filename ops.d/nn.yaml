version: 1
ops:
  # Attention
  - op: _scaled_dot_product_fused_attention_overrideable
    tier: kernel
    kernel: Attention
    dtypes: floating
  - op: _scaled_dot_product_fused_attention_overrideable_backward
    tier: kernel
    kernel: AttentionBackward
    dtypes: floating

  # Random numbers
  - {op: uniform_, tier: kernel, kernel: Uniform, dtypes: all, reuse: true}
  - {op: [normal_, normal.Tensor_float], tier: kernel, kernel: Normal, dtypes: all, reuse: true}
  - op: [normal.float_Tensor, normal.Tensor_Tensor]
    tier: kernel
    kernel: Normal
    dtypes: all
    reuse: true
    waits: true
  - {op: log_normal_, tier: kernel, kernel: Normal, dtypes: floating, reuse: true}
  - {op: exponential_, tier: kernel, kernel: Exponential, dtypes: all, reuse: true}
  - {op: cauchy_, tier: kernel, kernel: Cauchy, dtypes: all, reuse: true}
  - {op: geometric_, tier: kernel, kernel: Geometric, dtypes: real, reuse: true}
  - op: [random_, random_.to, random_.from]
    tier: kernel
    kernel: RandomIntegers
    dtypes: all
    reuse: true
  - op: [bernoulli.out, bernoulli_.float, bernoulli_.Tensor]
    tier: kernel
    kernel: Bernoulli
    dtypes: [bool, real]
    reuse: true
  - {op: multinomial, tier: kernel, kernel: Multinomial, dtypes: all, reuse: true}
  - {op: randperm.generator_out, tier: kernel, kernel: Permutation, dtypes: real}
  - {op: native_dropout, tier: kernel, kernel: Dropout, dtypes: all}
  - op: native_dropout_backward
    tier: kernel
    kernel: DropoutBackward
    dtypes: [floating, complex]
    result: float

  # Softmax and the negative log-likelihood
  - {op: [_softmax, _log_softmax], tier: kernel, kernel: Softmax, dtypes: floating}
  - {op: _safe_softmax, tier: kernel, kernel: Softmax, dtypes: standard}
  - op: [_softmax_backward_data, _log_softmax_backward_data]
    tier: kernel
    kernel: SoftmaxBackward
    dtypes: floating
  - {op: [nll_loss_forward, nll_loss2d_forward], tier: kernel, kernel: NllLoss, dtypes: floating}
  - op: [nll_loss_backward, nll_loss2d_backward]
    tier: kernel
    kernel: NllLossBackward
    dtypes: floating

  # Layer, RMS and group normalisation
  - {op: [native_layer_norm, _fused_rms_norm], tier: kernel, kernel: LayerNorm, dtypes: floating}
  - op: [native_layer_norm_backward, _fused_rms_norm_backward]
    tier: kernel
    kernel: LayerNormBackward
    dtypes: floating
  - {op: native_group_norm, tier: kernel, kernel: GroupNorm, dtypes: floating}
  - {op: native_group_norm_backward, tier: kernel, kernel: GroupNormBackward, dtypes: floating}

  # Batch normalisation
  - op:
      - native_batch_norm
      - _native_batch_norm_legit
      - _native_batch_norm_legit.no_stats
      - _batch_norm_with_update
      - _batch_norm_no_update
    tier: kernel
    kernel: [BatchNormStats, BatchNorm]
    dtypes: floating
  - op: [native_batch_norm_backward, batch_norm_backward]
    tier: kernel
    kernel: [BatchNormStats, BatchNormReduce, BatchNormBackward]
    dtypes: floating
  - op: [batch_norm_stats, batch_norm_update_stats]
    tier: kernel
    kernel: BatchNormStats
    dtypes: floating
  - {op: batch_norm_gather_stats_with_counts, tier: composite, dtypes: floating}
  - {op: batch_norm_elemt, tier: kernel, kernel: BatchNorm, dtypes: floating}
  - {op: batch_norm_backward_reduce, tier: kernel, kernel: BatchNormReduce, dtypes: floating}
  - {op: batch_norm_backward_elemt, tier: kernel, kernel: BatchNormBackward, dtypes: floating}

  # Recurrent cells
  - {op: _thnn_fused_lstm_cell, tier: kernel, kernel: LstmCell, dtypes: floating}
  - op: _thnn_fused_lstm_cell_backward_impl
    tier: kernel
    kernel: LstmCellBackward
    dtypes: floating
  - {op: _thnn_fused_gru_cell, tier: kernel, kernel: GruCell, dtypes: floating}
  - {op: _thnn_fused_gru_cell_backward, tier: kernel, kernel: GruCellBackward, dtypes: floating}
