version: 1
ops:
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
