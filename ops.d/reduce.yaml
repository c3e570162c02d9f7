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

  - op: mode.values
    tier: host
    reason: PyTorch's out= form refuses devices that it does not know.
