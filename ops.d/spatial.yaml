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
