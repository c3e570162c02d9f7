"""Four ways to spread the demo's GPT over the ranks. Nothing here is particular to mapdev.

Each takes the model, and returns the part that this rank trains and a function of a batch that
computes its gradients and returns the batch's loss.
"""

from collections.abc import Callable
from functools import partial

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

from examples.train_gpt import GPT, Block

Plan = tuple[nn.Module, Callable[[Tensor], Tensor]]


def loss_of(logits: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(logits.flatten(0, 1).float(), targets.flatten())


def backward(model: nn.Module, batch: Tensor) -> Tensor:
    loss = loss_of(model(batch[:, :-1]), batch[:, 1:])
    loss.backward()
    return loss.detach()


def backward_on_share(model: nn.Module, batch: Tensor) -> Tensor:
    """Each rank takes some rows of the batch, and the model averages their gradients."""
    loss = backward(model, batch.unflatten(0, (dist.get_world_size(), -1))[dist.get_rank()])
    dist.all_reduce(loss, dist.ReduceOp.AVG)
    return loss


def ddp(model: GPT, mesh: DeviceMesh) -> Plan:
    """Each rank has the whole model."""
    replica = nn.parallel.DistributedDataParallel(model.to(mesh.device_type))
    return replica, partial(backward_on_share, replica)


def fsdp(model: GPT, mesh: DeviceMesh, dtype: torch.dtype | None = None) -> Plan:
    """Each rank has a slice of each parameter, and gathers a block's only while it is needed."""
    precision = MixedPrecisionPolicy(param_dtype=dtype, reduce_dtype=torch.float32)
    for module in [*model.blocks, model]:  # This moves it to the device too.
        fully_shard(module, mesh=mesh, mp_policy=precision)
    return model, partial(backward_on_share, model)


def tensor_parallel(model: GPT, mesh: DeviceMesh) -> Plan:
    """Each rank has some of the heads and some of the MLP's width, and sees the whole batch."""
    for block in model.to(mesh.device_type).blocks:
        assert isinstance(block, Block)
        if block.heads % mesh.size():
            raise ValueError(f"{mesh.size()} ranks cannot share {block.heads} heads")
        block.heads //= mesh.size()
        # One matrix makes queries, keys and values, and a rank's rows must have some of each.
        for it in block.qkv[1].parameters():
            it.data = it.data.unflatten(0, (3, mesh.size(), -1)).transpose(0, 1).flatten(0, 2)
        columns, rows = ColwiseParallel(), RowwiseParallel()
        styles = {"qkv.1": columns, "project": rows, "mlp.1": columns, "mlp.3": rows}
        parallelize_module(block, mesh, styles)
    return model, partial(backward, model)


def pipeline(model: GPT, mesh: DeviceMesh) -> Plan:
    """Each rank has some of the blocks, and slices of the batch follow each other through them."""
    rank, size = mesh.get_rank(), mesh.size()
    is_first, is_last = rank == 0, rank == size - 1
    depth = len(model.blocks)
    part = nn.Sequential(
        *([_Embedding(model)] if is_first else []),
        *list(model.blocks)[rank * depth // size : (rank + 1) * depth // size],
        *([model.head] if is_last else []),
    ).to(mesh.device_type)
    device = next(part.parameters()).device
    schedule = Schedule1F1B(PipelineStage(part, rank, size, device), 4, loss_of)

    def run(batch: Tensor) -> Tensor:
        losses: list[Tensor] = []
        schedule.step(*([batch[:, :-1]] if is_first else []), target=batch[:, 1:], losses=losses)
        loss = torch.stack(losses).mean().detach() if is_last else torch.empty((), device=device)
        dist.broadcast(loss, size - 1)
        return loss

    return part, run


class _Embedding(nn.Module):
    def __init__(self, model: GPT) -> None:
        super().__init__()
        self.tokens, self.positions = model.tokens, model.positions

    def forward(self, ids: Tensor) -> Tensor:
        x: Tensor = self.tokens(ids) + self.positions.weight[: ids.shape[1]]
        return x


STRATEGIES: dict[str, Callable[[GPT, DeviceMesh], Plan]] = {
    "ddp": ddp,
    "fsdp": fsdp,
    "fsdp-bf16": partial(fsdp, dtype=torch.bfloat16),
    "tp": tensor_parallel,
    "pipeline": pipeline,
}
