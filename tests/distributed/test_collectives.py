"""Each collective against plain tensor arithmetic. Every rank can compute every rank's input."""

import functools
import warnings

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch.distributed import ReduceOp

from support import COMPLEX, FLOATS, INTEGERS, assert_same, sample, to_device

SIZE = 3
EXACT = {"rtol": 0, "atol": 0}
COMBINATIONS = {
    "SUM": torch.add,
    "PRODUCT": torch.mul,
    "MIN": torch.minimum,
    "MAX": torch.maximum,
    "BAND": torch.bitwise_and,
    "BOR": torch.bitwise_or,
    "BXOR": torch.bitwise_xor,
}
REDUCTIONS = {
    "SUM": [*FLOATS, *INTEGERS, *COMPLEX, torch.bool],
    "AVG": [*FLOATS, *INTEGERS, *COMPLEX],
    "PREMUL_SUM": FLOATS,
    **dict.fromkeys(["PRODUCT", "MIN", "MAX"], (*FLOATS, *INTEGERS, torch.bool)),
    **dict.fromkeys(["BAND", "BOR", "BXOR"], (*INTEGERS, torch.bool)),
}
# Each makes a tensor of the given shape, as a view of its own.
LAYOUTS = {
    "plain": lambda make, rows, columns: make(rows, columns),
    "offset": lambda make, rows, columns: make(rows + 1, columns)[1:],
    "transposed": lambda make, rows, columns: make(columns, rows).T,
    "gaps": lambda make, rows, columns: make(rows, 2 * columns)[:, ::2],
    "empty": lambda make, rows, columns: make(rows, 0),
}


@pytest.fixture
def size():
    return SIZE


def inputs(*shape, dtype=torch.float32):
    return [sample(*shape, dtype=dtype, seed=rank) for rank in range(SIZE)]


def whole_numbers(*shape, dtype):
    """So small that their sums and products are exact in any order, even in half precision."""
    if dtype == torch.bool:
        return inputs(*shape, dtype=dtype)
    parts = [it % 9 - 4 * dtype.is_signed for it in inputs(2, *shape, dtype=torch.int64)]
    return [(it[0] + 1j * it[1] if dtype.is_complex else it[0]).to(dtype) for it in parts]


def reduced(name, parts):
    if name in COMBINATIONS:
        return functools.reduce(COMBINATIONS[name], parts)
    if name == "PREMUL_SUM":
        return sum(parts) * 0.5
    if parts[0].dtype in INTEGERS:
        return torch.stack(parts).sum(0).div(SIZE, rounding_mode="trunc").to(parts[0].dtype)
    return sum(parts) / SIZE


def blank(like):
    return torch.empty(like.shape, dtype=like.dtype, device="mapdev")


def on_device(tensors):
    return [to_device(tensor) for tensor in tensors]


def test_a_weight_that_has_been_packed_follows_a_collective(rank):
    x, weight = torch.ones(16, 300, device="mapdev"), torch.ones(200, 300, device="mapdev")

    def check(value):
        assert [(x @ weight.t())[0, -1].item() for _ in range(6)] == [300 * value] * 6

    check(1)
    dist.all_reduce(weight)
    check(SIZE)
    dist.broadcast(weight.add_(1) if rank == 0 else weight, 0)
    check(SIZE + 1)
    dist.all_gather_single(weight[-SIZE:], torch.full((1, 300), 9.0, device="mapdev"))
    check(9)


@pytest.mark.parametrize("name", REDUCTIONS)
def test_each_reduction_in_each_form_and_dtype(rank, name):
    op = ReduceOp.PREMUL_SUM(0.5) if name == "PREMUL_SUM" else getattr(ReduceOp, name)
    for dtype in REDUCTIONS[name]:
        parts = whole_numbers(SIZE, 37, dtype=dtype)
        own, expected = parts[rank], reduced(name, parts)
        dist.all_reduce(everywhere := to_device(own), op)
        assert_same(everywhere, expected)
        dist.reduce(at_root := to_device(own), 1, op)
        assert_same(at_root, expected if rank == 1 else own)
        source = to_device(own)
        dist.reduce_scatter(from_list := blank(own[0]), list(source), op)
        dist.reduce_scatter_single(from_tensor := blank(own[0]), source.flatten(), op)
        assert_same([from_list, from_tensor, source], [expected[rank], expected[rank], own])


