"""Samples large enough to reach a backend's real kernels.

OpInfo's are tiny, so a kernel that is tuned for vectors, tiles and threads sees only its slow path.
"""
