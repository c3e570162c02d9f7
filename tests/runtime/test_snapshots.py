"""Memory snapshots, as PyTorch's own viewer reads them, and the other ways into the allocator."""

import gc
import inspect
import pickle

import pytest
import torch
from torch import mapdev
from torch.cuda import _memory_viz

from support import keep_busy, run_python, size_of_a_new_segment

MIB = 2**20


@pytest.fixture
def record():
    gc.collect()
    mapdev.synchronize()
    mapdev.empty_cache()
    yield mapdev.memory._record_memory_history
    mapdev.memory._record_memory_history(None)


def allocate(size):
    return torch.empty(size, dtype=torch.uint8, device="mapdev")


ALLOCATING = {
    "filename": __file__,
    "name": "allocate",
    "line": allocate.__code__.co_firstlineno + 1,
}


def actions():
    return [entry["action"] for entry in mapdev.memory._snapshot()["device_traces"][0]]


def block_of(tensor):
    blocks = (block for segment in mapdev.memory_snapshot() for block in segment["blocks"])
    return next(block for block in blocks if block["address"] == tensor.data_ptr())


def test_the_viewer_shows_a_known_programs_sizes_and_frames(tmp_path):
    program = f"""
        def make(mebibytes):
            return torch.empty(mebibytes * 2**20, dtype=torch.uint8, device="mapdev")
        torch.mapdev.memory._record_memory_history(stacks="python")
        kept, dropped = make(40), make(24)
        del dropped
        torch.mapdev.memory._dump_snapshot({str(tmp_path / "snapshot.pickle")!r})
    """
    run_python(program)
    snapshot = pickle.loads((tmp_path / "snapshot.pickle").read_bytes())
    summary, trace = _memory_viz.segsum(snapshot), _memory_viz.trace(snapshot)
    for line in ["segments: 2", "total_reserved: 64.0MiB", "total_allocated: 40.0MiB"]:
        assert line in summary
    for line in ["b = a[0:40.0MiB]", "d = c[0:24.0MiB]", "del d # 24.0MiB"]:
        assert line in trace
    stacks = _memory_viz.memory(snapshot, format_flamegraph=str)
    assert f"<string>:6:<module>;<string>:4:make {40 * MIB}" in stacks


@pytest.mark.parametrize("stacks", ["python", "all"])
def test_blocks_and_events_have_their_own_frames(record, stacks):
    record(stacks=stacks)
    x = allocate(3 * MIB + 1)
    block = block_of(x)
    assert (block["requested_size"], block["state"]) == (3 * MIB + 1, "active_allocated")
    assert ALLOCATING in block["frames"]
    line = inspect.currentframe().f_lineno + 1
    del x
    entries = {it["action"]: it for it in mapdev.memory._snapshot()["device_traces"][0]}
    assert ALLOCATING in entries["alloc"]["frames"]
    ours = [frame for frame in entries["free_requested"]["frames"] if frame["filename"] == __file__]
    assert ours[0]["line"] == line


def test_the_history_follows_a_block_from_its_segment_to_its_release(record):
    record(stacks="python")
    size = size_of_a_new_segment()
    x, side = allocate(size), mapdev.Stream()
    with mapdev.stream(side):
        keep_busy("mapdev:0")
    record(stacks="python", clear_history=True)
    x.record_stream(side)
    address = x.data_ptr()
    del x
    (segment,) = (it for it in mapdev.memory_snapshot() if it["address"] == address)
    assert (segment["allocated_size"], segment["active_size"]) == (0, size)
    with pytest.raises(torch.OutOfMemoryError):
        allocate(2**50)
    mapdev.empty_cache()
    assert actions()[:4] == ["free_requested", "oom", "free_completed", "segment_free"]
    assert "raise OutOfMemoryError" in _memory_viz.trace(mapdev.memory._snapshot())


