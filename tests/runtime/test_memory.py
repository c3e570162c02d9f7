"""The caching allocator, on mapdev:1 so that other tests' tensors do not disturb its figures."""

import gc
import random

import pytest
import torch

from support import keep_busy, run_python

MIB = 1 << 20


@pytest.fixture(autouse=True)
def empty_device():
    gc.collect()
    with torch.mapdev.device(1):
        torch.mapdev.empty_cache()
        assert torch.mapdev.memory_reserved() == 0
        torch.mapdev.reset_peak_memory_stats()
        torch.mapdev.reset_accumulated_memory_stats()
        yield
        torch.mapdev.set_per_process_memory_fraction(1.0)


def take(size, value=None):
    block = torch.empty(size, dtype=torch.uint8, device="mapdev")
    return block if value is None else block.fill_(value)


def stat(name):
    return torch.mapdev.memory_stats()[name]


def limit(size):
    torch.mapdev.set_per_process_memory_fraction(size / torch.mapdev.mem_get_info()[1])


@pytest.mark.parametrize(
    ("size", "allocated", "reserved"),
    [
        (0, 0, 0),
        (1, 512, 2 * MIB),
        (MIB, MIB, 2 * MIB),
        (MIB + 1, MIB + 512, 20 * MIB),
        (11 * MIB + 1, 12 * MIB, 12 * MIB),
    ],
)
def test_sizes_are_rounded_as_on_cuda(size, allocated, reserved):
    block = take(size)
    assert torch.mapdev.memory_allocated() == allocated
    assert stat("requested_bytes.all.current") == size
    del block
    assert (torch.mapdev.memory_allocated(), torch.mapdev.memory_reserved()) == (0, reserved)
    assert torch.mapdev.max_memory_allocated() == allocated


def test_the_free_memory_is_the_capacity_less_what_is_reserved():
    code = "torch.empty(3 << 20, dtype=torch.uint8, device='mapdev')\n"
    code += "print([it >> 20 for i in (0, 1) for it in torch.mapdev.mem_get_info(i)])"
    assert run_python(code, MAPDEV_MEMORY="256MiB").stdout == "[236, 256, 256, 256]\n"


def test_blocks_split_and_merge():
    a, b, c, d = (take(5 * MIB) for _ in range(4))
    start = a.data_ptr()
    assert [x.data_ptr() - start for x in (b, c, d)] == [5 * MIB, 10 * MIB, 15 * MIB]
    del a, c
    assert stat("inactive_split.all.current") == 2
    del b
    assert stat("inactive_split.all.current") == 1
    assert take(15 * MIB).data_ptr() == start
    torch.mapdev.empty_cache()
    assert torch.mapdev.memory_reserved() == 20 * MIB
    del d
    torch.mapdev.empty_cache()
    assert (stat("num_device_alloc"), stat("num_device_free")) == (1, 1)


def test_a_block_is_reused_at_once_by_its_own_stream_alone():
    keep_busy()
    address = take(3 * MIB, 1).data_ptr()
    with torch.mapdev.stream(torch.mapdev.Stream()):
        assert take(3 * MIB).data_ptr() != address
    assert take(3 * MIB).data_ptr() == address
    assert not torch.mapdev.current_stream().query()


def test_record_stream_delays_reuse_until_the_other_stream_is_done():
    side, block = torch.mapdev.Stream(), take(12 * MIB)
    address = block.data_ptr()
    with torch.mapdev.stream(side):
        keep_busy()
    block[100:].record_stream(side)
    del block
    assert stat("active_bytes.all.current") - stat("allocated_bytes.all.current") == 12 * MIB
    successor = take(12 * MIB)
    assert successor.data_ptr() != address
    side.synchronize()
    assert take(12 * MIB).data_ptr() == address


def test_empty_cache_waits_for_work_on_freed_memory():
    result = take(1)
    keep_busy()
    result.copy_(take(30 * MIB, 7)[-1:])
    torch.mapdev.empty_cache()
    assert torch.mapdev.memory_reserved() == 2 * MIB
    assert result.item() == 7


def test_out_of_memory_flushes_explains_and_recovers():
    limit(64 * MIB)
    kept = take(16 * MIB, 3)
    with torch.mapdev.stream(torch.mapdev.Stream()):
        take(40 * MIB, 1)
    assert take(48 * MIB, 2)[-1].item() == 2
    assert (stat("num_alloc_retries"), stat("num_ooms")) == (1, 0)
    with pytest.raises(torch.OutOfMemoryError, match=r"allocate 50.00 MiB.*may use 64.00 MiB. 16"):
        take(50 * MIB)
    with pytest.raises(torch.OutOfMemoryError, match=r"allocate 4\.00 EiB"):
        take(1 << 62)
    with pytest.raises(torch.OutOfMemoryError):
        kept.resize_(60 * MIB)
    assert stat("num_ooms") == 3
    assert kept.shape == (16 * MIB,)
    assert kept[-1].item() == 3
    del kept
    assert take(64 * MIB, 4)[-1].item() == 4


def test_a_nearly_full_device_still_serves_a_medium_request():
    limit(200 * MIB)
    blocks = take(192 * MIB), take(3 * MIB)
    assert torch.mapdev.memory_reserved() == 196 * MIB >= sum(map(len, blocks))


def test_a_medium_tensor_does_not_pin_most_of_a_small_device():
    limit(32 * MIB)
    blocks = take(MIB + 4), take(28 * MIB)
    assert torch.mapdev.memory_reserved() == 30 * MIB >= sum(map(len, blocks))


@pytest.mark.parametrize("seed", range(3))
def test_random_programs_never_share_live_bytes(seed):
    rng, live = random.Random(seed), {}
    streams = [torch.mapdev.Stream() for _ in range(3)]
    for step in range(400):
        if live and rng.random() < 0.45:
            block = live.pop(rng.choice(list(live)))
            if rng.random() < 0.3:
                block.record_stream(rng.choice(streams))
            del block
        else:
            with torch.mapdev.stream(rng.choice(streams)):
                live[step] = take(int(2 ** rng.uniform(0, 22)), step % 256)
        if rng.random() < 0.02:
            torch.mapdev.empty_cache()
    torch.mapdev.synchronize()
    assert all((block.cpu() == step % 256).all() for step, block in live.items())
    live.clear()
    torch.mapdev.empty_cache()
    stats = torch.mapdev.memory_stats()
    assert {value for name, value in stats.items() if name.endswith(".current")} == {0}


def test_storage_resizes_in_stream_order():
    x = torch.zeros(4, device="mapdev")
    keep_busy()
    x.add_(2).resize_(2 * MIB)
    assert x[:4].tolist() == [2] * 4
    x.untyped_storage().resize_(0)
    assert torch.mapdev.memory_allocated() == 0
    with pytest.raises(RuntimeError, match="storage has been resized to 0"):
        x + 1
    x.untyped_storage().resize_(8 * MIB)
    assert x.fill_(3)[-1].item() == 3


def test_bad_fractions_are_refused():
    for fraction in (-0.1, 1.5, float("nan")):
        with pytest.raises(ValueError, match="Invalid fraction"):
            torch.mapdev.set_per_process_memory_fraction(fraction)
    assert torch.mapdev.get_per_process_memory_fraction() == 1


def test_summary_shows_the_statistics():
    take(3 * MIB)
    rows = [line.split() for line in torch.mapdev.memory_summary(abbreviated=True).splitlines()]
    assert " ".join(rows[2]) == "Allocated memory 0 B 3.0 MiB 3.0 MiB 3.0 MiB"
