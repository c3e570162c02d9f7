# The op list: one decision for each op. docs/reference/adding-ops.md describes the keys.
# Schemas come from the installed PyTorch. An op that is not listed is in the host tier.
# Each "====" heading starts a family, which has that name in csrc/ops, csrc/kernels and
# tests/kernels too.
version: 1
ops:
  # ==== tensor ====

  # Allocation and views
  - {op: [empty.memory_format, empty_strided, _efficientzerotensor, resize_], tier: runtime}
  - {op: [set_, set_.source_Storage_storage_offset], tier: runtime}
  - {op: [set_.source_Storage, set_.source_Tensor, is_set_to], tier: runtime, reuse: true}
  - {op: [as_strided, view, _reshape_alias, unfold], tier: runtime, reuse: true}
  - {op: [view_as_real, view_as_complex], tier: runtime, reuse: true}
  - {op: _reshape_from_tensor, tier: runtime, mixes_devices: true}
  - {op: record_stream, tier: runtime}
  - {op: _has_compatible_shallow_copy_type, tier: runtime, mixes_devices: true}
  - {op: _local_scalar_dense, tier: runtime, waits: true}  # Tensor.item()

  # Copies and fills. A blocking copy with the host waits.
  - op: [_copy_from, _copy_from_and_resize]
    tier: kernel
    kernel: Copy
    dtypes: all
    mixes_devices: true
    waits: true
  - {op: [fill_.Scalar, fill_.Tensor, zero_], tier: kernel, kernel: Copy, dtypes: all}
  - {op: [clone, zeros_like], tier: kernel, kernel: Copy, dtypes: all}

  # Factories
  - {op: [arange.start_out, range.out, range.out_], tier: kernel, kernel: Arange, dtypes: real}
  - {op: linspace.out, tier: kernel, kernel: Linspace, dtypes: numeric}
  - {op: logspace.out, tier: kernel, kernel: Logspace, dtypes: numeric}
  - {op: [eye.out, eye.m_out], tier: composite}
  - {op: [tril_indices, triu_indices], tier: kernel, kernel: TriangleIndices, dtypes: integral}

  # Rearranging
  - {op: cat, tier: kernel, kernel: Cat, dtypes: all}
  - {op: _chunk_cat, tier: kernel, kernel: ChunkCat, dtypes: all}
  - {op: split_with_sizes_copy.out, tier: kernel, kernel: Split, dtypes: all}
  - {op: narrow_copy, tier: kernel, kernel: Copy, dtypes: all}
  - {op: flip, tier: kernel, kernel: Flip, dtypes: all}
  - {op: roll, tier: composite}
  - {op: [tril, triu], tier: kernel, kernel: KeepTriangle, dtypes: all}

  # ==== pointwise ====

  # Arithmetic
  - {op: add.Tensor, tier: kernel, kernel: Add, dtypes: [standard, complex32]}
  - {op: sub.Tensor, tier: kernel, kernel: Sub, dtypes: [numeric, complex32]}
  - {op: mul.Tensor, tier: kernel, kernel: Mul, dtypes: all}
  - {op: rsub.Tensor, tier: composite, reuse: true}
  - {op: div.Tensor, tier: kernel, kernel: Div, dtypes: [floating, complex, complex32]}
  - {op: reciprocal, tier: kernel, kernel: Reciprocal, dtypes: [floating, complex, complex32]}
  - {op: neg, tier: kernel, kernel: Neg, dtypes: [numeric, complex32]}
  - {op: abs.out, tier: kernel, kernel: Abs, dtypes: [standard, complex32, float8], reuse: true}
  - {op: [sign, sgn], tier: kernel, kernel: Sign, dtypes: [standard, complex32]}
  - {op: addcmul, tier: kernel, kernel: Addcmul, dtypes: [numeric, complex32], reuse: true}
  - {op: addcdiv, tier: kernel, kernel: Addcdiv, dtypes: [floating, complex], reuse: true}
  - {op: addr, tier: kernel, kernel: [Addcmul, Mul], dtypes: standard, reuse: true}
  - {op: lerp.Tensor, tier: kernel, kernel: Lerp, dtypes: [floating, complex, complex32]}
  - op: lerp.Scalar
    tier: kernel
    kernel: LerpScalar
    dtypes: [floating, complex, complex32]
    reuse: true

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
  - {op: pow.Tensor_Tensor, tier: kernel, kernel: Pow, dtypes: [numeric, complex32]}
  - op: pow.Tensor_Scalar
    tier: kernel
    kernel: [PowScalar, Mul]
    dtypes: [standard, complex32]
    reuse: true
  - {op: pow.Scalar, tier: composite, reuse: true}
  - {op: sqrt, tier: kernel, kernel: Sqrt, dtypes: [floating, complex, complex32]}
  - {op: rsqrt, tier: kernel, kernel: Rsqrt, dtypes: [floating, complex, complex32]}
  - {op: exp, tier: kernel, kernel: Exp, dtypes: [floating, complex, complex32]}
  - {op: exp2, tier: kernel, kernel: Exp2, dtypes: [floating, complex]}
  - {op: expm1, tier: kernel, kernel: Expm1, dtypes: [floating, complex]}
  - {op: log, tier: kernel, kernel: Log, dtypes: [floating, complex, complex32]}
  - {op: log2, tier: kernel, kernel: Log2, dtypes: [floating, complex]}
  - {op: log10, tier: kernel, kernel: Log10, dtypes: [floating, complex]}
  - {op: log1p, tier: kernel, kernel: Log1P, dtypes: [floating, complex]}
  - {op: logaddexp, tier: kernel, kernel: Logaddexp, dtypes: [floating, complex, complex32]}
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
  - {op: sin, tier: kernel, kernel: Sin, dtypes: [floating, complex, complex32]}
  - {op: cos, tier: kernel, kernel: Cos, dtypes: [floating, complex, complex32]}
  - {op: tan, tier: kernel, kernel: Tan, dtypes: [floating, complex, complex32]}
  - {op: asin, tier: kernel, kernel: Asin, dtypes: [floating, complex, complex32]}
  - {op: acos, tier: kernel, kernel: Acos, dtypes: [floating, complex, complex32]}
  - {op: atan, tier: kernel, kernel: Atan, dtypes: [floating, complex, complex32]}
  - {op: sinh, tier: kernel, kernel: Sinh, dtypes: [floating, complex, complex32]}
  - {op: cosh, tier: kernel, kernel: Cosh, dtypes: [floating, complex, complex32]}
  - {op: tanh, tier: kernel, kernel: Tanh, dtypes: [floating, complex, complex32]}
  - {op: asinh, tier: kernel, kernel: Asinh, dtypes: [floating, complex, complex32]}
  - {op: acosh, tier: kernel, kernel: Acosh, dtypes: [floating, complex, complex32]}
  - {op: atanh, tier: kernel, kernel: Atanh, dtypes: [floating, complex, complex32]}
  - {op: atan2, tier: kernel, kernel: Atan2, dtypes: floating}
  - {op: hypot, tier: kernel, kernel: Hypot, dtypes: floating}
  - {op: angle, tier: kernel, kernel: Angle, dtypes: [standard, unsigned, complex32], reuse: true}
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
  - {op: sigmoid, tier: kernel, kernel: Sigmoid, dtypes: [floating, complex, complex32]}
  - op: sigmoid_backward
    tier: kernel
    kernel: SigmoidBackward
    dtypes: [floating, complex, complex32]
  - op: tanh_backward
    tier: kernel
    kernel: TanhBackward
    dtypes: [floating, complex, complex32]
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

  # Dropout's gradient. The op itself draws random numbers.
  - op: native_dropout_backward
    tier: kernel
    kernel: DropoutBackward
    dtypes: [floating, complex, complex32]
    result: float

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

  # ==== reduce ====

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
  - op: _foreach_norm.Scalar
    tier: kernel
    kernel: VectorNorm
    dtypes: [floating, complex, complex32]
  - {op: linalg__powsum, tier: kernel, kernel: VectorNorm, dtypes: all}
  - {op: renorm, tier: kernel, kernel: [VectorNorm, ShrinkFactors], dtypes: [floating, complex]}
  - {op: hash_tensor, tier: kernel, kernel: XorSum, dtypes: [bool, real]}
  - op: [var.correction, std.correction, var_mean.correction, std_mean.correction]
    tier: kernel
    kernel: Variance
    dtypes: all
    reuse: true
  - {op: [_aminmax, _aminmax.dim], tier: composite, reuse: true}
  - {op: trace, tier: composite}
  - {op: equal, tier: composite, waits: true}
  - op: segment_reduce
    tier: kernel
    kernel: SegmentReduce
    dtypes: floating
    reuse: true
    waits: true
  - op: _segment_reduce_backward
    tier: kernel
    kernel: SegmentReduceBackward
    dtypes: floating
    reuse: true

  # Assertions
  - {op: [_assert_async, _assert_async.msg], tier: kernel, kernel: Assert, dtypes: all}
  - op: _functional_assert_async.msg
    tier: kernel
    kernel: Assert
    dtypes: all
    mixes_devices: true
  - {op: _make_dep_token, tier: runtime}

  # Scans
  - {op: [cumsum, cumprod], tier: kernel, kernel: Scan, dtypes: all}
  - {op: _logcumsumexp, tier: kernel, kernel: Scan, dtypes: [floating, complex]}
  - {op: [_cummax_helper, _cummin_helper], tier: kernel, kernel: ScanExtreme, dtypes: [bool, real]}

  # Histograms, which wait if they must find their own range
  - {op: bincount, tier: kernel, kernel: BinCount, dtypes: integral, waits: true}
  - {op: histc, tier: kernel, kernel: Histogram, dtypes: real, waits: true}
  - op: [histogram.bin_ct, _histogramdd_from_bin_cts]
    tier: kernel
    kernel: Histogram
    dtypes: floating
    waits: true
  - op: [histogram.bins_tensor, _histogramdd_from_bin_tensors]
    tier: kernel
    kernel: Histogram
    dtypes: floating
  - {op: _histogramdd_bin_edges, tier: composite, waits: true}

  # Distances
  - op: [_cdist_forward, _pdist_forward]
    tier: kernel
    kernel: Distances
    dtypes: floating
    reuse: true
  - op: [_cdist_backward, _pdist_backward]
    tier: kernel
    kernel: DistancesBackward
    dtypes: floating
    reuse: true

  # ==== sort ====

  # Sorting, order statistics and unique
  - {op: sort.stable, tier: kernel, kernel: Sort, dtypes: all}
  - {op: topk, tier: kernel, kernel: Sort, dtypes: real}
  - {op: kthvalue.values, tier: kernel, kernel: KthValue, dtypes: real}
  - {op: [median, median.dim_values], tier: kernel, kernel: Median, dtypes: real}
  - {op: [nanmedian, nanmedian.dim_values], tier: kernel, kernel: Median, dtypes: real}
  - {op: mode.values, tier: kernel, kernel: Mode, dtypes: [bool, real]}
  - op: [_unique, _unique2, unique_dim, unique_consecutive, unique_dim_consecutive]
    tier: kernel
    kernel: FindRuns
    dtypes: [bool, real, unsigned]
    waits: true

  # ==== index ====

  # Reading and writing through indices. A subscript waits if it is a mask or is on the host.
  - {op: index.Tensor, tier: kernel, kernel: Gather, dtypes: all, waits: true}
  - {op: [index_select, gather], tier: kernel, kernel: Gather, dtypes: all}
  - {op: take, tier: kernel, kernel: Gather, dtypes: all, reuse: true}
  - {op: _index_put_impl_, tier: kernel, kernel: Scatter, dtypes: all, waits: true}
  - {op: index_copy, tier: kernel, kernel: Scatter, dtypes: all}
  - {op: [put_, index_fill_.int_Scalar], tier: kernel, kernel: Scatter, dtypes: all, reuse: true}
  - op: index_fill_.int_Tensor
    tier: kernel
    kernel: Scatter
    dtypes: all
    reuse: true
    waits: true
  - {op: [scatter.src, scatter.value], tier: kernel, kernel: Scatter, dtypes: all}
  - {op: [scatter.reduce, scatter.value_reduce], tier: kernel, kernel: Scatter, dtypes: standard}
  - {op: [scatter_add, scatter_reduce.two], tier: kernel, kernel: Scatter, dtypes: standard}
  - {op: [index_add, unfold_backward], tier: kernel, kernel: Scatter, dtypes: all}
  - {op: index_reduce, tier: kernel, kernel: Scatter, dtypes: all}
  - {op: embedding_dense_backward, tier: kernel, kernel: Scatter, dtypes: [standard, complex32]}
  - {op: embedding_renorm_, tier: composite, dtypes: [floating, complex, complex32]}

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
  - op: [searchsorted.Tensor, searchsorted.Scalar, bucketize.Tensor, bucketize.Scalar]
    tier: kernel
    kernel: SearchSorted
    dtypes: [bool, real, unsigned]
  - {op: isin.Tensor_Tensor, tier: kernel, kernel: IsIn, dtypes: [real, unsigned]}
  - {op: [isin.Tensor_Scalar, isin.Scalar_Tensor], tier: composite, reuse: true}

  # ==== matmul ====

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
  - {op: linalg_cross, tier: kernel, kernel: Cross, dtypes: numeric}

  # ==== linalg ====

  # Factorisations and solvers, in float32, float64, complex64 and complex128. Those that wait do
  # so to check LAPACK's `info`, as the `_ex` ops also do when they are asked to.
  - {op: [linalg_lu_factor_ex, linalg_lu, linalg_lu_solve], tier: library, reuse: true}
  - {op: [_linalg_solve_ex, linalg_inv_ex], tier: library, reuse: true}
  - {op: [_linalg_det, _linalg_slogdet], tier: library, reuse: true}
  - {op: [linalg_cholesky_ex, linalg_ldl_factor_ex, linalg_ldl_solve], tier: library, reuse: true}
  - {op: [triangular_solve, linalg_solve_triangular], tier: library, reuse: true}
  - {op: [linalg_qr, geqrf, linalg_householder_product, ormqr], tier: library, reuse: true}
  - {op: [_linalg_svd, _linalg_eigh], tier: library, reuse: true, waits: true}
  - {op: [linalg_eig, _linalg_eigvals, linalg_eigvals.out], tier: library, reuse: true, waits: true}
  - {op: cholesky, tier: library, reuse: true, waits: true, torch: "<2.14"}
  - {op: _cholesky_solve_helper, tier: library}
  - {op: [cholesky_inverse, linalg_lstsq], tier: library, waits: true}

  # Linear algebra that needs no LAPACK
  - {op: lu_unpack, tier: kernel, kernel: ApplyPivots, dtypes: all, reuse: true}
  - {op: linalg_matrix_exp, tier: composite, waits: true}

  # Built on the SVD and on eigh
  - op: [linalg_polar, linalg_matrix_sqrth]
    tier: composite
    reuse: true
    waits: true
    torch: ">=2.14"

  # ==== fft ====

  # Fourier transforms, in float32, float64, complex64 and complex128
  - {op: [_fft_c2c, _fft_r2c, _fft_c2r], tier: library}

  # The functions of torch.fft, which also take float16 and complex32
  - op: [fft_fft, fft_ifft, fft_rfft, fft_irfft, fft_hfft, fft_ihfft,
         fft_fft2, fft_ifft2, fft_rfft2, fft_irfft2, fft_hfft2, fft_ihfft2,
         fft_fftn, fft_ifftn, fft_rfftn, fft_irfftn, fft_hfftn, fft_ihfftn,
         fft_fft.out, fft_ifft.out, fft_rfft.out, fft_irfft.out, fft_hfft.out, fft_ihfft.out,
         fft_fft2.out, fft_ifft2.out, fft_rfft2.out, fft_irfft2.out, fft_hfft2.out, fft_ihfft2.out,
         fft_fftn.out, fft_ifftn.out, fft_rfftn.out, fft_irfftn.out, fft_hfftn.out, fft_ihfftn.out]
    tier: composite
    boxed: transform_in_single_precision

  # ==== conv ====

  # Convolution. F.conv1d, conv2d, conv3d and their transposes arrive as the first of these.
  - op: convolution_overrideable
    tier: kernel
    kernel: [Convolution, DepthwiseConvolution]
    dtypes: real
  - op: convolution_backward_overrideable
    tier: kernel
    kernel: [Convolution, FilterGradient, DepthwiseConvolution, DepthwiseFilterGradient]
    dtypes: floating
  - op: [_slow_conv2d_forward, slow_conv3d_forward, slow_conv_dilated2d, slow_conv_dilated3d,
         slow_conv_transpose2d, slow_conv_transpose3d]
    tier: kernel
    kernel: Convolution
    dtypes: real
  - op: [cudnn_convolution, cudnn_convolution_transpose, cudnn_convolution_relu,
         cudnn_convolution_add_relu, _conv_depthwise2d, conv_depthwise3d]
    tier: composite
    dtypes: floating
  - op: [miopen_convolution, miopen_convolution_transpose, miopen_depthwise_convolution,
         miopen_convolution_relu, miopen_convolution_add_relu]
    tier: absent
    reason: It is for AMD's GPUs, and fails on NVIDIA's too.
  - op: [_slow_conv2d_backward.output_mask, _slow_conv2d_backward.grad_input]
    tier: kernel
    kernel: [Convolution, FilterGradient]
    dtypes: floating
  - {op: im2col, tier: kernel, kernel: ImageToColumns, dtypes: [floating, complex, bool]}
  - {op: col2im, tier: kernel, kernel: ColumnsToImage, dtypes: [floating, complex, bool]}

  # ==== image ====

  # Pooling
  - op: [max_pool2d_with_indices, max_pool3d_with_indices]
    tier: kernel
    kernel: MaxPool
    dtypes: real
  - op: [adaptive_max_pool2d, adaptive_max_pool3d]
    tier: kernel
    kernel: MaxPool
    dtypes: floating
  - op: [fractional_max_pool2d, fractional_max_pool3d]
    tier: kernel
    kernel: FractionalMaxPool
    dtypes: floating
  - op: [max_pool2d_with_indices_backward, max_pool3d_with_indices_backward,
         adaptive_max_pool2d_backward, adaptive_max_pool3d_backward,
         fractional_max_pool2d_backward, fractional_max_pool3d_backward]
    tier: kernel
    kernel: MaxPoolBackward
    dtypes: floating
  - {op: [max_unpool2d, max_unpool3d], tier: kernel, kernel: Scatter, dtypes: floating}
  - {op: [avg_pool2d, avg_pool3d], tier: kernel, kernel: AveragePool, dtypes: real}
  - op: [avg_pool2d_backward, avg_pool3d_backward, _adaptive_avg_pool2d, _adaptive_avg_pool3d,
         _adaptive_avg_pool2d_backward, _adaptive_avg_pool3d_backward, adaptive_avg_pool2d.out,
         adaptive_avg_pool3d.out, adaptive_avg_pool3d_backward.grad_input]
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
  - op: [upsample_bilinear2d, upsample_bicubic2d, _upsample_bilinear2d_aa, _upsample_bicubic2d_aa,
         _upsample_lanczos2d_aa]
    tier: kernel
    kernel: Interpolate
    dtypes: real
  - op: [upsample_linear1d, upsample_trilinear3d, upsample_linear1d_backward,
         upsample_bilinear2d_backward, upsample_trilinear3d_backward, upsample_bicubic2d_backward,
         _upsample_bilinear2d_aa_backward, _upsample_bicubic2d_aa_backward,
         _upsample_lanczos2d_aa_backward]
    tier: kernel
    kernel: Interpolate
    dtypes: floating

  # Sampling images at the points of a grid
  - op: [cudnn_grid_sampler, cudnn_grid_sampler_backward, cudnn_affine_grid_generator,
         cudnn_affine_grid_generator_backward]
    tier: composite
    dtypes: floating
  - op: [grid_sampler_2d, grid_sampler_3d, _grid_sampler_2d_cpu_fallback]
    tier: kernel
    kernel: GridSample
    dtypes: floating
  - op: [grid_sampler_2d_backward, grid_sampler_3d_backward, _grid_sampler_2d_cpu_fallback_backward]
    tier: kernel
    kernel: [GridSampleInputGradient, GridSampleGridGradient]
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

  # Shuffling pixels and channels
  - {op: [pixel_shuffle, pixel_unshuffle], tier: kernel, kernel: Copy, dtypes: all}
  - {op: [channel_shuffle, native_channel_shuffle], tier: kernel, kernel: Copy, dtypes: all}

  # ==== attention ====

  # Attention
  - op: _scaled_dot_product_fused_attention_overrideable
    tier: kernel
    kernel: [Attention, StoreState]
    dtypes: floating
  - op: _scaled_dot_product_fused_attention_overrideable_backward
    tier: kernel
    kernel: AttentionBackward
    dtypes: all  # A generated check would judge the gradient, which may be undefined.
  - op: _scaled_dot_product_flash_attention_for_cpu
    tier: kernel
    kernel: Attention
    dtypes: floating
  - op: _scaled_dot_product_flash_attention_for_cpu_backward
    tier: kernel
    kernel: AttentionBackward
    dtypes: all
  - {op: _fused_sdp_choice, layouts: [dense, nested], tier: runtime}
  - {op: _transform_bias_rescale_qkv, tier: composite, dtypes: floating}

  # CUDA's own attention ops. Their front ends name the dtypes that they take.
  - op: [_flash_attention_forward, _flash_attention_forward_no_dropout_inplace,
         _efficient_attention_forward, _scaled_dot_product_flash_attention,
         _scaled_dot_product_efficient_attention, _scaled_dot_product_cudnn_attention]
    tier: kernel
    kernel: [RaggedAttention, StoreState]
    dtypes: all
  - op: [_flash_attention_backward, _efficient_attention_backward,
         _scaled_dot_product_flash_attention_backward,
         _scaled_dot_product_efficient_attention_backward,
         _scaled_dot_product_cudnn_attention_backward]
    tier: kernel
    kernel: RaggedAttentionBackward
    dtypes: all
  - op: [_cudnn_attention_forward, _cudnn_attention_backward]
    tier: absent
    reason: Call _scaled_dot_product_cudnn_attention or, for packed sequences, varlen_attn.
  - op: [_flash_attention_forward.quantized, _scaled_dot_product_flash_attention.quantized]
    tier: absent
    reason: On a GPU too it only works through the separate package FlashAttention 3.
  - op: [_triton_scaled_dot_attention, _triton_multi_head_attention]
    tier: absent
    reason: PyTorch's own kernel for it is a placeholder that raises.
  - op: _fill_mem_eff_dropout_mask_
    tier: absent
    reason: It gives PyTorch's tests the random numbers that CUDA's kernel would draw.

  # The inference paths of nn.MultiheadAttention and nn.TransformerEncoderLayer
  - op: [_native_multi_head_attention, _transformer_encoder_layer_fwd]
    layouts: [dense, nested]
    tier: composite
    dtypes: floating

  # ==== nn ====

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
  - op: [batch_norm_gather_stats, batch_norm_gather_stats_with_counts]
    tier: composite
    dtypes: floating
  - {op: batch_norm_elemt, tier: kernel, kernel: BatchNorm, dtypes: floating}
  - {op: batch_norm_backward_reduce, tier: kernel, kernel: BatchNormReduce, dtypes: floating}
  - {op: batch_norm_backward_elemt, tier: kernel, kernel: BatchNormBackward, dtypes: floating}

  # Recurrent layers and their cells
  - {op: [lstm.input, gru.input], tier: composite}
  - {op: [lstm.data, gru.data, rnn_tanh.data, rnn_relu.data], tier: runtime, mixes_devices: true}
  - {op: _thnn_fused_lstm_cell, tier: kernel, kernel: LstmCell, dtypes: floating}
  - op: _thnn_fused_lstm_cell_backward_impl
    tier: kernel
    kernel: LstmCellBackward
    dtypes: floating
  - {op: _thnn_fused_gru_cell, tier: kernel, kernel: GruCell, dtypes: floating}
  - {op: _thnn_fused_gru_cell_backward, tier: kernel, kernel: GruCellBackward, dtypes: floating}

  # cuDNN's and MIOpen's own ops
  - {op: [cudnn_batch_norm, cudnn_batch_norm_backward], tier: composite, dtypes: floating}
  - op: [_cudnn_rnn, _cudnn_rnn_backward, _cudnn_rnn_flatten_weight, _cudnn_init_dropout_state]
    tier: absent
    reason: Its buffers have cuDNN's private layout. nn.LSTM, nn.GRU and nn.RNN run without it.
  - op: [_cudnn_ctc_loss, _cudnn_ctc_loss.Tensor, _use_cudnn_ctc_loss, _use_cudnn_ctc_loss.Tensor]
    tier: absent
    reason: It is how ctc_loss reaches cuDNN. Call ctc_loss, which runs without it.
  - op: [miopen_batch_norm, miopen_batch_norm_backward, miopen_rnn, miopen_rnn_backward,
         miopen_ctc_loss, miopen_ctc_loss.Tensor, _use_miopen_ctc_loss, _use_miopen_ctc_loss.Tensor]
    tier: absent
    reason: It is for AMD's GPUs.

  # ==== optim ====

  # Foreach ops. `dtypes` are those of the single launch, and others loop over the tensors. A form
  # with a lone Tensor has `all`, since a generated check would judge that one and not the list.
  # Its launch takes the dtypes of the Scalar form.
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

  # ==== random ====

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
  - {op: [_fused_dropout, _masked_scale], tier: composite, dtypes: floating}
  - op: [_philox_key_split, _philox_key_fold_in, _philox_normal_, _philox_uniform_]
    tier: absent
    reason: In torch 2.13 only CUDA has it. From 2.14 it runs on the host.
    torch: "<2.14"
  - {op: rrelu_with_noise, tier: kernel, kernel: RandomizedRelu, dtypes: floating}

  # Distributions with a tensor of parameters
  - {op: [_standard_gamma, _sample_dirichlet], tier: kernel, kernel: Gamma, dtypes: floating}
  - op: [_standard_gamma_grad, _dirichlet_grad]
    tier: kernel
    kernel: ConcentrationGradient
    dtypes: floating
  - {op: poisson, tier: kernel, kernel: Poisson, dtypes: floating}
  - {op: binomial, tier: kernel, kernel: Binomial, dtypes: all}

  # Quasi-random numbers, in composite ops that read their tensors on the host
  - op: [_sobol_engine_draw, _sobol_engine_ff_, _sobol_engine_scramble_,
         _sobol_engine_initialize_state_]
    tier: host
    reason: SobolEngine keeps its state on the CPU, as it does beside CUDA.

  # ==== quantized ====

  # Quantised products. Their front ends name the dtypes that they take.
  - {op: _int_mm, tier: kernel, kernel: Gemm, dtypes: all}
  - {op: [_weight_int8pack_mm, _scaled_mm], tier: kernel, kernel: [Gemm, Mul], dtypes: all}
  - {op: _scaled_mm_v2, tier: kernel, kernel: [Gemm, Mul], dtypes: all, own_checks: true}
  - {op: _convert_weight_to_int4pack, tier: composite, dtypes: all}
  - {op: _weight_int4pack_mm, tier: kernel, kernel: Int4Product, dtypes: all}
  - op: [_scaled_grouped_mm, _scaled_grouped_mm_v2]
    tier: absent
    reason: Its scales are laid out for tensor cores. Dequantise the factors, and call grouped_mm.
  - op: _mixed_dtypes_linear
    tier: absent
    reason: Its weights have CUTLASS's private layout. Call _weight_int8pack_mm.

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

  # Composite ops that read their tensors on the host, and would fault on device memory
  - op: [choose_qparams_optimized, _saturate_weight_to_fp16, _rowwise_prune,
         fbgemm_linear_quantize_weight, fbgemm_pack_gemm_matrix_fp16, fbgemm_pack_quantized_matrix,
         fbgemm_pack_quantized_matrix.KN, fbgemm_linear_int8_weight,
         fbgemm_linear_int8_weight_fp32_activation, fbgemm_linear_fp16_weight,
         fbgemm_linear_fp16_weight.out, fbgemm_linear_fp16_weight_fp32_activation,
         fbgemm_linear_fp16_weight_fp32_activation.out, quantized_rnn_relu_cell,
         quantized_rnn_tanh_cell, quantized_lstm_cell, quantized_gru_cell]
    tier: host
    reason: It serves the CPU's packed weight formats.

  # ==== sparse ====

  # Sparse tensors: their parts, shapes and views
  - {op: empty.memory_format, layouts: sparse_coo, tier: runtime, reuse: true}
  - {op: empty.memory_format, layouts: sparse_compressed, tier: composite}
  - op: [empty_like, resize_as_sparse_, zero_, values]
    layouts: [sparse_coo, sparse_compressed]
    tier: runtime
    reuse: true
  - op: [sparse_dim, dense_dim, _nnz]
    layouts: [sparse_coo, sparse_compressed]
    tier: runtime
    reuse: true
  - op: [_sparse_coo_tensor_with_dims, _sparse_coo_tensor_with_dims_and_tensors, zeros.out,
         sparse_resize_, sparse_resize_and_clear_, _dimI, _dimV, is_coalesced, _coalesced_,
         indices, _indices, _values, view_as_real, view_as_complex]
    layouts: sparse_coo
    tier: runtime
    reuse: true
  - op: [resize_, crow_indices, col_indices, ccol_indices, row_indices]
    layouts: sparse_compressed
    tier: runtime
    reuse: true
  - {op: [copy_, clone], layouts: [sparse_coo, sparse_compressed], tier: composite, reuse: true}
  - op: [copy_sparse_to_sparse_, cat, permute, unsqueeze, _sparse_broadcast_to]
    layouts: sparse_coo
    tier: composite
    reuse: true
  - {op: narrow_copy, layouts: sparse_coo, tier: composite, reuse: true, waits: true}
  - {op: index_select, layouts: sparse_coo, tier: composite, waits: true}
  - op: [select.int, select_copy.int]
    layouts: sparse_compressed
    tier: composite
    reuse: true
    waits: true

  # Sparse tensors: conversions
  - op: [_to_sparse.sparse_dim, _to_sparse_csr, _to_sparse_csc]
    layouts: [dense, sparse_coo, sparse_compressed]
    tier: composite
    reuse: true
    waits: true
  - {op: _to_sparse, layouts: [dense, sparse_coo], tier: composite, reuse: true, waits: true}
  - {op: _to_sparse, layouts: sparse_compressed, tier: composite, waits: true}
  - {op: [_to_sparse_bsr, _to_sparse_bsc], tier: composite, reuse: true, waits: true}
  - op: [_to_sparse_bsr, _to_sparse_bsc]
    layouts: [sparse_coo, sparse_compressed]
    tier: composite
    waits: true
  - {op: _to_dense, layouts: [sparse_coo, sparse_compressed], tier: composite, reuse: true}
  - op: _coalesce
    layouts: sparse_coo
    tier: kernel
    kernel: [FlattenIndex, SparseProduct]
    dtypes: [standard, complex32]
    waits: true
  - {op: _convert_indices_from_coo_to_csr, tier: kernel, kernel: GroupByRow, dtypes: integral}
  - {op: _convert_indices_from_csr_to_coo, tier: kernel, kernel: ExpandOffsets, dtypes: integral}
  - op: _validate_compressed_sparse_indices
    tier: kernel
    kernel: CheckCompressed
    dtypes: integral
    waits: true
  - {op: _spdiags, tier: composite, dtypes: [standard, complex32], waits: true}

  # Sparse tensors: arithmetic. An op that must coalesce its input waits for the count of entries.
  - op: [abs, asin, asinh, atan, atanh, ceil, deg2rad, erf, erfinv, expm1, floor, frac, isinf,
         isnan, isneginf, isposinf, log1p, rad2deg, relu, round, sgn, sign, signbit, sin, sinh,
         sqrt, tan, tanh, trunc, threshold_backward]
    layouts: sparse_coo
    tier: composite
    reuse: true
    waits: true
  - {op: [neg, conj_physical.out, div.Tensor, any], layouts: sparse_coo, tier: composite, reuse: true}
  - op: [abs, asin, asinh, atan, atanh, ceil, deg2rad, erf, erfinv, expm1, floor, frac, isinf,
         isnan, isneginf, isposinf, log1p, neg, rad2deg, relu, round, sgn, sign, signbit, sin,
         sinh, sqrt, tan, tanh, trunc, conj_physical.out, threshold_backward,
         angle, _conj_physical, fill_.Scalar, normal_, mul.Scalar, sum]
    layouts: sparse_compressed
    tier: composite
    reuse: true
  - op: [add.Tensor, mul.Tensor, sum.dim_IntList]
    layouts: [sparse_coo, sparse_compressed]
    tier: composite
    reuse: true
    waits: true
  - op: [sub.Tensor, div.Tensor_mode, floor_divide, pow.Tensor_Scalar, nan_to_num, sum,
         norm.ScalarOpt_dim, norm.ScalarOpt_dim_dtype, native_norm, native_norm.ScalarOpt_dim_dtype]
    layouts: sparse_coo
    tier: composite
    reuse: true
    waits: true
  - op: [sparse_mask, _sparse_mask_projection, _sparse_sum_backward]
    layouts: sparse_coo
    tier: composite
    waits: true
  - {op: sparse_mask, layouts: sparse_compressed, tier: composite, reuse: true, waits: true}
  - op: [_sparse_csr_sum.dim_dtype, _sparse_csr_prod.dim_dtype]
    layouts: sparse_compressed
    tier: composite
    waits: true
  - op: [_sparse_softmax, _sparse_log_softmax, _sparse_softmax_backward_data,
         _sparse_log_softmax_backward_data]
    layouts: sparse_coo
    tier: composite
    dtypes: floating
    waits: true

  # Sparse tensors: matrix products. Only those with a sparse result wait.
  - op: [mm, addmm]
    layouts: [sparse_coo, sparse_compressed]
    tier: kernel
    kernel: [GroupByRow, SparseProduct]
    dtypes: numeric
  - {op: bmm, layouts: sparse_coo, tier: kernel, kernel: SparseProduct, dtypes: numeric}
  - op: [bmm, baddbmm]
    layouts: sparse_compressed
    tier: kernel
    kernel: SparseProduct
    dtypes: numeric
  - op: hspmm
    layouts: sparse_coo
    tier: kernel
    kernel: SparseProduct
    dtypes: numeric
    waits: true
  - op: triangular_solve.X
    layouts: sparse_compressed
    tier: kernel
    kernel: SparseSolve
    dtypes: [floating, complex]
  - op: addmv.out
    layouts: sparse_compressed
    tier: kernel
    kernel: SparseProduct
    dtypes: numeric
  - {op: mv, layouts: sparse_coo, tier: composite, reuse: true}
  - {op: _sparse_sparse_matmul, layouts: sparse_coo, tier: composite, dtypes: numeric, waits: true}
  - op: sparse_sampled_addmm
    layouts: sparse_compressed
    tier: kernel
    kernel: SampledProduct
    dtypes: [floating, complex]
  - op: [_sparse_mm_reduce_impl, _sparse_mm_reduce_impl_backward]
    layouts: sparse_compressed
    tier: kernel
    kernel: [SparseProduct, SparseExtreme, SampledProduct]
    dtypes: floating

  - op: [_cslt_compress, _cslt_sparse_mm, _cslt_sparse_mm_search, _to_sparse_semi_structured,
         _sparse_semi_structured_tile, _sparse_semi_structured_apply,
         _sparse_semi_structured_apply_dense, _sparse_semi_structured_linear,
         _sparse_semi_structured_mm, _sparse_semi_structured_addmm]
    tier: absent
    reason: 2:4 sparse tensors have the private layouts of cuSPARSELt and CUTLASS.

  # ==== detection ====

  # It has no ATen op. mapdevice/libraries/torchvision.py serves torchvision's with its kernels.

  # ==== nested ====

  # Nested tensors: their parts and views
  - {op: _nested_view_from_buffer, tier: runtime, mixes_devices: true}
  - {op: [is_pinned, _pin_memory], layouts: nested, tier: runtime}
  - op: [_nested_tensor_size, _nested_tensor_strides, _nested_tensor_storage_offsets, values,
         is_same_size, empty_like, alias, detach, view, chunk, narrow, select.int,
         split_with_sizes, unbind.int, squeeze, squeeze.dim, squeeze.dims, unsqueeze, transpose.int]
    layouts: nested
    tier: runtime
    reuse: true

  # Nested tensors: padding. Jagged ones need only the last two, as their other ops are dense.
  - op: [_nested_tensor_from_mask, _nested_tensor_from_mask_left_aligned]
    tier: composite
    reuse: true
    waits: true
  - {op: _nested_from_padded, tier: kernel, kernel: Copy, dtypes: all}
  - {op: to_padded_tensor, layouts: nested, tier: kernel, kernel: Copy, dtypes: all}
  - {op: _jagged_to_padded_dense_forward, tier: kernel, kernel: MoveJagged, dtypes: all}
  - op: _padded_dense_to_jagged_forward
    tier: kernel
    kernel: MoveJagged
    dtypes: all
    waits: true

  # Nested tensors: dense ops on the buffer, or on each component
  - op: [copy_, _to_copy, clone, cat, fill_.Scalar, fill_.Tensor, zero_, ones_like, normal_,
         abs, cos, neg, sgn, sin, sqrt, tanh, relu, gelu, silu, logical_not,
         isinf, isnan, isneginf, isposinf, eq.Scalar, eq.Tensor, ge.Scalar, gt.Scalar, all.dim,
         sub.Tensor, mul.Scalar, div.Tensor, div.Scalar,
         masked_fill.Scalar, where.self, embedding, linear, matmul, native_dropout, _softmax,
         _safe_softmax, _nested_from_padded_and_nested_example,
         gelu_backward, silu_backward, threshold_backward, linear_backward, matmul_backward,
         native_dropout_backward, _softmax_backward_data, _nested_select_backward,
         value_selecting_reduction_backward]
    layouts: nested
    tier: composite
    reuse: true
  - op: [add.Tensor, mul.Tensor, bmm, native_layer_norm, native_layer_norm_backward]
    layouts: nested
    tier: composite

  # Nested tensors: attention
  - op: [_scaled_dot_product_flash_attention, _scaled_dot_product_flash_attention_backward,
         _scaled_dot_product_efficient_attention, _transform_bias_rescale_qkv]
    layouts: nested
    tier: composite
  - op: [_scaled_dot_product_cudnn_attention, _scaled_dot_product_cudnn_attention_backward]
    layouts: nested
    tier: absent
    reason: Call scaled_dot_product_attention, or the flash op, which takes nested tensors.