def test_a_factor_may_be_a_tensor_and_each_ranks_own(rank):
    parts = inputs(SIZE, 5)
    expected = sum(part * (peer + 2) for peer, part in enumerate(parts))
    op = ReduceOp.PREMUL_SUM(torch.tensor([rank + 2.0], device="mapdev"))
    dist.reduce_scatter_single(row := blank(expected[:1]), total := to_device(parts[rank]), op)
    dist.all_reduce(total, op)
    assert_same([total, row[0]], [expected, expected[rank]])


@pytest.mark.parametrize(("dtype", "value"), [(torch.float16, 60000), (torch.int8, -120)])
def test_a_mean_does_not_overflow_on_the_way(rank, dtype, value):
    expected = torch.full((SIZE,), value, dtype=dtype)
    dist.reduce_scatter_single(part := blank(expected[:1]), to_device(expected), ReduceOp.AVG)
    dist.all_reduce(whole := to_device(expected), ReduceOp.AVG)
    assert_same([whole, part], [expected, expected[:1]])


@pytest.mark.parametrize("name", ["MIN", "MAX"])
def test_any_ranks_nan_is_the_extreme(rank, name):
    for dtype in FLOATS:
        parts = inputs(SIZE, SIZE, dtype=dtype)
        for peer, part in enumerate(parts):
            part[:, peer] = torch.nan
        expected = reduced(name, parts)
        whole = to_device(parts[rank])
        dist.reduce_scatter_single(row := blank(expected[:1]), whole, getattr(ReduceOp, name))
        dist.all_reduce(whole, getattr(ReduceOp, name))
        assert_same([whole, row[0]], [expected, expected[rank]])


def check_moves(rank, make):
    """`make(rows, seed)` gives a CPU tensor. Outputs take its layout, and hold other values."""
    parts = [make(2, peer) for peer in range(SIZE)]
    wholes = [make(2 * SIZE, 10 + peer) for peer in range(SIZE)]
    own, whole, stale = parts[rank], wholes[rank], make(2, 99)
    transposed = [it.chunk(SIZE)[rank] for it in wholes]

    dist.broadcast(one := to_device(own), 2)
    assert_same(one, parts[2], **EXACT)
    dist.all_gather(many := on_device([stale] * SIZE), to_device(own))
    assert_same(many, parts, **EXACT)
    dist.all_gather_single(one := to_device(whole), to_device(own))
    assert_same(one, torch.cat(parts), **EXACT)
    dist.gather(to_device(own), many := on_device([stale] * SIZE) if rank == 1 else None, 1)
    assert_same(many, parts if rank == 1 else None, **EXACT)
    dist.scatter(one := to_device(stale), on_device(parts) if rank == 1 else None, 1)
    assert_same(one, own, **EXACT)
    dist.all_to_all(many := on_device([stale] * SIZE), list(to_device(whole).chunk(SIZE)))
    assert_same(many, transposed, **EXACT)
    dist.all_to_all_single(one := to_device(make(2 * SIZE, 99)), to_device(whole))
    assert_same(one, torch.cat(transposed), **EXACT)
    sending = dist.isend(to_device(own), (rank + 1) % SIZE)
    dist.recv(one := to_device(stale), (rank - 1) % SIZE)
    sending.wait()
    assert_same(one, parts[rank - 1], **EXACT)


def test_data_of_any_dtype_moves(rank):
    for dtype in [*FLOATS, *INTEGERS, *COMPLEX, torch.bool, torch.float8_e4m3fn, torch.uint16]:
        check_moves(rank, lambda rows, seed, dtype=dtype: sample(rows, 5, dtype=dtype, seed=seed))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_tensors_of_any_layout(rank, layout):
    def make(rows, seed):
        return LAYOUTS[layout](functools.partial(sample, seed=seed), rows, 5)

    check_moves(rank, make)
    parts = [make(SIZE, peer) for peer in range(SIZE)]
    total, row = to_device(parts[rank]), to_device(parts[0])[:1]
    dist.reduce_scatter(row, list(total.split(1)))
    dist.all_reduce(total)
    assert_same([total, row[0]], [sum(parts), sum(parts)[rank]])


def test_the_gaps_of_a_view_are_left_alone(rank):
    parts = inputs(4, 6)
    dist.all_reduce((base := to_device(parts[rank]))[:, ::2])
    parts[rank][:, ::2] = sum(parts)[:, ::2]
    assert_same(base, parts[rank])


def test_scalars_parameters_and_tensors_larger_than_a_sockets_buffer(rank):
    for shape in [(), (2**21 + 1,)]:
        parts = inputs(*shape)
        dist.all_reduce(total := torch.nn.Parameter(to_device(parts[rank])), ReduceOp.AVG)
        dist.all_gather(gathered := [blank(it) for it in parts], to_device(parts[rank]))
        assert_same([total.detach(), gathered], [sum(parts) / SIZE, parts])


