version: 1
ops:
  # Reading and writing through indices
  - {op: [index.Tensor, index_select, gather], tier: kernel, kernel: Gather, dtypes: all}
  - {op: take, tier: kernel, kernel: Gather, dtypes: all, reuse: true}
  - {op: [_index_put_impl_, index_copy], tier: kernel, kernel: Scatter, dtypes: all}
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

  # Rearranging
  - {op: cat, tier: kernel, kernel: Cat, dtypes: all}
  - {op: _chunk_cat, tier: kernel, kernel: ChunkCat, dtypes: all}
  - {op: split_with_sizes_copy.out, tier: kernel, kernel: Split, dtypes: all}
  - {op: [narrow_copy, pixel_shuffle, pixel_unshuffle], tier: kernel, kernel: Copy, dtypes: all}
  - {op: [channel_shuffle, native_channel_shuffle], tier: kernel, kernel: Copy, dtypes: all}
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
  - op: [_slow_conv2d_forward, slow_conv3d_forward, slow_conv_dilated2d, slow_conv_dilated3d,
         slow_conv_transpose2d, slow_conv_transpose3d]
    tier: kernel
    kernel: Convolution
    dtypes: real
  - op: [_slow_conv2d_backward.output_mask, _slow_conv2d_backward.grad_input]
    tier: kernel
    kernel: [Convolution, FilterGradient]
    dtypes: floating
  - {op: im2col, tier: kernel, kernel: ImageToColumns, dtypes: [floating, complex, bool]}
  - {op: col2im, tier: kernel, kernel: ColumnsToImage, dtypes: [floating, complex, bool]}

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
