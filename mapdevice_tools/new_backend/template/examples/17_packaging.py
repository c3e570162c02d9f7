# [17 program]
import io

import torch  # This program does not import acme.
from torch import nn


def transformer() -> nn.Module:
    layer = nn.TransformerEncoderLayer(32, nhead=2, dim_feedforward=64, batch_first=True)
    return nn.Sequential(nn.Embedding(10, 32), layer, nn.Linear(32, 10)).to("acme")


torch.manual_seed(0)
model, digits = transformer(), torch.randint(10, (8, 6), device="acme")
following = (digits + 1) % 10
compiled, optimizer = torch.compile(model), torch.optim.AdamW(model.parameters(), lr=0.01)
for _ in range(30):
    optimizer.zero_grad()
    with torch.autocast("acme", torch.bfloat16):
        loss = nn.functional.cross_entropy(compiled(digits).flatten(0, 1), following.flatten())
    loss.backward()
    optimizer.step()

file, loaded = io.BytesIO(), transformer().eval()
torch.save(model.state_dict(), file)
file.seek(0)
loaded.load_state_dict(torch.load(file))
print(f"The loaded model gets {(loaded(digits).argmax(2) == following).sum()} of 48 digits right.")
