# [16 program]
import tempfile

import acme
import torch
import torch.distributed as dist
from torch import nn


def train(rank: int, folder: str) -> None:
    backend = dist.get_default_backend_for_device("acme")
    dist.init_process_group(backend, f"file://{folder}/store", rank=rank, world_size=2)
    layer = nn.Linear(2, 1).to("acme")
    model = nn.parallel.DistributedDataParallel(layer)
    model(torch.full((1, 2), rank + 1.0, device="acme")).sum().backward()
    if rank == 0:
        print(f"{backend} has averaged the gradients 1 and 2:", layer.weight.grad)
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(train, (folder,), nprocs=2)
