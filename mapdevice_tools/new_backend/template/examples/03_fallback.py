# [3 program]
import acme
import torch
from torch import nn

x = torch.tensor([1.0, 4.0, 9.0]).to("acme")
print(x.sqrt())

model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU()).to("acme")
print(model(torch.rand(2, 1, 8, 8).to("acme")).shape)
