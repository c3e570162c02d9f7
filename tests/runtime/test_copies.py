"""Copies in every direction, pinned memory, and saving and loading."""

import copy
import io
import itertools
import pickle
import random
import sys

import pytest
import torch

from support import COMPLEX, FLOATS, INTEGERS, assert_same, keep_busy, sample, to_device

FLOAT8 = [torch.float8_e4m3fn, torch.float8_e5m2]
WIDE_UNSIGNED = [torch.uint16, torch.uint32, torch.uint64]
DTYPES = [torch.bool, *INTEGERS, *WIDE_UNSIGNED, *FLOATS, *FLOAT8, *COMPLEX]
ROUTES = [("cpu", "mapdev"), ("mapdev", "cpu"), ("mapdev", "mapdev"), ("mapdev", "mapdev:1")]


def bits(tensor):
    return tensor.cpu().contiguous().view(torch.uint8)


@pytest.mark.filterwarnings("ignore:Casting complex values")
@pytest.mark.parametrize("source", DTYPES)
def test_casts_give_the_cpus_bits(source):
    values = (sample(1500).abs() * 30).to(source)
    for target, step in itertools.product(DTYPES, (1, 3)):
        assert torch.equal(
            bits(to_device(values[::step]).to(target)), bits(values[::step].to(target))
        )


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
def test_every_half_value_and_midpoint_rounds_as_on_the_cpu(half):
    every = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(half)
    assert_same(to_device(every).float(), every.float(), rtol=0, atol=0)
    midpoints = every[1:].float() / 2 + every[:-1].float() / 2
    assert_same(to_device(midpoints).to(half), midpoints.to(half), rtol=0, atol=0)


def test_large_integers_are_rounded_once():
    for values in (
        torch.tensor([2**53 + 2**29 + 1]),
        torch.tensor([2**64 - 1], dtype=torch.uint64),
    ):
        assert_same(to_device(values).float(), values.float(), rtol=0, atol=0)


@pytest.mark.parametrize("seed", range(40))
def test_random_layouts_copy_exactly_and_leave_the_gaps(seed):
    rng = random.Random(seed)
    shape = [rng.choice([1, 2, 3, 17, 70]) for _ in range(rng.randint(0, 3))]

    def random_view(dtype):
        order = rng.sample(range(len(shape)), len(shape))
        steps = [rng.choice([1, 1, 2]) for _ in shape]
        base = sample(
            *(shape[d] * steps[d] + 1 for d in order), dtype=dtype, seed=rng.randrange(99)
        )
        window = tuple(slice(1, None, step) for step in steps)
        return base, lambda t: t.permute([order.index(d) for d in range(len(shape))])[window]

    dtype = rng.choice([torch.uint8, torch.half, torch.float, torch.double, torch.complex128])
    source, view_source = random_view(dtype)
    target, view_target = random_view(rng.choice([dtype, dtype, torch.complex64]))
    expected = target.clone()
    view_target(expected).copy_(view_source(source))
    for start, end in ROUTES:
        canvas = target.to(end, copy=True)
        view_target(canvas).copy_(view_source(source.to(start)))
        assert torch.equal(canvas.cpu(), expected)


@pytest.mark.parametrize(("start", "end"), ROUTES)
def test_copies_honour_the_lazy_bits_on_both_sides(start, end):
    z = sample(2000, dtype=torch.complex64)
    views = [lambda t: t, torch.conj, torch._neg_view, lambda t: torch._neg_view(t).conj()]
    for view_source, view_target in itertools.product(views, views):
        target, expected = torch.zeros_like(z, device=end), torch.zeros_like(z)
        view_target(target).copy_(view_source(z.to(start)))
        view_target(expected).copy_(view_source(z))
        assert torch.equal(target.cpu(), expected)


def test_bad_copies_are_refused():
    x = torch.ones(6, device="mapdev")
    with pytest.raises(RuntimeError, match="must match the size"):
        x.copy_(torch.ones(5))
    with pytest.raises(RuntimeError, match="doesn't match the broadcast shape"):
        x.copy_(torch.ones(2, 6))
    with pytest.raises(RuntimeError, match="single memory location"):
        x[1:].copy_(x[:-1])
    with pytest.raises(RuntimeError, match="single memory location"):
        x[:1].expand(6).copy_(torch.ones(6))
    with pytest.raises(RuntimeError, match="without overflow"):
        x.to(torch.int8).fill_(1000)


