# [4 program]
import os

import acme
import torch

os.environ["ACME_FALLBACK"] = "error"
x = torch.arange(6.0).view(2, 3).to("acme")
print((x @ x.t() * 2 + 1).cpu())
