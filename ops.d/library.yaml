version: 1
ops:
  # Factorisations and solvers, in float32, float64, complex64 and complex128. Those that wait do
  # so to check LAPACK's `info`, as the `_ex` ops also do when they are asked to.
  - {op: [linalg_lu_factor_ex, linalg_lu, linalg_lu_solve], tier: library, reuse: true}
  - {op: [_linalg_solve_ex, linalg_inv_ex], tier: library, reuse: true}
  - {op: [_linalg_det, _linalg_slogdet], tier: library, reuse: true}
  - {op: [linalg_cholesky_ex, linalg_ldl_factor_ex, linalg_ldl_solve], tier: library, reuse: true}
  - {op: [triangular_solve, linalg_solve_triangular], tier: library, reuse: true}
  - {op: [linalg_qr, geqrf, linalg_householder_product, ormqr], tier: library, reuse: true}
  - {op: [_linalg_svd, _linalg_eigh], tier: library, reuse: true, waits: true}
  - {op: [linalg_eig, _linalg_eigvals, linalg_eigvals.out], tier: library, reuse: true, waits: true}
  - {op: cholesky, tier: library, reuse: true, waits: true, torch: "<2.14"}
  - {op: _cholesky_solve_helper, tier: library}
  - {op: [cholesky_inverse, linalg_lstsq], tier: library, waits: true}

  # Fourier transforms, in the same four dtypes
  - {op: [_fft_c2c, _fft_r2c, _fft_c2r], tier: library}

  # Linear algebra that needs no library
  - {op: lu_unpack, tier: kernel, kernel: ApplyPivots, dtypes: all, reuse: true}
  - {op: linalg_matrix_exp, tier: composite, waits: true}
