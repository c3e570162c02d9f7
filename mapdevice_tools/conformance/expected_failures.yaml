# The cases that mapdev is known to fail, each with its reason. See docs/conformance.md.
version: 1
failures:
  - op: [special.bessel_j0, special.bessel_j1, special.bessel_y0, special.bessel_y1]
    dtype: float64
    check: [values, layouts, extremes, out]
    reason: The CPU's values are off by up to 7e-7. Ours are tested against mpmath.

  - op: torch._scaled_mm_v2
    check: extremes
    reason: The CPU multiplies a 15x0 matrix by a 16x32 one. We refuse sizes that do not match.

  - op: nn.functional.linear_cross_entropy.chunked_none
    dtype: float16
    check: values
    reason: PyTorch's Python code for it accumulates in float32 only on the CPU and on CUDA.
