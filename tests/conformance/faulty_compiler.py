"""A backend whose eager kernels are right, and whose compiler takes a cosine for its opposite."""

import torch
from torch._inductor import lowering

import mapdevice  # noqa: F401

cosine = lowering.lowerings[torch.ops.aten.cos.default]
lowering.lowerings[torch.ops.aten.cos.default] = lambda x: (
    lowering.neg(cosine(x)) if x.get_device().type == "mapdev" else cosine(x)
)
