# [11 program]
import acme
import torch
from torch import nn

layer, x = nn.Linear(8, 4).to("acme"), torch.ones(2, 8, device="acme")
optimizer, scaler = torch.optim.SGD(layer.parameters(), lr=0.1), torch.amp.GradScaler("acme")

for _ in range(4):
    optimizer.zero_grad()
    with torch.autocast("acme", torch.float16):
        y = layer(x)
        loss = y.sum()
    scaler.scale(loss).backward()
    scaler.step(optimizer)  # It is skipped while the gradients overflow.
    scaler.update()
    print(y.dtype, loss.dtype, scaler.get_scale())