def test_a_part_may_lie_within_its_whole(rank):
    parts = inputs(SIZE, 4)
    whole = to_device(parts[rank])
    dist.reduce_scatter_single(whole[rank], whole)
    dist.all_gather_single(whole, whole[rank : rank + 1])
    assert_same(whole, sum(parts))
    dist.all_to_all_single(whole := to_device(parts[rank]), whole)
    assert_same(whole, torch.stack([part[rank] for part in parts]))


def test_a_part_may_lie_anywhere_within_its_whole(rank):
    parts = inputs(SIZE, 4)
    dist.reduce_scatter_single((whole := to_device(parts[rank]))[0], whole)
    assert_same(whole[0], sum(parts)[rank])
    dist.all_gather_single(whole, whole[:1])
    assert_same(whole, sum(parts))


def test_parts_of_uneven_sizes(rank):
    def piece(source, target):
        return sample((source + 2 * target) % 4, 3, seed=10 * source + target)

    sent, expected = zip(*((piece(rank, it), piece(it, rank)) for it in range(SIZE)), strict=True)
    dist.all_to_all(received := [blank(it) for it in expected], on_device(sent))
    assert_same(received, expected)
    splits = [[len(it) for it in pieces] for pieces in (expected, sent)]
    dist.all_to_all_single(
        joined := blank(torch.cat(expected)), to_device(torch.cat(sent)), *splits
    )
    assert_same(joined, torch.cat(expected))

    parts = [piece(peer, 0) for peer in range(SIZE)]
    dist.all_gather(gathered := [blank(it) for it in parts], to_device(parts[rank]))
    dist.reduce_scatter(total := blank(parts[rank]), gathered)
    assert_same([gathered, total], [parts, SIZE * parts[rank]])


