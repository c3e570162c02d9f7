# What PyTorch's own CPU kernels get wrong. It is the default list for --device cpu.
version: 1
failures: []
