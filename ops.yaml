# The op list: one decision for each op. docs/adding-ops.md describes the keys.
# Schemas come from the installed PyTorch. An op that is not listed is in the host tier.
version: 1
ops:
  # Allocation and views
  - {op: [empty.memory_format, empty_strided, _efficientzerotensor, resize_], tier: runtime}
  - {op: [set_, set_.source_Storage_storage_offset], tier: runtime}
  - {op: [set_.source_Storage, set_.source_Tensor, is_set_to], tier: runtime, reuse: true}
  - {op: [as_strided, view, _reshape_alias, unfold], tier: runtime, reuse: true}
  - {op: [view_as_real, view_as_complex], tier: runtime, reuse: true}
  - {op: record_stream, tier: runtime}
  - {op: _has_compatible_shallow_copy_type, tier: runtime, mixes_devices: true}
  - {op: _local_scalar_dense, tier: runtime, waits: true}

  # Copies and fills
  - {op: _copy_from, tier: kernel, kernel: Copy, dtypes: all, mixes_devices: true}
  - {op: _copy_from_and_resize, tier: kernel, kernel: Copy, dtypes: all, mixes_devices: true}
  - {op: [fill_.Scalar, fill_.Tensor, zero_], tier: kernel, kernel: Copy, dtypes: all}

  # Matrix products
  - {op: [mm, bmm, addmm, baddbmm, addbmm], tier: kernel, kernel: Gemm, dtypes: numeric}
  - {op: [addmv, dot, vdot], tier: kernel, kernel: Gemm, dtypes: numeric}
  - {op: _addmm_activation, tier: kernel, kernel: Gemm, dtypes: real}

  # Attention
  - op: _scaled_dot_product_fused_attention_overrideable
    tier: kernel
    kernel: Attention
    dtypes: floating
  - op: _scaled_dot_product_fused_attention_overrideable_backward
    tier: kernel
    kernel: AttentionBackward
    dtypes: floating

  # Arithmetic
  - {op: add.Tensor, tier: kernel, kernel: Add, dtypes: all}
  - {op: sub.Tensor, tier: kernel, kernel: Sub, dtypes: all}
  - {op: mul.Tensor, tier: kernel, kernel: Mul, dtypes: all}
  - {op: rsub.Tensor, tier: composite, reuse: true}
  - {op: div.Tensor, tier: kernel, kernel: Div, dtypes: [floating, complex]}
  - {op: reciprocal, tier: kernel, kernel: Reciprocal, dtypes: [floating, complex]}
  - {op: neg, tier: kernel, kernel: Neg, dtypes: all}
  - {op: abs.out, tier: kernel, kernel: Abs, dtypes: all, reuse: true}
  - {op: [sign, sgn], tier: kernel, kernel: Sign, dtypes: all}
  - {op: addcmul, tier: kernel, kernel: Addcmul, dtypes: numeric, reuse: true}
  - {op: addcdiv, tier: kernel, kernel: Addcdiv, dtypes: [floating, complex], reuse: true}
  - {op: lerp.Tensor, tier: kernel, kernel: Lerp, dtypes: [floating, complex]}
  - {op: lerp.Scalar, tier: kernel, kernel: LerpScalar, dtypes: [floating, complex], reuse: true}

  # Rounding, and division that rounds
  - {op: floor, tier: kernel, kernel: Floor, dtypes: real}
  - {op: ceil, tier: kernel, kernel: Ceil, dtypes: real}
  - {op: trunc, tier: kernel, kernel: Trunc, dtypes: real}
  - {op: round, tier: kernel, kernel: Round, dtypes: real}
  - {op: round.decimals, tier: kernel, kernel: RoundDecimals, dtypes: floating}
  - {op: frac, tier: kernel, kernel: Frac, dtypes: floating}
  - op: div.Tensor_mode
    tier: kernel
    kernel: [Div, DivTrunc, DivFloor, Trunc]
    dtypes: numeric
    reuse: true
  - {op: floor_divide, tier: kernel, kernel: DivFloor, dtypes: real}
  - {op: fmod.Tensor, tier: kernel, kernel: Fmod, dtypes: real}
  - {op: remainder.Tensor, tier: kernel, kernel: Remainder, dtypes: real}
  - {op: remainder.Scalar_Tensor, tier: composite, reuse: true}

  # Powers, exponentials and logarithms
  - {op: pow.Tensor_Tensor, tier: kernel, kernel: Pow, dtypes: numeric}
  - {op: pow.Tensor_Scalar, tier: kernel, kernel: [PowScalar, Mul], dtypes: standard, reuse: true}
  - {op: pow.Scalar, tier: composite, reuse: true}
  - {op: sqrt, tier: kernel, kernel: Sqrt, dtypes: [floating, complex]}
  - {op: rsqrt, tier: kernel, kernel: Rsqrt, dtypes: [floating, complex]}
  - {op: exp, tier: kernel, kernel: Exp, dtypes: [floating, complex]}
  - {op: exp2, tier: kernel, kernel: Exp2, dtypes: [floating, complex]}
  - {op: expm1, tier: kernel, kernel: Expm1, dtypes: [floating, complex]}
  - {op: log, tier: kernel, kernel: Log, dtypes: [floating, complex]}
  - {op: log2, tier: kernel, kernel: Log2, dtypes: [floating, complex]}
  - {op: log10, tier: kernel, kernel: Log10, dtypes: [floating, complex]}
  - {op: log1p, tier: kernel, kernel: Log1P, dtypes: [floating, complex]}
  - {op: logaddexp, tier: kernel, kernel: Logaddexp, dtypes: [floating, complex]}
  - {op: logaddexp2, tier: kernel, kernel: Logaddexp2, dtypes: floating}
  - {op: xlogy.Tensor, tier: kernel, kernel: Xlogy, dtypes: floating}
  - {op: erf, tier: kernel, kernel: Erf, dtypes: floating}
  - {op: erfc, tier: kernel, kernel: Erfc, dtypes: floating}
  - {op: erfinv, tier: kernel, kernel: Erfinv, dtypes: floating}
  - {op: lgamma, tier: kernel, kernel: Lgamma, dtypes: floating}
  - {op: digamma, tier: kernel, kernel: Digamma, dtypes: floating}
  - {op: logit, tier: kernel, kernel: Logit, dtypes: [bool, real], reuse: true}
  - {op: logit_backward, tier: kernel, kernel: LogitBackward, dtypes: floating, reuse: true}

  # Trigonometry and complex numbers
  - {op: sin, tier: kernel, kernel: Sin, dtypes: [floating, complex]}
  - {op: cos, tier: kernel, kernel: Cos, dtypes: [floating, complex]}
  - {op: tan, tier: kernel, kernel: Tan, dtypes: [floating, complex]}
  - {op: asin, tier: kernel, kernel: Asin, dtypes: [floating, complex]}
  - {op: acos, tier: kernel, kernel: Acos, dtypes: [floating, complex]}
  - {op: atan, tier: kernel, kernel: Atan, dtypes: [floating, complex]}
  - {op: sinh, tier: kernel, kernel: Sinh, dtypes: [floating, complex]}
  - {op: cosh, tier: kernel, kernel: Cosh, dtypes: [floating, complex]}
  - {op: tanh, tier: kernel, kernel: Tanh, dtypes: [floating, complex]}
  - {op: asinh, tier: kernel, kernel: Asinh, dtypes: [floating, complex]}
  - {op: acosh, tier: kernel, kernel: Acosh, dtypes: [floating, complex]}
  - {op: atanh, tier: kernel, kernel: Atanh, dtypes: [floating, complex]}
  - {op: atan2, tier: kernel, kernel: Atan2, dtypes: floating}
  - {op: hypot, tier: kernel, kernel: Hypot, dtypes: floating}
  - {op: angle, tier: kernel, kernel: Angle, dtypes: standard, reuse: true}
  - {op: conj_physical.out, tier: kernel, kernel: Conj, dtypes: all}
  - {op: complex.out, tier: composite, reuse: true}
  - {op: polar.out, tier: kernel, kernel: Polar, dtypes: floating, reuse: true}

  # Comparisons and tests
  - {op: [eq.Tensor, eq.Scalar], tier: kernel, kernel: Eq, dtypes: all}
  - {op: [ne.Tensor, ne.Scalar], tier: kernel, kernel: Ne, dtypes: all}
  - {op: [lt.Tensor, lt.Scalar], tier: kernel, kernel: Lt, dtypes: [bool, real]}
  - {op: [le.Tensor, le.Scalar], tier: kernel, kernel: Le, dtypes: [bool, real]}
  - {op: [gt.Tensor, gt.Scalar], tier: kernel, kernel: Gt, dtypes: [bool, real]}
  - {op: [ge.Tensor, ge.Scalar], tier: kernel, kernel: Ge, dtypes: [bool, real]}
  - {op: isnan, tier: kernel, kernel: IsNan, dtypes: all, result: bool}
  - {op: isposinf, tier: kernel, kernel: IsPosInf, dtypes: [bool, real]}
  - {op: isneginf, tier: kernel, kernel: IsNegInf, dtypes: [bool, real]}
  - {op: signbit, tier: kernel, kernel: Signbit, dtypes: [bool, real]}

  # Logical and bitwise operators
  - {op: logical_not, tier: kernel, kernel: LogicalNot, dtypes: standard, result: bool}
  - {op: logical_and, tier: kernel, kernel: LogicalAnd, dtypes: standard, result: bool}
  - {op: logical_or, tier: kernel, kernel: LogicalOr, dtypes: standard, result: bool}
  - {op: logical_xor, tier: kernel, kernel: LogicalXor, dtypes: standard, result: bool}
  - {op: bitwise_not, tier: kernel, kernel: BitwiseNot, dtypes: [bool, integral], reuse: true}
  - op: bitwise_and.Tensor
    tier: kernel
    kernel: BitwiseAnd
    dtypes: [bool, integral]
    reuse: true
  - op: bitwise_or.Tensor
    tier: kernel
    kernel: BitwiseOr
    dtypes: [bool, integral]
    reuse: true
  - op: bitwise_xor.Tensor
    tier: kernel
    kernel: BitwiseXor
    dtypes: [bool, integral]
    reuse: true
  - op: [bitwise_left_shift.Tensor, __lshift__.Tensor, __lshift__.Scalar]
    tier: kernel
    kernel: ShiftLeft
    dtypes: integral
    reuse: true
  - op: [bitwise_right_shift.Tensor, __rshift__.Tensor, __rshift__.Scalar]
    tier: kernel
    kernel: ShiftRight
    dtypes: integral
    reuse: true

  # Choices, extrema and clamps
  - op: [where.self, masked_fill.Scalar, masked_fill.Tensor]
    tier: kernel
    kernel: Where
    dtypes: all
  - {op: [maximum, clamp_min.Tensor], tier: kernel, kernel: Maximum, dtypes: [bool, real]}
  - {op: [minimum, clamp_max.Tensor], tier: kernel, kernel: Minimum, dtypes: [bool, real]}
  - {op: fmax, tier: kernel, kernel: Fmax, dtypes: [bool, real]}
  - {op: fmin, tier: kernel, kernel: Fmin, dtypes: [bool, real]}
  - {op: clamp, tier: kernel, kernel: [ClampScalar, ClampMin, ClampMax], dtypes: real, reuse: true}
  - op: clamp.Tensor
    tier: kernel
    kernel: [Clamp, Maximum, Minimum]
    dtypes: [bool, real]
    reuse: true
  - {op: clamp_min, tier: kernel, kernel: ClampMin, dtypes: real, reuse: true}
  - {op: clamp_max, tier: kernel, kernel: ClampMax, dtypes: real, reuse: true}
  - {op: copysign.Tensor, tier: kernel, kernel: Copysign, dtypes: floating}
  - {op: nan_to_num.out, tier: kernel, kernel: NanToNum, dtypes: standard, reuse: true}

  # Activations
  - {op: relu, tier: kernel, kernel: Relu, dtypes: real}
  - op: [threshold, threshold_backward]
    tier: kernel
    kernel: Threshold
    dtypes: real
    reuse: true
  - {op: leaky_relu, tier: kernel, kernel: LeakyRelu, dtypes: floating}
  - {op: leaky_relu_backward, tier: kernel, kernel: LeakyReluBackward, dtypes: floating}
  - {op: _prelu_kernel, tier: kernel, kernel: Prelu, dtypes: floating}
  - {op: _prelu_kernel_backward, tier: kernel, kernel: PreluBackward, dtypes: floating, reuse: true}
  - {op: hardtanh, tier: composite, reuse: true}
  - {op: hardtanh_backward, tier: kernel, kernel: HardtanhBackward, dtypes: floating}
  - {op: hardsigmoid, tier: kernel, kernel: Hardsigmoid, dtypes: floating}
  - {op: hardsigmoid_backward, tier: kernel, kernel: HardsigmoidBackward, dtypes: floating}
  - {op: hardswish, tier: kernel, kernel: Hardswish, dtypes: floating}
  - {op: hardswish_backward, tier: kernel, kernel: HardswishBackward, dtypes: floating}
  - {op: softshrink, tier: kernel, kernel: Softshrink, dtypes: floating}
  - {op: hardshrink, tier: kernel, kernel: Hardshrink, dtypes: floating, reuse: true}
  - op: [hardshrink_backward, softshrink_backward]
    tier: kernel
    kernel: ShrinkBackward
    dtypes: floating
    reuse: true
  - {op: sigmoid, tier: kernel, kernel: Sigmoid, dtypes: [floating, complex]}
  - {op: sigmoid_backward, tier: kernel, kernel: SigmoidBackward, dtypes: [floating, complex]}
  - {op: tanh_backward, tier: kernel, kernel: TanhBackward, dtypes: [floating, complex]}
  - {op: silu, tier: kernel, kernel: Silu, dtypes: [floating, complex]}
  - {op: silu_backward.grad_input, tier: kernel, kernel: SiluBackward, dtypes: [floating, complex]}
  - {op: log_sigmoid_forward, tier: kernel, kernel: LogSigmoid, dtypes: floating}
  - {op: log_sigmoid_backward, tier: kernel, kernel: LogSigmoidBackward, dtypes: floating}
  - {op: glu, tier: kernel, kernel: Glu, dtypes: floating}
  - {op: glu_backward, tier: kernel, kernel: GluBackward, dtypes: floating}
  - {op: gelu, tier: kernel, kernel: [Gelu, GeluTanh], dtypes: floating}
  - {op: gelu_backward, tier: kernel, kernel: [GeluBackward, GeluTanhBackward], dtypes: floating}
  - {op: softplus, tier: kernel, kernel: Softplus, dtypes: floating}
  - {op: softplus_backward, tier: kernel, kernel: SoftplusBackward, dtypes: floating}
  - {op: mish, tier: kernel, kernel: Mish, dtypes: floating}
  - {op: mish_backward, tier: kernel, kernel: MishBackward, dtypes: floating}
  - {op: elu, tier: kernel, kernel: Elu, dtypes: floating}
  - {op: elu_backward, tier: kernel, kernel: EluBackward, dtypes: floating}

  # Pointwise losses
  - {op: mse_loss, tier: kernel, kernel: Mse, dtypes: floating, reuse: true}
  - {op: mse_loss_backward, tier: kernel, kernel: MseBackward, dtypes: floating, reuse: true}
  - {op: smooth_l1_loss, tier: kernel, kernel: SmoothL1, dtypes: floating, reuse: true}
  - op: smooth_l1_loss_backward.grad_input
    tier: kernel
    kernel: SmoothL1Backward
    dtypes: floating
    reuse: true
  - {op: huber_loss, tier: kernel, kernel: Huber, dtypes: floating, reuse: true}
  - op: huber_loss_backward.out
    tier: kernel
    kernel: HuberBackward
    dtypes: floating
    reuse: true
  - {op: binary_cross_entropy, tier: kernel, kernel: BinaryCrossEntropy, dtypes: floating}
  - op: binary_cross_entropy_backward
    tier: kernel
    kernel: BinaryCrossEntropyBackward
    dtypes: floating

  # Foreach ops. Other dtypes, and the forms that are not listed, loop over the tensors.
  - {op: [_foreach_add.Scalar, _foreach_add.List], tier: kernel, kernel: Add, dtypes: floating}
  - {op: [_foreach_sub.Scalar, _foreach_sub.List], tier: kernel, kernel: Sub, dtypes: floating}
  - op: [_foreach_mul.Scalar, _foreach_mul.ScalarList, _foreach_mul.List, _foreach_mul.Tensor]
    tier: kernel
    kernel: Mul
    dtypes: floating
  - op: [_foreach_div.Scalar, _foreach_div.ScalarList, _foreach_div.List]
    tier: kernel
    kernel: Div
    dtypes: floating
  - {op: _foreach_addcmul.Scalar, tier: kernel, kernel: Addcmul, dtypes: floating}
  - op: [_foreach_addcdiv.Scalar, _foreach_addcdiv.ScalarList]
    tier: kernel
    kernel: Addcdiv
    dtypes: floating
  - {op: _foreach_lerp.Scalar, tier: kernel, kernel: LerpScalar, dtypes: floating}
  - {op: _foreach_maximum.List, tier: kernel, kernel: Maximum, dtypes: floating}
  - {op: _foreach_sqrt, tier: kernel, kernel: Sqrt, dtypes: floating}
  - {op: _foreach_neg, tier: kernel, kernel: Neg, dtypes: floating}
  - {op: _foreach_reciprocal, tier: kernel, kernel: Reciprocal, dtypes: floating}
  - {op: _foreach_abs, tier: kernel, kernel: Abs, dtypes: floating}
  - {op: _foreach_zero_, tier: kernel, kernel: Zero, dtypes: floating}

  # Fused optimizer steps and gradient scaling
  - op: [_fused_adam_, _fused_adam_.tensor_lr, _fused_adamw_, _fused_adamw_.tensor_lr]
    tier: kernel
    kernel: Adam
    dtypes: floating
  - {op: [_fused_sgd_, _fused_sgd_.tensor_lr], tier: kernel, kernel: Sgd, dtypes: floating}
  - op: [_fused_adagrad_, _fused_adagrad_.tensor_lr]
    tier: kernel
    kernel: Adagrad
    dtypes: floating
  - op: _amp_foreach_non_finite_check_and_unscale_
    tier: kernel
    kernel: Unscale
    dtypes: floating
  - {op: _amp_update_scale_, tier: kernel, kernel: UpdateScale, dtypes: floating}

  # Reductions
  - {op: [sum.dim_IntList, mean.dim], tier: kernel, kernel: Sum, dtypes: all}
  - {op: count_nonzero.dim_IntList, tier: kernel, kernel: Sum, dtypes: all}
  - {op: nansum, tier: kernel, kernel: [NanSum, Sum], dtypes: all}
  - {op: [prod, prod.dim_int], tier: kernel, kernel: Product, dtypes: all}
  - {op: [amax, amin, aminmax, max, min], tier: kernel, kernel: Extreme, dtypes: [bool, real]}
  - {op: [max.dim, min.dim], tier: kernel, kernel: ArgExtreme, dtypes: [bool, real]}
  - {op: [argmax, argmin], tier: kernel, kernel: ArgExtreme, dtypes: real}
  - {op: [any, any.dim, any.dims], tier: kernel, kernel: Extreme, dtypes: all}
  - {op: [all, all.dim, all.dims], tier: kernel, kernel: Extreme, dtypes: all}
  - op: [linalg_vector_norm, norm.ScalarOpt_dim, norm.ScalarOpt_dim_dtype]
    tier: kernel
    kernel: [VectorNorm, Sum]
    dtypes: all
  - {op: _foreach_norm.Scalar, tier: kernel, kernel: VectorNorm, dtypes: [floating, complex]}
  - op: [var.correction, std.correction, var_mean.correction, std_mean.correction]
    tier: kernel
    kernel: Variance
    dtypes: all
    reuse: true
  - {op: [_aminmax, _aminmax.dim], tier: composite, reuse: true}
  - {op: trace, tier: composite}
  - {op: equal, tier: composite, waits: true}
  - {op: [_assert_async, _assert_async.msg], tier: kernel, kernel: Assert, dtypes: all}

  # Scans and sorting
  - {op: [cumsum, cumprod], tier: kernel, kernel: Scan, dtypes: all}
  - {op: sort.stable, tier: kernel, kernel: Sort, dtypes: all}
  - {op: topk, tier: kernel, kernel: Sort, dtypes: real}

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

  # Reading and writing through indices
  - {op: [index.Tensor, index_select, gather], tier: kernel, kernel: Gather, dtypes: all}
  - {op: take, tier: kernel, kernel: Gather, dtypes: all, reuse: true}
  - {op: [_index_put_impl_, index_copy], tier: kernel, kernel: Scatter, dtypes: all}
  - {op: [put_, index_fill_.int_Scalar], tier: kernel, kernel: Scatter, dtypes: all, reuse: true}
  - {op: index_fill_.int_Tensor, tier: kernel, kernel: Scatter, dtypes: all, reuse: true, waits: true}
  - {op: [scatter.src, scatter.value], tier: kernel, kernel: Scatter, dtypes: all}
  - {op: [scatter.reduce, scatter.value_reduce], tier: kernel, kernel: Scatter, dtypes: standard}
  - {op: [scatter_add, scatter_reduce.two], tier: kernel, kernel: Scatter, dtypes: standard}
  - {op: [index_add, unfold_backward], tier: kernel, kernel: Scatter, dtypes: all}
  - {op: index_reduce, tier: kernel, kernel: Scatter, dtypes: real}
  - {op: embedding_dense_backward, tier: kernel, kernel: Scatter, dtypes: floating}
  - {op: embedding_renorm_, tier: composite, dtypes: [floating, complex]}

  # Selecting by value
  - {op: nonzero, tier: kernel, kernel: [CountTrue, Nonzero], dtypes: all, waits: true}
  - {op: nonzero_static, tier: kernel, kernel: Nonzero, dtypes: all}
  - {op: masked_select, tier: kernel, kernel: [CountTrue, MaskedSelect], dtypes: all, waits: true}
  - {op: masked_scatter_, tier: kernel, kernel: MaskedScatter, dtypes: all}
  - op: repeat_interleave.Tensor
    tier: kernel
    kernel: [SumRepeats, RepeatInterleave]
    dtypes: integral
    waits: true
  - {op: [searchsorted.Tensor, searchsorted.Scalar], tier: kernel, kernel: SearchSorted, dtypes: [bool, real]}
  - {op: [bucketize.Tensor, bucketize.Scalar], tier: kernel, kernel: SearchSorted, dtypes: [bool, real]}
  - {op: isin.Tensor_Tensor, tier: kernel, kernel: IsIn, dtypes: real}
  - {op: [isin.Tensor_Scalar, isin.Scalar_Tensor], tier: composite, reuse: true}

  # Rearranging
  - {op: cat, tier: kernel, kernel: Cat, dtypes: all}
  - {op: flip, tier: kernel, kernel: Flip, dtypes: all}
  - {op: roll, tier: composite}
  - {op: [tril, triu], tier: kernel, kernel: KeepTriangle, dtypes: all}

  # Factories
  - {op: [arange.start_out, range.out], tier: kernel, kernel: Arange, dtypes: real}
  - {op: linspace.out, tier: kernel, kernel: Linspace, dtypes: numeric}
  - {op: logspace.out, tier: kernel, kernel: Logspace, dtypes: numeric}
  - {op: [eye.out, eye.m_out], tier: composite}
  - {op: [tril_indices, triu_indices], tier: kernel, kernel: TriangleIndices, dtypes: integral}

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

  # The inference paths of nn.MultiheadAttention and nn.TransformerEncoderLayer
  - op: [_native_multi_head_attention, _transformer_encoder_layer_fwd]
    tier: composite
    dtypes: floating

  # Convolution
  - op: convolution_overrideable
    tier: kernel
    kernel: [Convolution, DepthwiseConvolution]
    dtypes: real
  - op: convolution_backward_overrideable
    tier: kernel
    kernel: [Convolution, FilterGradient, DepthwiseConvolution, DepthwiseFilterGradient]
    dtypes: floating

  # Pooling
  - {op: [max_pool2d_with_indices, max_pool3d_with_indices], tier: kernel, kernel: MaxPool, dtypes: real}
  - {op: [adaptive_max_pool2d, adaptive_max_pool3d], tier: kernel, kernel: MaxPool, dtypes: floating}
  - op: [max_pool2d_with_indices_backward, max_pool3d_with_indices_backward,
         adaptive_max_pool2d_backward, adaptive_max_pool3d_backward]
    tier: kernel
    kernel: MaxPoolBackward
    dtypes: floating
  - {op: [avg_pool2d, avg_pool3d], tier: kernel, kernel: AveragePool, dtypes: real}
  - op: [avg_pool2d_backward, avg_pool3d_backward, _adaptive_avg_pool2d, _adaptive_avg_pool3d,
         _adaptive_avg_pool2d_backward, _adaptive_avg_pool3d_backward]
    tier: kernel
    kernel: AveragePool
    dtypes: floating

  # Resizing images
  - op: [upsample_nearest1d, upsample_nearest2d, upsample_nearest3d,
         _upsample_nearest_exact1d, _upsample_nearest_exact2d, _upsample_nearest_exact3d]
    tier: kernel
    kernel: Remap
    dtypes: real
  - op: [upsample_nearest1d_backward, upsample_nearest2d_backward, upsample_nearest3d_backward,
         _upsample_nearest_exact1d_backward, _upsample_nearest_exact2d_backward,
         _upsample_nearest_exact3d_backward]
    tier: kernel
    kernel: Remap
    dtypes: floating
  - op: [upsample_bilinear2d, upsample_bicubic2d, _upsample_bilinear2d_aa, _upsample_bicubic2d_aa]
    tier: kernel
    kernel: Interpolate
    dtypes: real
  - op: [upsample_linear1d, upsample_trilinear3d, upsample_linear1d_backward,
         upsample_bilinear2d_backward, upsample_trilinear3d_backward, upsample_bicubic2d_backward,
         _upsample_bilinear2d_aa_backward, _upsample_bicubic2d_aa_backward]
    tier: kernel
    kernel: Interpolate
    dtypes: floating

  # Padding
  - op: [reflection_pad1d, reflection_pad2d, reflection_pad3d,
         replication_pad1d, replication_pad2d, replication_pad3d]
    tier: kernel
    kernel: Remap
    dtypes: numeric
  - op: [reflection_pad1d_backward, reflection_pad2d_backward, reflection_pad3d_backward,
         replication_pad1d_backward, replication_pad2d_backward, replication_pad3d_backward]
    tier: kernel
    kernel: Remap
    dtypes: [floating, complex]

  # Composite ops that would otherwise get in ahead of the fallback, and fail
  - op: [kaiser_window, kaiser_window.periodic, kaiser_window.beta]
    tier: host
    reason: It needs a Bessel function that has no kernel.
  - op: mode.values
    tier: host
    reason: PyTorch's out= form refuses devices that it does not know.