def test_the_options_limit_what_is_kept(record):
    record("state", stacks="python")
    assert ALLOCATING in block_of(x := allocate(100))["frames"]
    assert actions() == []
    record(context=None, max_entries=3, skip_actions=["free_completed"])
    for _ in range(5):
        assert block_of(allocate(x.numel()))["frames"] == []
    assert actions() == ["free_requested", "alloc", "free_requested"]
    for bad in [{"enabled": "some"}, {"context": 1}, {"stacks": "c"}, {"skip_actions": ["x"]}]:
        with pytest.raises(ValueError, match="must be one of"):
            record(**bad)


def test_segments_add_up_to_the_statistics():
    kept = [allocate(size) for size in (1, 700, 2 * MIB, 11 * MIB)][::2]
    segments = [segment for segment in mapdev.memory_snapshot() if segment["device"] == 0]
    stats = mapdev.memory_stats_as_nested_dict()
    assert sum(it["total_size"] for it in segments) == stats["reserved_bytes"]["all"]["current"]
    assert sum(it["allocated_size"] for it in segments) == mapdev.memory_allocated() > len(kept)


def test_running_out_of_memory_states_the_fragmentation():
    code = """
        blocks = [torch.empty(2**20, dtype=torch.uint8, device="mapdev") for _ in range(8)][::2]
        torch.empty(3 * 2**20, dtype=torch.uint8, device="mapdev")
    """
    message = run_python(code, check=False, MAPDEV_MEMORY="8MiB").stderr
    for part in ["allocate 3.00 MiB", "capacity of 8.00 MiB", "4.00 MiB is allocated"]:
        assert part in message
    for part in ["8.00 MiB reserved", "4.00 MiB is fragmented", "largest free block is 1.00 MiB"]:
        assert part in message


def test_a_pool_keeps_its_segments_apart():
    pool = mapdev.MemPool()
    with mapdev.use_mem_pool(pool):
        assert pool.use_count() == 2
        address = allocate(1000).data_ptr()
    mapdev.empty_cache()
    assert [segment["address"] for segment in pool.snapshot()] == [address]
    assert allocate(1000).data_ptr() != address
    handle = pool.id
    del pool
    mapdev.empty_cache()
    assert mapdev.memory_snapshot(handle) == []


def test_raw_blocks_are_counted():
    before = mapdev.memory_allocated()
    address = mapdev.caching_allocator_alloc(1000, stream=mapdev.Stream().native_handle)
    assert mapdev.memory_allocated() == before + 1024
    mapdev.caching_allocator_delete(address)
    assert mapdev.memory_allocated() == before
    with pytest.raises(RuntimeError, match="invalid device pointer"):
        mapdev.caching_allocator_delete(address)


def test_pinned_memory_is_counted():
    before = mapdev.host_memory_stats()["active_bytes.current"]
    buffer = torch.empty(MIB, dtype=torch.uint8, pin_memory=True)
    assert mapdev.host_memory_stats()["active_bytes.current"] == before + buffer.nbytes
    del buffer
    mapdev.reset_peak_host_memory_stats()
    assert mapdev.host_memory_stats()["active_bytes.peak"] == before


def test_empty_cache_waits_for_a_stream_that_was_never_recorded():
    x, side = torch.ones(8 * MIB, device="mapdev"), mapdev.Stream()
    side.wait_stream(mapdev.current_stream())
    with mapdev.stream(side):
        keep_busy()
        total = x.sum()
    del x
    mapdev.empty_cache()
    assert total.item() == 8 * MIB


def test_the_older_form_of_the_arguments(record):
    record(True, trace_alloc_max_entries=2, trace_alloc_record_context=True)
    blocks = [allocate(512) for _ in range(3)]
    trace = mapdev.memory._snapshot()["device_traces"][0]
    assert trace[-1]["addr"] == blocks[-1].data_ptr()
    assert (len(trace), trace[-1]["frames"][0]) == (2, ALLOCATING)
    record(False)
    assert block_of(allocate(512))["frames"] == []