def test_coalesced_forms(rank):
    lists = [inputs(SIZE, 2), inputs(2 * SIZE, 5)]
    own = [parts[rank] for parts in lists]
    totals = [sum(parts) for parts in lists]

    with dist._coalescing_manager():
        for tensor in (results := on_device(own)):
            dist.all_reduce(tensor)
    assert_same(results, totals)

    results = [blank(torch.cat(parts)) for parts in lists]
    with dist._coalescing_manager(device=torch.device("mapdev"), async_ops=True) as batch:
        for result, tensor in zip(results, on_device(own), strict=True):
            dist.all_gather_single(result, tensor)
    batch.wait()
    assert_same(results, [torch.cat(parts) for parts in lists])

    results = [blank(it.chunk(SIZE)[0]) for it in own]
    with dist._coalescing_manager():
        for result, tensor in zip(results, on_device(own), strict=True):
            dist.reduce_scatter_single(result, tensor)
    assert_same(results, [it.chunk(SIZE)[rank] for it in totals])

    by_rank = [[blank(it) for it in own] for _ in range(SIZE)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        dist.all_gather_coalesced(by_rank, on_device(own))
    assert_same(by_rank, list(zip(*lists, strict=True)))


def test_batched_messages_in_an_order_that_would_deadlock_one_by_one(rank):
    parts = inputs(2**20)
    peers = [peer for peer in range(SIZE) if peer != rank]
    received = [blank(parts[peer]) for peer in peers]
    ops = [dist.P2POp(dist.irecv, *pair) for pair in zip(received, peers, strict=True)]
    ops += [dist.P2POp(dist.isend, to_device(parts[rank]), peer) for peer in peers]
    for work in dist.batch_isend_irecv(ops):
        work.wait()
    assert_same(received, [parts[peer] for peer in peers])


def test_a_batch_may_hold_messages_to_oneself(rank):
    parts = inputs(4, 4)
    own = to_device(parts[rank])
    plain, transposed, passed = (blank(own) for _ in range(3))
    ops = [
        dist.P2POp(dist.irecv, plain, rank, tag=1),
        dist.P2POp(dist.irecv, transposed.T, rank),
        dist.P2POp(dist.irecv, passed, (rank - 1) % SIZE),
        dist.P2POp(dist.isend, own, (rank + 1) % SIZE),
        dist.P2POp(dist.isend, own, rank),
        dist.P2POp(dist.isend, 2 * own, rank, tag=1),
    ]
    for work in dist.batch_isend_irecv(ops):
        work.wait()
    assert_same([plain, transposed, passed], [2 * parts[rank], parts[rank].T, parts[rank - 1]])


def test_messages_keep_their_order_within_a_tag_alone(rank):
    tags = [5, 7, 5]
    if rank == 0:
        for work in [dist.isend(to_device(torch.tensor(i)), 1, tag=t) for i, t in enumerate(tags)]:
            work.wait()
    elif rank == 1:
        received = torch.empty(3, dtype=torch.int64, device="mapdev")
        for place, tag in zip(received, [7, 5, 5], strict=True):
            dist.recv(place, 0, tag=tag)
        assert received.tolist() == [1, 0, 2]


@pytest.mark.parametrize("backend", [None, "mapccl"])
def test_objects(rank):
    things = [{"rank": peer, "text": "x" * 1000 * peer} for peer in range(SIZE)]
    dist.all_gather_object(gathered := [None] * SIZE, things[rank])
    assert gathered == things
    dist.gather_object(things[rank], gathered := [None] * SIZE if rank == 1 else None, 1)
    assert gathered == (things if rank == 1 else None)
    dist.broadcast_object_list(box := [things[rank]], 2)
    assert box == [things[2]]
    dist.scatter_object_list(box, things if rank == 0 else None, 0)
    assert box == [things[rank]]
    if rank == 2:
        dist.send_object_list(box, 0)
    elif rank == 0:
        dist.recv_object_list(box, 2)
        assert box == [things[2]]


def test_functional_collectives(rank):
    parts, world = inputs(SIZE, 4), dist.group.WORLD
    own = to_device(parts[rank])
    results = [
        functional.all_reduce(own, "avg", world),
        functional.all_reduce_coalesced([own, 2 * own], "sum", world),
        functional.broadcast(own, 1, world),
        functional.all_gather_single(own, 1, world),
        functional.reduce_scatter_single(own, "max", 0, world)[0],
        functional.all_to_all_single(own, None, None, world),
        own,
    ]
    expected = [
        sum(parts) / SIZE,
        [sum(parts), 2 * sum(parts)],
        parts[1],
        torch.cat(parts, 1),
        reduced("MAX", parts)[rank],
        torch.stack([part[rank] for part in parts]),
        parts[rank],
    ]
    assert_same(results, expected)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_collectives_in_a_compiled_function(rank, mode):
    @torch.compile(fullgraph=True, mode=mode)
    def function(x):
        dist.all_reduce(total := x.sin())
        return functional.all_gather_single(total * x, 0, dist.group.WORLD) + 1

    for step in range(4):  # Enough for a graph, if one were captured, to be replayed.
        parts = [it + step for it in inputs(4)]
        total = sum(it.sin() for it in parts)
        assert_same(function(to_device(parts[rank])), torch.cat([total * it for it in parts]) + 1)


def test_collectives_in_a_graph(rank):
    size = dist.get_world_size()
    x, gathered = torch.zeros(4, device="mapdev"), torch.zeros(4 * size, device="mapdev")
    dist.all_reduce(x)
    with torch.mapdev.graph(graph := torch.mapdev.CUDAGraph()):
        dist.all_reduce(total := x.sin())
        work = dist.all_gather_single(gathered, total * x, async_op=True)
        work.wait()
        result = gathered + 1

    for step in range(3):
        parts = [it + step for it in inputs(4)]
        x.copy_(parts[rank])
        work = dist.broadcast(between := to_device(parts[rank]), 0, async_op=True)
        graph.replay()
        work.wait()
        wanted = sum(it.sin() for it in parts)
        assert_same([result, between], [torch.cat([wanted * it for it in parts]) + 1, parts[0]])


def test_subgroups(rank):
    parts = inputs(4)
    for members in ([0, 2], [1], [1, 2]):
        group = dist.new_group(members)
        if rank in members:
            dist.all_reduce(total := to_device(parts[rank]), group=group)
            dist.broadcast(last := to_device(parts[rank]), members[-1], group)
            assert_same([total, last], [sum(parts[it] for it in members), parts[members[-1]]])
            dist.destroy_process_group(group)


def test_cpu_tensors_go_to_gloo_which_gives_the_same_results(rank):
    def run(device):
        own = inputs(SIZE, 1000)[rank].to(device)
        total, first, mixed, gathered = (own.clone() for _ in range(4))
        dist.all_reduce(total)
        dist.broadcast(first, 0)
        dist.all_to_all_single(mixed, own)
        dist.reduce_scatter_single(part := own.new_empty(1, 1000), own)
        dist.all_gather_single(gathered, own[:1])
        return total, first, mixed, part, gathered

    assert dist.get_backend_config() == "cpu:gloo,mapdev:mapccl"
    assert_same(run("mapdev"), run("cpu"))
