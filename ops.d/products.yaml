version: 1
ops:
  # Matrix products
  - {op: [mm, addmm, addbmm], tier: kernel, kernel: Gemm, dtypes: [numeric, float8]}
  - {op: [bmm, baddbmm, addmv, dot, vdot], tier: kernel, kernel: Gemm, dtypes: numeric}
  - op: [mm.dtype, bmm.dtype, addmm.dtype, baddbmm.dtype]
    tier: kernel
    kernel: Gemm
    dtypes: numeric
  - {op: _addmm_activation, tier: kernel, kernel: Gemm, dtypes: real}
  - {op: _compute_linear_combination, tier: kernel, kernel: Gemm, dtypes: standard}
  - {op: _grouped_mm, tier: kernel, kernel: GroupedGemm, dtypes: floating}
  - {op: addr, tier: kernel, kernel: [Addcmul, Mul], dtypes: standard, reuse: true}
  - {op: linalg_cross, tier: kernel, kernel: Cross, dtypes: numeric}

  # Quantised products. Their front ends name the dtypes that they take.
  - {op: _int_mm, tier: kernel, kernel: Gemm, dtypes: all}
  - op: [_weight_int8pack_mm, _scaled_mm, _scaled_mm_v2]
    tier: kernel
    kernel: [Gemm, Mul]
    dtypes: all

  # Quantisation-aware training
  - op:
      - fake_quantize_per_tensor_affine_cachemask
      - fake_quantize_per_channel_affine_cachemask
      - _fake_quantize_per_tensor_affine_cachemask_tensor_qparams
      - _fake_quantize_learnable_per_tensor_affine
      - _fake_quantize_learnable_per_channel_affine
    tier: kernel
    kernel: FakeQuantize
    dtypes: floating
  - op:
      - _fake_quantize_learnable_per_tensor_affine_backward
      - _fake_quantize_learnable_per_channel_affine_backward
    tier: kernel
    kernel: FakeQuantizeBackward
    dtypes: floating
  - op: _fused_moving_avg_obs_fq_helper
    tier: kernel
    kernel: [Observe, FakeQuantize]
    dtypes: floating
  - op: [choose_qparams_optimized, _saturate_weight_to_fp16, fbgemm_linear_quantize_weight]
    tier: host
    reason: It prepares weights for the CPU's packed formats, and reads them on the host.

  # Foreach ops. `dtypes` are those of the single launch, and others loop over the tensors. A form
  # with a lone Tensor has `all`, since a generated check would judge that one and not the list.
  - {op: _foreach_abs, tier: kernel, kernel: Abs, dtypes: real}
  - {op: _foreach_acos, tier: kernel, kernel: Acos, dtypes: [floating, complex]}
  - {op: _foreach_asin, tier: kernel, kernel: Asin, dtypes: [floating, complex]}
  - {op: _foreach_atan, tier: kernel, kernel: Atan, dtypes: [floating, complex]}
  - {op: _foreach_ceil, tier: kernel, kernel: Ceil, dtypes: real}
  - {op: _foreach_cos, tier: kernel, kernel: Cos, dtypes: [floating, complex]}
  - {op: _foreach_cosh, tier: kernel, kernel: Cosh, dtypes: [floating, complex]}
  - {op: _foreach_erf, tier: kernel, kernel: Erf, dtypes: floating}
  - {op: _foreach_erfc, tier: kernel, kernel: Erfc, dtypes: floating}
  - {op: _foreach_exp, tier: kernel, kernel: Exp, dtypes: [floating, complex]}
  - {op: _foreach_expm1, tier: kernel, kernel: Expm1, dtypes: [floating, complex]}
  - {op: _foreach_floor, tier: kernel, kernel: Floor, dtypes: real}
  - {op: _foreach_frac, tier: kernel, kernel: Frac, dtypes: floating}
  - {op: _foreach_lgamma, tier: kernel, kernel: Lgamma, dtypes: floating}
  - {op: _foreach_log, tier: kernel, kernel: Log, dtypes: [floating, complex]}
  - {op: _foreach_log10, tier: kernel, kernel: Log10, dtypes: [floating, complex]}
  - {op: _foreach_log1p, tier: kernel, kernel: Log1P, dtypes: [floating, complex]}
  - {op: _foreach_log2, tier: kernel, kernel: Log2, dtypes: [floating, complex]}
  - {op: _foreach_neg, tier: kernel, kernel: Neg, dtypes: numeric}
  - {op: _foreach_reciprocal, tier: kernel, kernel: Reciprocal, dtypes: [floating, complex]}
  - {op: _foreach_round, tier: kernel, kernel: Round, dtypes: real}
  - {op: _foreach_rsqrt, tier: kernel, kernel: Rsqrt, dtypes: [floating, complex]}
  - {op: _foreach_sigmoid, tier: kernel, kernel: Sigmoid, dtypes: [floating, complex]}
  - {op: _foreach_sign, tier: kernel, kernel: Sign, dtypes: [bool, real]}
  - {op: _foreach_sin, tier: kernel, kernel: Sin, dtypes: [floating, complex]}
  - {op: _foreach_sinh, tier: kernel, kernel: Sinh, dtypes: [floating, complex]}
  - {op: _foreach_sqrt, tier: kernel, kernel: Sqrt, dtypes: [floating, complex]}
  - {op: _foreach_tan, tier: kernel, kernel: Tan, dtypes: [floating, complex]}
  - {op: _foreach_tanh, tier: kernel, kernel: Tanh, dtypes: [floating, complex]}
  - {op: _foreach_trunc, tier: kernel, kernel: Trunc, dtypes: real}
  - {op: _foreach_zero_, tier: kernel, kernel: Zero, dtypes: standard}
  - op: [_foreach_add.Scalar, _foreach_add.ScalarList, _foreach_add.List]
    tier: kernel
    kernel: Add
    dtypes: standard
  - {op: _foreach_add.Tensor, tier: kernel, kernel: Add, dtypes: all}
  - op: [_foreach_sub.Scalar, _foreach_sub.ScalarList, _foreach_sub.List]
    tier: kernel
    kernel: Sub
    dtypes: numeric
  - op: [_foreach_mul.Scalar, _foreach_mul.ScalarList, _foreach_mul.List]
    tier: kernel
    kernel: Mul
    dtypes: standard
  - {op: _foreach_mul.Tensor, tier: kernel, kernel: Mul, dtypes: all}
  - op: [_foreach_div.Scalar, _foreach_div.ScalarList, _foreach_div.List]
    tier: kernel
    kernel: Div
    dtypes: [floating, complex]
  - {op: _foreach_div.Tensor, tier: kernel, kernel: Div, dtypes: all}
  - op: [_foreach_clamp_min.Scalar, _foreach_clamp_min.ScalarList]
    tier: kernel
    kernel: ClampMin
    dtypes: real
  - op: [_foreach_maximum.Scalar, _foreach_maximum.ScalarList]
    tier: kernel
    kernel: ClampMin
    dtypes: real
  - op: [_foreach_clamp_min.List, _foreach_maximum.List]
    tier: kernel
    kernel: Maximum
    dtypes: [bool, real]
  - op: [_foreach_clamp_max.Scalar, _foreach_clamp_max.ScalarList]
    tier: kernel
    kernel: ClampMax
    dtypes: real
  - op: [_foreach_minimum.Scalar, _foreach_minimum.ScalarList]
    tier: kernel
    kernel: ClampMax
    dtypes: real
  - op: [_foreach_clamp_max.List, _foreach_minimum.List]
    tier: kernel
    kernel: Minimum
    dtypes: [bool, real]
  - op: [_foreach_pow.Scalar, _foreach_pow.ScalarList]
    tier: kernel
    kernel: [PowScalar, Mul]
    dtypes: numeric
  - op: [_foreach_pow.List, _foreach_pow.ScalarAndTensor]
    tier: kernel
    kernel: Pow
    dtypes: numeric
  - op: [_foreach_addcmul.Scalar, _foreach_addcmul.ScalarList]
    tier: kernel
    kernel: Addcmul
    dtypes: numeric
  - {op: _foreach_addcmul.Tensor, tier: kernel, kernel: Addcmul, dtypes: all}
  - op: [_foreach_addcdiv.Scalar, _foreach_addcdiv.ScalarList]
    tier: kernel
    kernel: Addcdiv
    dtypes: [floating, complex]
  - {op: _foreach_addcdiv.Tensor, tier: kernel, kernel: Addcdiv, dtypes: all}
  - op: [_foreach_lerp.Scalar, _foreach_lerp.ScalarList]
    tier: kernel
    kernel: LerpScalar
    dtypes: [floating, complex]
  - {op: _foreach_lerp.List, tier: kernel, kernel: Lerp, dtypes: [floating, complex]}
  - {op: [_foreach_copy_, _foreach_clone], tier: kernel, kernel: CopyEach, dtypes: all}
  - {op: _foreach_max, tier: kernel, kernel: Extreme, dtypes: [bool, real]}
  - {op: _foreach_powsum.Scalar, tier: kernel, kernel: VectorNorm, dtypes: floating}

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
