# The cases that mapdev is known to fail, each with its reason. See docs/test/conformance.md.
version: 1
failures:
  - op: [special.bessel_j0, special.bessel_j1, special.bessel_y0, special.bessel_y1]
    dtype: float64
    reason: The CPU's values are off by up to 7e-7. Ours are tested against mpmath.

  - op: special.airy_ai
    dtype: float64
    reason: The CPU's values are off by up to 3e-6, and ours by 1e-15, against SciPy's.

  - op: nn.functional.linear_cross_entropy.chunked
    dtype: float16
    reason: &accumulator >
      PyTorch's Python code for this op picks a float32 accumulator only for the CPU and CUDA, by
      name. Passing acc_dtype=torch.float32 in its options asks for one.
  - op: nn.functional.linear_cross_entropy.chunked_none
    dtype: [float16, bfloat16]
    reason: *accumulator

  - op: _segment_reduce.lengths
    dtype: bfloat16
    check: gradients
    reason: Elements that tie for a maximum share its gradient. The CPU shares only a positive one.

  - op: linalg.householder_product
    dtype: complex64
    check: gradients
    reason: >
      One sample is ill-conditioned. Our error can be 1.4e-5 of the result, and the CPU's happens to
      be 1.3e-6. On inputs a few roundings away, the CPU's is between 4e-6 and 9e-6.

  - op: logspace.tensor_overload
    dtype: [complex64, complex128]
    check: extremes
    reason: For an exponent of minus infinity we give 0, and the CPU gives NaN.

  - op: [logaddexp, pow]
    dtype: complex32
    check: gradients
    reason: &overflow A step in PyTorch's formula for the gradient overflows half precision.
  - op: "polygamma.polygamma_n_[1-4]"
    dtype: float16
    check: gradients
    reason: *overflow
  - op: nanmean
    dtype: complex32
    check: sizes
    reason: PyTorch divides by the count in half precision, in which one above 65,504 is infinite.

  - op: [fft.ihfft2, fft.ihfftn]
    dtype: float16
    check: out
    reason: Over one dimension, PyTorch's own function leaves out= unwritten. Ours for float16 fills it.

  - op: narrow
    check: compile
    reason: >
      Dynamo cannot compile an empty slice that starts at the value of a tensor on an accelerator.

  - op: take
    check: compile
    reason: Inductor returns a view of a 0-dim input, on the CPU too.
  - op: put
    check: compile
    reason: Inductor cannot compile the gradient for a 0-dim index, on the CPU too.
  - op: [masked_select, unique]
    check: compile
    reason: Inductor's own assertion about the result's size or strides fails, on the CPU too.
