# [1 register]
"""PyTorch's private names that we need. Any release may change them, so they are kept together."""

import torch

register_device_module = torch._register_device_module
