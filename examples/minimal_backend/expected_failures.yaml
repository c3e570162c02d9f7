# What the toy fails, and why. See docs/test/conformance.md.
version: 1
failures:
  - op: [nn.GRU, nn.GRUCell, nn.LSTM, nn.LSTMCell]
    reason: It lacks the fused cells that PyTorch calls on an accelerator, and raises.
  - op: [sparse, to_sparse, optim.SparseAdam]
    reason: It has no sparse tensors, and raises.
  - op: nn.Transformer
    reason: It has no nested tensors, which inference with a padding mask makes, and raises.
  - op: nn.functional.linear_cross_entropy.chunked*
    dtype: [float16, bfloat16]
    reason: PyTorch's Python code for this op picks a float32 accumulator only for the CPU and CUDA.
  - op: "polygamma.polygamma_n_[1-4]"
    dtype: float16
    reason: A step in PyTorch's formula for the gradient overflows half precision.

  # The fallback passes on the faults of the CPU's own kernels.
  - op: [narrow_copy, nn.functional.avg_pool3d]
    check: out
    reason: The CPU writes a strided out= tensor as if that were contiguous.
  - op: addbmm
    check: inplace
    reason: The CPU resizes a tensor that is too small, and so writes outside it.
