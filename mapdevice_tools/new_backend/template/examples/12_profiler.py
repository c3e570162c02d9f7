# [12 program]
import acme
import torch
from torch.profiler import ProfilerActivity, profile

x = torch.ones(200, 200, device="acme")
with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.PrivateUse1]) as recording:
    x.mm(x).add_(1)

kernels = [
    (kernel.duration, kernel.name, op.name) for op in recording.events() for kernel in op.kernels
]
assert kernels, "The profile has no kernels."
for _, kernel, op in sorted(kernels, reverse=True):
    print(f"{op} launched {kernel}")
