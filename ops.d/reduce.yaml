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

  # Scans and sorting
  - {op: [cumsum, cumprod], tier: kernel, kernel: Scan, dtypes: all}
  - {op: _logcumsumexp, tier: kernel, kernel: Scan, dtypes: [floating, complex]}
  - {op: [_cummax_helper, _cummin_helper], tier: kernel, kernel: ScanExtreme, dtypes: [bool, real]}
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

  # Histograms, which wait if they must find their own range
  - {op: bincount, tier: kernel, kernel: BinCount, dtypes: integral, waits: true}
  - op: [histc, histogram.bin_ct, _histogramdd_from_bin_cts]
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
