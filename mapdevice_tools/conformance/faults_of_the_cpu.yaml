# What PyTorch's own CPU kernels get wrong. It is the default list for --device cpu.
version: 1
failures:
  - op: [narrow_copy, nn.functional.avg_pool3d]
    check: out
    reason: It writes a strided out= tensor as if that were contiguous.

  - op: addbmm
    check: inplace
    reason: It resizes a tensor that is too small, and so writes outside it.

  - op: _segment_reduce
    check: extremes
    status: crash
    reason: It crashes on an empty input.

  - op: take
    check: compile
    reason: Inductor returns a view of a 0-dim input.
  - op: put
    check: compile
    reason: Inductor cannot compile the gradient for a 0-dim index.
  - op: [masked_select, unique]
    check: compile
    reason: Inductor's own assertion about the result's size or strides fails.
