# [8 program]
import acme
import torch

x, side = torch.ones(400, 400, device="acme"), torch.Stream("acme")
side.wait_stream(torch.accelerator.current_stream())
with side:
    y = x @ x
done = side.record_event()
print("Finished as the call returns:", done.query())
done.synchronize()
print("Finished after the wait:", done.query(), y[0, 0].item())
