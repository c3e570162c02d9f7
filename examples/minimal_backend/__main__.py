"""Trains an MLP on the toy device, with its own kernels alone, and then on the CPU."""

import copy
import os

import torch
from torch import nn

os.environ["TOY_NO_FALLBACK"] = "1"
torch.manual_seed(0)
initial = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 1))
points = torch.randn(128, 2)
products = points.prod(1, keepdim=True)

for device in ("toy", "cpu"):
    model, x, y = copy.deepcopy(initial).to(device), points.to(device), products.to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=2e-4, foreach=False)
    losses = []
    for _ in range(300):
        optimizer.zero_grad()
        error = model(x).add(y, alpha=-1)
        loss = (error * error).sum()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    print(f"{device}: the loss fell from {losses[0]:.3f} to {losses[-1]:.3f}")
