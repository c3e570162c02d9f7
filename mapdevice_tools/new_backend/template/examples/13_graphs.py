# [13 program]
import acme
import torch

x, graph = torch.ones(3, device="acme"), torch.accelerator.Graph()
with torch.Stream("acme"), graph:
    y = x * 10 + torch.rand(3, device="acme")

torch.manual_seed(0)
for value in (1, 2):
    x.fill_(value)
    graph.replay()
    print(y)
