# [5 program]
import acme
import torch
from torch import nn

layer = nn.Conv1d(1, 1, 3, bias=False).to("acme")
optimizer = torch.optim.SGD(layer.parameters(), lr=0.2)
x = torch.randn(64, 1, 16).to("acme")
slopes = x[..., 2:] - x[..., :-2]

for _ in range(50):
    optimizer.zero_grad()
    nn.functional.mse_loss(layer(x), slopes).backward()
    optimizer.step()
print("It has learnt the filter", [round(it) for it in layer.weight.flatten().tolist()])
