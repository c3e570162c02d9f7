version: 1
ops:
  # Arithmetic
  - {op: add.Tensor, tier: kernel, kernel: Add, dtypes: [standard, complex32]}
  - {op: sub.Tensor, tier: kernel, kernel: Sub, dtypes: [numeric, complex32]}
  - {op: mul.Tensor, tier: kernel, kernel: Mul, dtypes: all}
  - {op: rsub.Tensor, tier: composite, reuse: true}
  - {op: div.Tensor, tier: kernel, kernel: Div, dtypes: [floating, complex]}
  - {op: reciprocal, tier: kernel, kernel: Reciprocal, dtypes: [floating, complex]}
  - {op: neg, tier: kernel, kernel: Neg, dtypes: [numeric, complex32]}
  - {op: abs.out, tier: kernel, kernel: Abs, dtypes: [numeric, complex32, float8], reuse: true}
  - {op: [sign, sgn], tier: kernel, kernel: Sign, dtypes: [standard, complex32]}
  - {op: addcmul, tier: kernel, kernel: Addcmul, dtypes: [numeric, complex32], reuse: true}
  - {op: addcdiv, tier: kernel, kernel: Addcdiv, dtypes: [floating, complex], reuse: true}
  - {op: lerp.Tensor, tier: kernel, kernel: Lerp, dtypes: [floating, complex]}
  - {op: lerp.Scalar, tier: kernel, kernel: LerpScalar, dtypes: [floating, complex], reuse: true}

  # Rounding, and division that rounds
  - {op: floor, tier: kernel, kernel: Floor, dtypes: [real, unsigned]}
  - {op: ceil, tier: kernel, kernel: Ceil, dtypes: [real, unsigned]}
  - {op: trunc, tier: kernel, kernel: Trunc, dtypes: [real, unsigned]}
  - {op: round, tier: kernel, kernel: Round, dtypes: [real, unsigned]}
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
  - {op: gcd, tier: kernel, kernel: Gcd, dtypes: integral}
  - {op: lcm, tier: kernel, kernel: Lcm, dtypes: integral}

  # The parts of a floating-point number. PyTorch's own ldexp reaches Ldexp through a stub.
  - {op: frexp.Tensor_out, tier: kernel, kernel: [Frexp, Ldexp], dtypes: floating, reuse: true}
  - {op: nextafter, tier: kernel, kernel: Nextafter, dtypes: floating}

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
  - {op: logit, tier: kernel, kernel: Logit, dtypes: [bool, real, unsigned], reuse: true}
  - {op: logit_backward, tier: kernel, kernel: LogitBackward, dtypes: floating, reuse: true}

  # Special functions
  - {op: digamma, tier: kernel, kernel: Digamma, dtypes: floating}
  - {op: polygamma, tier: kernel, kernel: Polygamma, dtypes: floating}
  - {op: mvlgamma.out, tier: composite, reuse: true}
  - {op: igamma, tier: kernel, kernel: Igamma, dtypes: floating}
  - {op: igammac, tier: kernel, kernel: Igammac, dtypes: floating}
  - {op: special_zeta, tier: kernel, kernel: Zeta, dtypes: floating}
  - {op: special_erfcx, tier: kernel, kernel: Erfcx, dtypes: floating}
  - {op: special_log_ndtr, tier: kernel, kernel: LogNdtr, dtypes: floating}
  - {op: special_ndtri, tier: kernel, kernel: Ndtri, dtypes: floating}
  - {op: special_entr, tier: kernel, kernel: Entr, dtypes: floating}
  - {op: special_xlog1py, tier: kernel, kernel: Xlog1py, dtypes: floating}
  - {op: sinc, tier: kernel, kernel: Sinc, dtypes: [floating, complex]}

  # Bessel functions
  - {op: special_bessel_j0, tier: kernel, kernel: BesselJ0, dtypes: floating}
  - {op: special_bessel_j1, tier: kernel, kernel: BesselJ1, dtypes: floating}
  - {op: special_bessel_y0, tier: kernel, kernel: BesselY0, dtypes: floating}
  - {op: special_bessel_y1, tier: kernel, kernel: BesselY1, dtypes: floating}
  - {op: [i0, special_modified_bessel_i0], tier: kernel, kernel: BesselI0, dtypes: floating}
  - {op: [special_i1, special_modified_bessel_i1], tier: kernel, kernel: BesselI1, dtypes: floating}
  - {op: special_modified_bessel_k0, tier: kernel, kernel: BesselK0, dtypes: floating}
  - {op: special_modified_bessel_k1, tier: kernel, kernel: BesselK1, dtypes: floating}
  - {op: special_i0e, tier: kernel, kernel: ScaledI0, dtypes: floating}
  - {op: special_i1e, tier: kernel, kernel: ScaledI1, dtypes: floating}
  - {op: special_scaled_modified_bessel_k0, tier: kernel, kernel: ScaledK0, dtypes: floating}
  - {op: special_scaled_modified_bessel_k1, tier: kernel, kernel: ScaledK1, dtypes: floating}
  - {op: special_spherical_bessel_j0, tier: kernel, kernel: SphericalJ0, dtypes: floating}
  - {op: special_airy_ai, tier: kernel, kernel: AiryAi, dtypes: floating}
  - {op: kaiser_window.beta, tier: kernel, kernel: KaiserWindow, dtypes: floating}

  # Orthogonal polynomials
  - {op: special_chebyshev_polynomial_t, tier: kernel, kernel: ChebyshevT, dtypes: floating}
  - {op: special_chebyshev_polynomial_u, tier: kernel, kernel: ChebyshevU, dtypes: floating}
  - {op: special_chebyshev_polynomial_v, tier: kernel, kernel: ChebyshevV, dtypes: floating}
  - {op: special_chebyshev_polynomial_w, tier: kernel, kernel: ChebyshevW, dtypes: floating}
  - {op: special_shifted_chebyshev_polynomial_t, tier: kernel, kernel: ShiftedT, dtypes: floating}
  - {op: special_shifted_chebyshev_polynomial_u, tier: kernel, kernel: ShiftedU, dtypes: floating}
  - {op: special_shifted_chebyshev_polynomial_v, tier: kernel, kernel: ShiftedV, dtypes: floating}
  - {op: special_shifted_chebyshev_polynomial_w, tier: kernel, kernel: ShiftedW, dtypes: floating}
  - {op: special_hermite_polynomial_h, tier: kernel, kernel: HermiteH, dtypes: floating}
  - {op: special_hermite_polynomial_he, tier: kernel, kernel: HermiteHe, dtypes: floating}
  - {op: special_laguerre_polynomial_l, tier: kernel, kernel: Laguerre, dtypes: floating}
  - {op: special_legendre_polynomial_p, tier: kernel, kernel: Legendre, dtypes: floating}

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
  - {op: angle, tier: kernel, kernel: Angle, dtypes: [standard, unsigned], reuse: true}
  - {op: conj_physical.out, tier: kernel, kernel: Conj, dtypes: [standard, complex32], reuse: true}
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
  - {op: isposinf, tier: kernel, kernel: IsPosInf, dtypes: [bool, real, unsigned]}
  - {op: isneginf, tier: kernel, kernel: IsNegInf, dtypes: [bool, real, unsigned]}
  - {op: signbit, tier: kernel, kernel: Signbit, dtypes: [bool, real, unsigned]}

  # Logical and bitwise operators
  - {op: logical_not, tier: kernel, kernel: LogicalNot, dtypes: standard, result: bool}
  - {op: logical_and, tier: kernel, kernel: LogicalAnd, dtypes: standard, result: bool}
  - {op: logical_or, tier: kernel, kernel: LogicalOr, dtypes: standard, result: bool}
  - {op: logical_xor, tier: kernel, kernel: LogicalXor, dtypes: standard, result: bool}
  - {op: bitwise_not, tier: kernel, kernel: BitwiseNot, dtypes: [bool, integral], reuse: true}
  - op: bitwise_and.Tensor
    tier: kernel
    kernel: BitwiseAnd
    dtypes: [bool, integral, unsigned]
    reuse: true
  - op: bitwise_or.Tensor
    tier: kernel
    kernel: BitwiseOr
    dtypes: [bool, integral, unsigned]
    reuse: true
  - op: bitwise_xor.Tensor
    tier: kernel
    kernel: BitwiseXor
    dtypes: [bool, integral, unsigned]
    reuse: true
  - op: [bitwise_left_shift.Tensor, __lshift__.Tensor, __lshift__.Scalar]
    tier: kernel
    kernel: ShiftLeft
    dtypes: [bool, integral]
    reuse: true
  - op: [bitwise_right_shift.Tensor, __rshift__.Tensor, __rshift__.Scalar]
    tier: kernel
    kernel: ShiftRight
    dtypes: [bool, integral]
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
  - {op: heaviside, tier: kernel, kernel: Heaviside, dtypes: [bool, real]}
  - {op: copysign.Tensor, tier: kernel, kernel: Copysign, dtypes: floating}
  - {op: nan_to_num.out, tier: kernel, kernel: NanToNum, dtypes: [standard, unsigned], reuse: true}

  # Activations
  - {op: relu, tier: kernel, kernel: Relu, dtypes: real}
  - op: [_add_relu.Tensor, _add_relu.Scalar]
    tier: kernel
    kernel: [Add, ClampScalar]
    dtypes: real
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
  - {op: glu_jvp, tier: kernel, kernel: GluJvp, dtypes: floating, reuse: true}
  - {op: glu_backward_jvp, tier: composite, reuse: true}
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
  - {op: mse_loss_backward, tier: kernel, kernel: MseBackward, dtypes: real, reuse: true}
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