def test_non_blocking_copies_do_not_wait():
    source = sample(1000)
    pinned = source.pin_memory()
    keep_busy()
    uploads = [host.to("mapdev", non_blocking=True) for host in (source, pinned)]
    moved = (uploads[0] + uploads[1]).to("mapdev:1")
    download = moved.to("cpu", non_blocking=True)
    assert not torch.mapdev.current_stream(1).query()
    assert download.is_pinned()
    torch.mapdev.synchronize(1)
    assert torch.equal(download, source * 2)


def test_a_download_into_pageable_memory_is_done_on_return():
    keep_busy()
    target = torch.zeros(10).copy_(torch.ones(10, device="mapdev"), non_blocking=True)
    assert target.tolist() == [1] * 10


def test_a_pinned_buffer_is_not_reused_while_its_upload_is_queued():
    keep_busy()
    uploads = [
        torch.full((999,), i).pin_memory()[1:].to("mapdev", non_blocking=True) for i in range(20)
    ]
    assert [upload[0].item() for upload in uploads] == list(range(20))


def test_pinned_memory_is_cached_and_recognised():
    torch.accelerator.empty_host_cache()
    pinned = torch.empty(3_000_000, pin_memory=True)
    address = pinned.data_ptr()
    assert pinned[1000:].is_pinned()
    assert not pinned.clone().is_pinned()
    del pinned
    assert torch.empty(2_900_000, pin_memory=True).data_ptr() == address
    with pytest.raises(torch.OutOfMemoryError, match="pinned memory"):
        torch.empty(1 << 60, dtype=torch.uint8, pin_memory=True)


def test_a_copy_between_devices_waits_for_both_streams():
    source, target = torch.zeros(100, device="mapdev:0"), torch.zeros(100, device="mapdev:1")
    keep_busy("mapdev:1")
    earlier = target + 1
    source.add_(5)
    target.copy_(source)
    source.fill_(9)
    assert (earlier.tolist(), target.tolist()) == ([1] * 100, [5] * 100)


@pytest.mark.parametrize("zipped", [True, False])
def test_save_and_load_keep_the_device_index_and_views(zipped):
    values = sample(4, 5)
    base, file = values.to("mapdev:1"), io.BytesIO()
    torch.save([base, base.t()[1:]], file, _use_new_zipfile_serialization=zipped)
    file.seek(0)
    whole, part = torch.load(file)
    assert whole.device == base.device
    assert_same([whole.mul_(2), part], [values * 2, values.t()[1:] * 2])


def test_loading_for_a_device_that_is_not_there_says_so():
    file = io.BytesIO()
    torch.save(torch.ones(1), file)
    file.seek(0)
    with pytest.raises(RuntimeError, match="map_location"):
        torch.load(file, map_location="mapdev:7")


def test_a_file_of_the_other_byte_order_loads(monkeypatch):
    values, file = sample(5), io.BytesIO()
    swapped = values.to("mapdev")
    swapped.untyped_storage().byteswap(torch.float32)
    assert swapped.cpu().numpy().byteswap().tolist() == values.tolist()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "byteorder", "big")
        torch.save(swapped, file)
    file.seek(0)
    assert_same(torch.load(file), values)


def test_other_ways_of_copying_a_tensor():
    values = sample(3, 4)
    x = values.to("mapdev")
    for twin in (copy.deepcopy(x), pickle.loads(pickle.dumps(x)), x._lazy_clone(), values.mapdev()):
        assert twin.is_mapdev
        assert_same([twin.add_(1), x], [values + 1, values])
    assert_same([torch.from_dlpack(x), torch.from_dlpack(torch.to_dlpack(x))], [values, values])
    assert x.untyped_storage().tolist() == values.untyped_storage().tolist()
    assert "device='mapdev:0'" in repr(x)
    with pytest.raises(TypeError, match=r"Tensor.cpu\(\)"):
        x.numpy()
