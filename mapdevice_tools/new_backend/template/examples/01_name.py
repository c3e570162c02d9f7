# [1 program]
import acme
import torch

print(torch.device("acme", 0))
print(torch.accelerator.current_accelerator(), torch.accelerator.device_count())
