version: 1
ops:
  # Matrix products
  - {op: [mm, bmm, addmm, baddbmm, addbmm], tier: kernel, kernel: Gemm, dtypes: numeric}
  - {op: [addmv, dot, vdot], tier: kernel, kernel: Gemm, dtypes: numeric}
  - {op: _addmm_activation, tier: kernel, kernel: Gemm, dtypes: real}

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
