version: 1
ops:
  # Arithmetic
  - {op: add.Tensor, tier: kernel, kernel: Add, dtypes: standard}
  - {op: mul.Tensor, tier: kernel, kernel: Mul, dtypes: standard}

  # Activations
  - {op: relu, tier: kernel, kernel: Relu, dtypes: real}
  - {op: softplus, tier: kernel, kernel: Softplus, dtypes: floating}
