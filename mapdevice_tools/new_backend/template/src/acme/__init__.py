# [1 register]
"""Importing this package registers the device "acme" and the module `torch.acme`."""

import importlib.util

import torch

from acme._torch_private import register_device_module
# [17 check]
from acme._versions import check_release
# [end]

# [17 check]
check_release()
# [end]

if (owner := torch.device("privateuseone").type) != "privateuseone":
    raise ImportError(f"A process has room for one outside device, and {owner!r} has taken it.")
if not (native := importlib.util.find_spec("acme._native")):
    raise ImportError("acme has not been built. Run `pip install .` in its folder.")

torch.utils.rename_privateuse1_backend("acme")
torch.ops.load_library(native.origin)  # Loading the C++ registers all that it has.
register_device_module("acme", importlib.import_module("acme._device"))
torch.utils.generate_methods_for_privateuse1_backend()  # Such as Tensor.acme() and is_acme.

# [16 register]
if torch.distributed.is_available():
    from acme._collectives import Group

    torch.distributed.Backend.register_backend("acmeccl", Group, devices=["acme"])
# [end]
