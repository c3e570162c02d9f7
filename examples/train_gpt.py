"""Trains a small GPT on mapdev, and then the same one on the CPU. This is `make demo`.

The model reads the Zen of Python, which comes with every Python, one character at a time.
"""

import argparse
import codecs
import contextlib
import copy
import io
import time

import torch
import torch.nn.functional as F
from torch import nn

import mapdevice  # noqa: F401  (The import registers the device.)

mapdev = torch.get_device_module("mapdev")  # The same as torch.mapdev, for the type checker.
BATCH, CONTEXT, VOCABULARY = 16, 128, 128


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.project = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        query, key, value = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.project(attended.transpose(1, 2).flatten(2))
        result: torch.Tensor = x + self.mlp(x)
        return result


class GPT(nn.Module):
    def __init__(self, width: int = 128, heads: int = 4, depth: int = 4) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, width)
        self.positions = nn.Embedding(CONTEXT, width)
        self.blocks = nn.Sequential(*(Block(width, heads) for _ in range(depth)))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, VOCABULARY))

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        x = self.tokens(ids) + self.positions(torch.arange(ids.shape[1], device=ids.device))
        logits: torch.Tensor = self.head(self.blocks(x))
        return logits


class Trainer:
    """A copy of the model on one device, with its optimizer."""

    def __init__(self, model: GPT, device: str) -> None:
        self.model = copy.deepcopy(model).to(device)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=3e-3)

    def step(self, batch: torch.Tensor) -> torch.Tensor:
        loss = F.cross_entropy(self.model(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten())
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.detach()


def make_batches(count: int) -> torch.Tensor:
    with contextlib.redirect_stdout(io.StringIO()):  # Importing `this` prints the text.
        import this
    text = torch.tensor(list(codecs.decode(this.s, "rot13").encode("ascii")))
    starts = torch.randint(len(text) - CONTEXT, (count, BATCH, 1))
    return text[starts + torch.arange(CONTEXT + 1)]


def train(model: GPT, batches: torch.Tensor, device: str) -> float:
    """Print the loss as it falls, and return the seconds for a step."""
    trainer = Trainer(model, device)
    first, *rest = batches.to(device)
    print(f"\nOn {device}:\n  step {1:>4}  loss {trainer.step(first).item():.3f}")
    start = time.perf_counter()  # The first step pays for starting up, so it is not timed.
    for step, batch in enumerate(rest, start=2):
        loss = trainer.step(batch)
        if step % 10 == 0 or step == len(batches):
            # Until here the steps were only queued. item() waits for them.
            print(f"  step {step:>4}  loss {loss.item():.3f}", flush=True)
    return (time.perf_counter() - start) / len(rest)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=80, help="at least 2 (default: 80)")
    steps = parser.parse_args().steps
    if steps < 2:
        parser.error("--steps must be at least 2, since the first step is not timed")

    torch.manual_seed(0)
    model, batches = GPT(), make_batches(steps)
    parameters = sum(parameter.numel() for parameter in model.parameters())
    print(f"A GPT of {parameters:,} parameters, on {torch.get_num_threads()} threads.")
    ours, cpu = (train(model, batches, device) for device in ("mapdev", "cpu"))

    print(
        f"\nTime for a step:     {ours * 1e3:.0f} ms on mapdev, {cpu * 1e3:.0f} ms on the CPU",
        end="",
    )
    print(f" ({cpu / ours:.2f}x its speed)")
    print(f"Peak device memory:  {mapdev.max_memory_allocated() / 2**20:.1f} MiB")
    print(f"Fallbacks to the CPU: {sum(mapdev.fallback_counts().values())}")


if __name__ == "__main__":
    main()
