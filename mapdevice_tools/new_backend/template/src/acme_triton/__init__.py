# [15 entry-point]
"""Triton's backend for acme, which finds the modules `compiler` and `driver` here.

Every `import triton` loads them. So this package stands apart from acme, and does not import it
until a kernel is to run.
"""
