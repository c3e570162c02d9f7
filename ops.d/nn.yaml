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
  - {op: _fused_sdp_choice, tier: runtime}
  - {op: _transform_bias_rescale_qkv, tier: composite, dtypes: floating}

  # Random numbers
  - op: uniform_
    tier: kernel
    kernel: Uniform
    dtypes: [floating, complex, complex32]
    reuse: true
  - op: [normal_, normal.Tensor_float]
    tier: kernel
    kernel: Normal
    dtypes: [floating, complex, complex32]
    reuse: true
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
    dtypes: [bool, real, unsigned]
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
    dtypes: [floating, complex, complex32]
    result: float
  - {op: rrelu_with_noise, tier: kernel, kernel: RandomizedRelu, dtypes: floating}

  # Distributions with a tensor of parameters
  - {op: [_standard_gamma, _sample_dirichlet], tier: kernel, kernel: Gamma, dtypes: floating}
  - op: [_standard_gamma_grad, _dirichlet_grad]
    tier: kernel
    kernel: ConcentrationGradient
    dtypes: floating
  - {op: poisson, tier: kernel, kernel: Poisson, dtypes: floating}
  - {op: binomial, tier: kernel, kernel: Binomial, dtypes: all}

  # Softmax
  - {op: [_softmax, _log_softmax], tier: kernel, kernel: Softmax, dtypes: floating}
  - {op: _safe_softmax, tier: kernel, kernel: Softmax, dtypes: [standard, unsigned]}
  - op: [_softmax_backward_data, _log_softmax_backward_data]
    tier: kernel
    kernel: SoftmaxBackward
    dtypes: floating
  - {op: [_masked_softmax, _masked_softmax_backward], tier: composite, dtypes: floating}

  # Losses
  - {op: [nll_loss_forward, nll_loss2d_forward], tier: kernel, kernel: NllLoss, dtypes: floating}
  - op: [nll_loss_backward, nll_loss2d_backward]
    tier: kernel
    kernel: NllLossBackward
    dtypes: floating
  - op: [multi_margin_loss, multilabel_margin_loss_forward]
    tier: kernel
    kernel: MarginLoss
    dtypes: floating
  - op: [multi_margin_loss_backward, multilabel_margin_loss_backward]
    tier: kernel
    kernel: MarginLossBackward
    dtypes: floating
  - {op: _ctc_loss, tier: kernel, kernel: CtcLoss, dtypes: floating}
  - {op: _ctc_loss_backward, tier: kernel, kernel: CtcLossBackward, dtypes: floating}
  - op: [_ctc_loss.Tensor, _ctc_loss_backward.Tensor]
    tier: kernel
    kernel: [CtcLoss, CtcLossBackward]
    dtypes: floating
    reuse: true
    mixes_devices: true
    waits: true

  # Bags of embeddings
  - op: [_embedding_bag, _embedding_bag_forward_only]
    tier: kernel
    kernel: EmbeddingBag
    dtypes: floating
  - op: [_embedding_bag_backward, _embedding_bag_dense_backward]
    tier: kernel
    kernel: EmbeddingBagBackward
    dtypes: floating
  - op: _embedding_bag_per_sample_weights_backward
    tier: kernel
    kernel: EmbeddingBagSampleBackward
    dtypes: floating

  # Layer, RMS, group and weight normalisation
  - {op: [native_layer_norm, _fused_rms_norm], tier: kernel, kernel: LayerNorm, dtypes: floating}
  - op: [native_layer_norm_backward, _fused_rms_norm_backward]
    tier: kernel
    kernel: LayerNormBackward
    dtypes: floating
  - {op: native_group_norm, tier: kernel, kernel: GroupNorm, dtypes: floating}
  - {op: native_group_norm_backward, tier: kernel, kernel: GroupNormBackward, dtypes: floating}
  - {op: _weight_norm_interface, tier: kernel, kernel: WeightNorm, dtypes: floating}
  - op: _weight_norm_interface_backward
    tier: kernel
    kernel: WeightNormBackward
    dtypes: floating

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

  # Recurrent layers and their cells
  - {op: [lstm.data, gru.data, rnn_tanh.data, rnn_relu.data], tier: runtime, mixes_devices: true}
  - {op: _thnn_fused_lstm_cell, tier: kernel, kernel: LstmCell, dtypes: floating}
  - op: _thnn_fused_lstm_cell_backward_impl
    tier: kernel
    kernel: LstmCellBackward
    dtypes: floating
  - {op: _thnn_fused_gru_cell, tier: kernel, kernel: GruCell, dtypes: floating}
  - {op: _thnn_fused_gru_cell_backward, tier: kernel, kernel: GruCellBackward, dtypes: floating}
