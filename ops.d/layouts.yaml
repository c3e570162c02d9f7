version: 1
ops:
  # The inference paths of nn.MultiheadAttention and nn.TransformerEncoderLayer
  - op: [_native_multi_head_attention, _transformer_encoder_layer_fwd]
    layouts: [dense, nested]
    tier: composite
    dtypes: floating

  # Sparse tensors: their parts, shapes and views
  - op: [empty.memory_format, empty_like, resize_as_sparse_, zero_, values]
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
         isnan, isneginf, isposinf, log1p, neg, rad2deg, relu, round, sgn, sign, signbit, sin,
         sinh, sqrt, tan, tanh, trunc, conj_physical.out, threshold_backward]
    layouts: sparse_coo
    tier: composite
    reuse: true
    waits: true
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
  - op: [sub.Tensor, div.Tensor, div.Tensor_mode, floor_divide, pow.Tensor_Scalar, nan_to_num, sum,
         any, norm.ScalarOpt_dim, norm.ScalarOpt_dim_dtype, native_norm,
         native_norm.ScalarOpt_dim_dtype]
    layouts: sparse_coo
    tier: composite
    reuse: true
    waits: true
  - op: [sparse_mask, _sparse_mask_projection, _sparse_sum_backward]
    layouts: sparse_coo
    tier: composite
    waits: true
  - {op: sparse_mask, layouts: sparse_compressed, tier: composite, reuse: true, waits: true}
  - {op: _sparse_csr_sum.dim_dtype, layouts: sparse_compressed, tier: composite, waits: true}

  # Sparse tensors: matrix products. Only a product of two sparse matrices waits.
  - op: [mm, addmm]
    layouts: [sparse_coo, sparse_compressed]
    tier: kernel
    kernel: [GroupByRow, SparseProduct]
    dtypes: numeric
  - {op: bmm, layouts: sparse_coo, tier: kernel, kernel: SparseProduct, dtypes: numeric}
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

  # Nested tensors: their parts and views
  - {op: _nested_view_from_buffer, tier: runtime, reuse: true}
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
         add.Tensor, sub.Tensor, mul.Tensor, mul.Scalar, div.Tensor, div.Scalar,
         masked_fill.Scalar, where.self, embedding, linear, matmul, native_dropout, _softmax,
         _safe_softmax, _nested_from_padded_and_nested_example,
         gelu_backward, silu_backward, threshold_backward, linear_backward, matmul_backward,
         native_dropout_backward, _softmax_backward_data, _nested_select_backward,
         value_selecting_reduction_backward]
    layouts: nested
    tier: composite
    reuse: true
  - {op: [bmm, native_layer_norm, native_layer_norm_backward], layouts: nested, tier: composite}
