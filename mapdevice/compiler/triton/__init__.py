"""Lowers Triton's IR to C++, and launches the result. docs/run/triton.md explains the way.

Nothing here is public. The package mapdevice_triton is what Triton finds, and it leads here.
"""

__all__: list[str] = []
