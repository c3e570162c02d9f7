# [10 program]
import acme
import torch

batch = torch.arange(4.0).pin_memory()
busy = torch.ones(400, 400, device="acme")
busy @ busy
x = batch.to("acme", non_blocking=True)
print("The copy has waited for the product:", torch.accelerator.current_stream().query())
print(x)
