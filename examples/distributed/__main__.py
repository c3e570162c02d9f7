"""Trains the demo's GPT on several ranks: torchrun --nproc-per-node 2 -m examples.distributed"""

import argparse
import os

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh

from examples.distributed.strategies import STRATEGIES
from examples.train_gpt import GPT, make_batches, mapdev


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("strategy", nargs="?", default="ddp", choices=STRATEGIES)
    parser.add_argument("--steps", type=int, default=20, help="default: 20")
    options = parser.parse_args()
    if "LOCAL_RANK" not in os.environ:
        parser.error("start it with torchrun --nproc-per-node 2 -m examples.distributed")

    mapdev.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group()
    mesh = init_device_mesh("mapdev", (dist.get_world_size(),))

    torch.manual_seed(0)  # So every rank makes the same model and batches.
    model, batches = GPT(), make_batches(options.steps)
    part, compute_gradients = STRATEGIES[options.strategy](model, mesh)
    # A foreach op cannot mix sharded parameters with whole ones, as tensor parallelism leaves them.
    optimizer = torch.optim.AdamW(part.parameters(), lr=3e-3, foreach=options.strategy != "tp")
    for step, batch in enumerate(batches.to("mapdev"), start=1):
        optimizer.zero_grad()
        loss = compute_gradients(batch)
        optimizer.step()
        if dist.get_rank() == 0 and (step in (1, options.steps) or step % 10 == 0):
            print(f"step {step:>4}  loss {loss.item():.3f}", flush=True)

    if dist.get_rank() == 0:
        peak = mapdev.max_memory_allocated() / 2**20
        print(f"{dist.get_world_size()} ranks. Peak memory of the first: {peak:.1f} MiB")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
