"""Training on several ranks against the same training in one process, on the CPU.

The optimizer is SGD, since Adam would hide a gradient of the wrong scale.
"""

import copy
import functools

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoint
import torch.nn.functional as F
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

from examples.distributed import strategies
from examples.train_gpt import GPT, make_batches
from ranks import Ranks, join
from support import assert_same, sample

SIZES = [2, pytest.param(4, marks=pytest.mark.slow)]
SMALL = {"width": 32, "depth": 2}


def setting(rows=4, length=32, **shape):
    torch.manual_seed(0)
    return GPT(**shape), make_batches(4)[:, :rows, : length + 1]


def world():
    return init_device_mesh("mapdev", (dist.get_world_size(),))


def sgd(model):
    return torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, foreach=False)


def train(model, compute_gradients, batches, optimizer=None):
    optimizer, losses = optimizer or sgd(model), []
    for batch in batches:
        optimizer.zero_grad()
        losses.append(compute_gradients(batch))
        optimizer.step()
    return torch.stack(losses)


@functools.cache
def reference(**options):
    """The trained model and its losses."""
    model, batches = setting(**options)
    return model, train(model, functools.partial(strategies.backward, model), batches)


def check_training(strategy, **options):
    model, batches = setting(**options)
    losses = train(*strategy(model, world()), batches.to("mapdev"))
    trained, expected = reference(**options)
    assert_same(losses, expected)
    if strategy is not strategies.pipeline:  # There, no rank has the whole model.
        with torch.no_grad():
            assert_same(model(batches[0, :, 1:].to("mapdev")), trained(batches[0, :, 1:]))


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("name", ["ddp", "fsdp", "tp", "pipeline"])
def test_the_demos_gpt_trains_as_in_one_process(rank, size, name):
    batch = {"rows": 16, "length": 128} if size > 2 else {}
    check_training(strategies.STRATEGIES[name], **batch)


@pytest.mark.parametrize("backend", ["mapccl", "cpu:gloo,mapdev:mapccl"])
def test_ddp_with_a_named_backend(rank):
    check_training(strategies.ddp, **SMALL)


def test_ddp_with_its_options_and_a_hook(rank):
    def strategy(model, mesh):
        model.unused = nn.Linear(2, 2)
        replica = DistributedDataParallel(
            model.to("mapdev"),
            device_ids=[rank],
            bucket_cap_mb=0.01,
            find_unused_parameters=True,
            gradient_as_bucket_view=True,
        )
        replica.register_comm_hook(None, default_hooks.allreduce_hook)

        def accumulate(batch):
            first, second = batch.chunk(2)
            with replica.no_sync():
                loss = strategies.backward_on_share(replica, first)
            loss += strategies.backward_on_share(replica, second)
            for parameter in [it for it in replica.parameters() if it.grad is not None]:
                parameter.grad /= 2
            return loss / 2

        return replica, accumulate

    check_training(strategy, **SMALL)


def test_ddp_with_gradients_compressed_to_bfloat16(rank):
    replica = DistributedDataParallel(nn.Linear(9, 1, bias=False).to("mapdev"))
    replica.register_comm_hook(None, default_hooks.bf16_compress_hook)
    rows = sample(2, 9)
    replica(rows[rank].to("mapdev")).backward()
    assert_same(replica.module.weight.grad[0], rows.bfloat16().mean(0).float(), rtol=0, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ddp", "tp"])
def test_compiled_training(rank, name):
    def strategy(model, mesh):
        part, _ = strategies.STRATEGIES[name](model, mesh)
        step = strategies.backward if name == "tp" else strategies.backward_on_share
        return part, functools.partial(step, torch.compile(part))

    torch.compiler.reset()
    counts = torch._dynamo.utils.counters["stats"]
    before = counts["unique_graphs"]
    check_training(strategy, width=32, depth=1)
    assert counts["unique_graphs"] > before


def test_fsdp_in_mixed_precision(rank):
    """The reference is the same arithmetic on one device: bfloat16 passes and float32 sums."""
    model, batches = setting(**SMALL)
    batch = batches[0].to("mapdev")
    halves = [copy.deepcopy(model).to("mapdev", torch.bfloat16) for _ in range(2)]
    for half, share in zip(halves, batch.chunk(2), strict=True):
        strategies.backward(half, share)
    _, compute_gradients = strategies.fsdp(model, world(), torch.bfloat16)
    compute_gradients(batch)
    for ours, *theirs in zip(*(it.parameters() for it in [model, *halves]), strict=True):
        assert_close(ours.grad.full_tensor(), sum(it.grad.float() for it in theirs) / 2)


@pytest.mark.slow
@pytest.mark.parametrize("size", [4])
def test_fsdp_on_a_mesh_that_also_replicates(rank):
    def strategy(model, _):
        mesh = init_device_mesh("mapdev", (2, 2), mesh_dim_names=("replicas", "shards"))
        return strategies.fsdp(model, mesh)

    check_training(strategy, **SMALL)


def test_sync_batch_norm_uses_the_whole_batch(rank):
    model = nn.Sequential(nn.Conv2d(3, 4, 3, bias=False), nn.BatchNorm2d(4))
    synced = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(model)).to("mapdev")
    replica = DistributedDataParallel(synced)
    x, upstream = sample(5, 3, 6, 6), sample(5, 4, 4, 4, seed=1)
    share = [slice(0, 2), slice(2, 5)][rank]
    (expected := model(x)).backward(upstream / 2)
    (output := replica(x[share].to("mapdev"))).backward(upstream[share].to("mapdev"))
    assert_same(output, expected[share])
    assert_same(list(synced.buffers()), list(model.buffers()))
    assert_same([it.grad for it in synced.parameters()], [it.grad for it in model.parameters()])


