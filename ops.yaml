# The op list: one decision for each op. docs/adding-ops.md describes the keys.
# Schemas come from the installed PyTorch. An op that is not listed is in the host tier.
version: 1
ops:
  # Allocation and views
  - {op: [empty.memory_format, empty_strided, _efficientzerotensor, resize_], tier: runtime}
  - {op: [set_, set_.source_Storage_storage_offset], tier: runtime}
  - {op: [set_.source_Storage, set_.source_Tensor, is_set_to], tier: runtime, reuse: true}
  - {op: [as_strided, view, _reshape_alias, unfold], tier: runtime, reuse: true}
  - {op: [view_as_real, view_as_complex], tier: runtime, reuse: true}
  - {op: record_stream, tier: runtime}
  - {op: _has_compatible_shallow_copy_type, tier: runtime, mixes_devices: true}
  - {op: _local_scalar_dense, tier: runtime, waits: true}

  # Copies and fills
  - {op: _copy_from, tier: kernel, kernel: Copy, dtypes: all, mixes_devices: true}
  - {op: _copy_from_and_resize, tier: kernel, kernel: Copy, dtypes: all, mixes_devices: true}
  - {op: [fill_.Scalar, fill_.Tensor, zero_], tier: kernel, kernel: Copy, dtypes: all}
