"""PyTorch's test databases. They take seconds to load and freeze some of PyTorch's settings, so
only the checks that need them import this."""

from mapdevice_tools.conformance._checks.databases._torch_private import (
    BinaryUfuncInfo,
    OpInfo,
    UnaryUfuncInfo,
    module_db,
    op_db,
    optim_db,
)

__all__ = ["BinaryUfuncInfo", "OpInfo", "UnaryUfuncInfo", "module_db", "op_db", "optim_db"]
