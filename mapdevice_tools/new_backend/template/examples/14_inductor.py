# [14 program]
import os

import acme
import torch


@torch.compile
def mean_swish(x: torch.Tensor) -> torch.Tensor:
    return (x * x.sigmoid()).mean(1)


x = torch.arange(6.0).view(2, 3).to("acme")
os.environ["ACME_FALLBACK"] = "error"  # We have written no kernel for sigmoid or for mean.
print(mean_swish(x).cpu())
