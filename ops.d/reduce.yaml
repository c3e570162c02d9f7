version: 1
ops:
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
