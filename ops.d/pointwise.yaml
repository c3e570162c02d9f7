version: 1
ops:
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

  # Composite ops that would otherwise get in ahead of the fallback, and fail
  - op: [kaiser_window, kaiser_window.periodic, kaiser_window.beta]
    tier: host
    reason: It needs a Bessel function that has no kernel.
