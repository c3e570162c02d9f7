# [6 program]
import copy
import io

import acme
import torch

x, file = torch.arange(4.0).to("acme"), io.BytesIO()
torch.save({"x": x}, file)
file.seek(0)
print(torch.load(file))
print(copy.deepcopy(x))