def test_dtensors_change_their_placement(rank):
    mesh, whole = world(), sample(5, 7)
    rows = distribute_tensor(whole, mesh, [Shard(0)])
    assert_same(rows.redistribute(mesh, [Shard(1)]).to_local(), whole.chunk(2, 1)[rank])
    assert_same((rows.T @ rows).redistribute(mesh, [Replicate()]).to_local(), whole.T @ whole)
    first, second = torch.rand_like(rows[:4].redistribute(mesh, [Shard(0)])).full_tensor().chunk(2)
    assert not torch.equal(first, second)


@pytest.mark.parametrize(
    ("dim", "key_heads", "mask_shape", "stays_split"),
    [(0, 6, (2, 1, 5, 5), True), (1, 6, (5, 5), True), (1, 2, None, True), (1, 3, None, False)],
)
def test_attention_on_dtensors(rank, dim, key_heads, mask_shape, stays_split):
    mesh, upstream = world(), sample(2, 6, 5, 8, seed=9)
    heads = [6, key_heads, key_heads]
    inputs = [sample(2, count, 5, 8, seed=i).requires_grad_() for i, count in enumerate(heads)]
    shards = [distribute_tensor(it, mesh, [Shard(dim)]) for it in inputs]
    masks = [sample(*mask_shape)] if mask_shape else []
    expected = F.scaled_dot_product_attention(*inputs, *masks, enable_gqa=True)
    expected.backward(upstream)
    masks = [distribute_tensor(it, mesh) for it in masks]
    output = F.scaled_dot_product_attention(*shards, *masks, enable_gqa=True)
    output.full_tensor().backward(upstream.to("mapdev"))
    assert (output.placements == (Shard(dim),)) == stays_split
    assert_same(output.full_tensor().detach(), expected.detach())
    assert_same([it.grad.full_tensor() for it in shards], [it.grad for it in inputs])


def train_from_checkpoint(rank, folder, resumes):
    """Trains on half of the batches. It saves after the first half, or loads before the second."""
    model, batches = setting(**SMALL)
    _, compute_gradients = strategies.fsdp(model, world())
    optimizer = sgd(model)
    if resumes:
        state = dict(zip(["model", "optimizer"], get_state_dict(model, optimizer), strict=True))
        checkpoint.load(state, checkpoint_id=folder)
        set_state_dict(
            model, optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"]
        )
    losses = train(model, compute_gradients, batches.to("mapdev").chunk(2)[resumes], optimizer)
    assert_same(losses, reference(**SMALL)[1].chunk(2)[resumes])
    if not resumes:
        state = dict(zip(["model", "optimizer"], get_state_dict(model, optimizer), strict=True))
        checkpoint.save(state, checkpoint_id=folder)


@pytest.mark.parametrize("sizes", [(2, 1), pytest.param((2, 4), marks=pytest.mark.slow)])
def test_a_checkpoint_loads_at_another_world_size(pool_of, sizes, tmp_path):
    for resumes, size in enumerate(sizes):
        pool_of(size).run(train_from_checkpoint, folder=tmp_path, resumes=resumes)


def train_a_large_model(rank, shards):
    """Its parameters, gradients and momentum take 146 MiB."""
    join()
    shape = {"width": 256, "depth": 16}
    if shards:
        check_training(strategies.fsdp, **shape)
        return
    model, batches = setting(**shape)
    model.to("mapdev")
    with pytest.raises(torch.OutOfMemoryError):
        train(model, functools.partial(strategies.backward, model), batches[:, :1].to("mapdev"))


@pytest.mark.slow
def test_a_model_too_large_for_one_device_trains_on_four():
    for size in (1, 4):
        with Ranks(size, MAPDEV_MEMORY="100MiB") as ranks:
            ranks.run(train_a_large_model, shards=size > 1)
