# [2 program]
import acme
import torch

x = torch.arange(6.0).view(2, 3).to("acme")
print(x.device, x[1, 2].item())
print(x.t().to(torch.int32).cpu())
