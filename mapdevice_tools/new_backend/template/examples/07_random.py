# [7 program]
import acme
import torch

generator = torch.Generator("acme").manual_seed(7)
state = generator.get_state()
print(torch.rand(3, device="acme", generator=generator))
print(torch.rand(3, device="acme", generator=generator))
generator.set_state(state)
print(torch.rand(3, device="acme", generator=generator))
