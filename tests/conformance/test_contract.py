"""Each promise of the runtime's contract holds on mapdev, and catches the fault planted for it."""

import contextlib
import os
import re
import subprocess
import threading

import pytest
import torch

from mapdevice_tools.conformance._checks.contract import FEATURES, PROMISES, feature
from mapdevice_tools.conformance._checks.trial import AbsentError, MismatchError, UnsuitableError
from support import ROOT

pytestmark = pytest.mark.filterwarnings("ignore")
FAULTS = {}


def breaks(promise):
    """A fault takes monkeypatch, and a function that replaces a kernel."""
    return lambda fault: FAULTS.setdefault(fault, f"runtime.{promise}")


def with_methods(patch, name, **methods):
    patch.setattr(torch, name, type(name, (getattr(torch, name),), methods))


def nothing(*args, **kwargs):
    pass


@breaks("copies.touch_only_their_target")
def copies_the_gaps_too_if_the_strides_agree(patch, kernel):
    copy = torch.Tensor.copy_

    def raw(self, source):
        if source.is_mapdev and self.stride() == source.stride():
            self, source = (it.as_strided([it.numel()], [1]) for it in (self, source))
        return copy(self, source)

    patch.setattr(torch.Tensor, "copy_", raw)


@breaks("copies.cast_on_the_way")
def reads_each_item_as_a_double(patch, kernel):
    item = torch.Tensor.item
    patch.setattr(torch.Tensor, "item", lambda self: float(item(self)))


@breaks("allocator.resets_only_the_peak")
def never_resets_the_reserved_peak(patch, kernel):
    patch.setattr(torch.mapdev, "max_memory_reserved", lambda: 2**40)


@breaks("allocator.knows_what_is_free")
def calls_all_memory_free(patch, kernel):
    patch.setattr(torch.mapdev, "mem_get_info", lambda: (2**34, 2**34))


@breaks("copies.keep_every_byte")
def rounds_a_large_copy_down(patch, kernel):
    to = torch.Tensor.to

    def truncating(self, *args, **kwargs):
        moved = to(self, *args, **kwargs)
        if moved.is_mapdev and moved.numel() > 2**20:
            moved[moved.numel() // 4 * 4 :] = 0
        return moved

    patch.setattr(torch.Tensor, "to", truncating)


@breaks("copies.are_never_implicit")
def falls_back_on_mixed_devices(patch, kernel):
    kernel("atan2", lambda a, b: torch.atan2(a.cpu(), b.cpu()).to(a.device))


@breaks("copies.keep_weights_tied")
def cannot_swap_data(patch, kernel):
    patch.setattr(torch, "_has_compatible_shallow_copy_type", lambda a, b: False)


@breaks("serialization.waits_for_queued_work")
def saves_on_a_stream_of_its_own(patch, kernel):
    save = torch.save

    def hasty(*args):
        with torch.Stream("mapdev"):
            save(*args)

    patch.setattr(torch, "save", hasty)


@breaks("deepcopy.is_independent")
def copies_each_view_apart(patch, kernel):
    patch.setattr(torch.Tensor, "__deepcopy__", lambda self, memo: self.clone())


@breaks("streams.synchronize")
def does_not_wait_for_a_stream(patch, kernel):
    with_methods(patch, "Stream", synchronize=nothing)


@breaks("streams.answer_queries")
def is_always_idle(patch, kernel):
    with_methods(patch, "Stream", query=lambda self: True)


@breaks("streams.wait_for_each_other")
def ignores_wait_stream(patch, kernel):
    with_methods(patch, "Stream", wait_stream=nothing)


@breaks("streams.all_finish_with_the_device")
def waits_for_the_current_stream_only(patch, kernel):
    def synchronize(device=None):
        torch.accelerator.current_stream().synchronize()

    patch.setattr(torch.mapdev, "synchronize", synchronize)


@breaks("streams.become_current")
def has_one_current_stream_for_all_threads(patch, kernel):
    current, seen = torch.accelerator.current_stream, []

    def shared(device=None):
        if threading.current_thread() is threading.main_thread():
            seen.append(current(device))
        return seen[-1]

    patch.setattr(torch.accelerator, "current_stream", shared)


@breaks("events.order_streams")
def ignores_wait_event(patch, kernel):
    with_methods(patch, "Stream", wait_event=nothing)


@breaks("events.measure_milliseconds")
def measures_seconds(patch, kernel):
    elapsed = torch.Event.elapsed_time
    with_methods(patch, "Event", elapsed_time=lambda self, end: elapsed(self, end) / 1000)


@breaks("allocator.counts_tensors")
def reports_its_cache_as_allocated(patch, kernel):
    patch.setattr(torch.mapdev, "memory_allocated", torch.mapdev.memory_reserved)


@breaks("allocator.remembers_the_peak")
def never_resets_the_peak(patch, kernel):
    patch.setattr(torch.accelerator, "reset_peak_memory_stats", nothing)


@breaks("allocator.gives_back_its_cache")
def keeps_its_cache(patch, kernel):
    torch.mapdev.empty_cache()
    patch.setattr(torch.accelerator, "empty_cache", nothing)


@breaks("allocator.does_not_leak")
def keeps_a_workspace_for_each_call(patch, kernel):
    kept = []
    kernel("gelu", lambda x, **_: kept.append(x.clone()) or x * x.sigmoid())


@breaks("allocator.honours_record_stream")
def ignores_record_stream(patch, kernel):
    kernel("record_stream", nothing)


@breaks("oom.has_its_own_error")
def raises_its_drivers_error(patch, kernel):
    empty = torch.empty

    def allocating(*args, **kwargs):
        try:
            return empty(*args, **kwargs)
        except torch.OutOfMemoryError:
            raise RuntimeError("error 207001") from None

    patch.setattr(torch, "empty", allocating)


@breaks("pinned.is_known_as_such")
def takes_all_memory_for_pinned(patch, kernel):
    patch.setattr(torch.Tensor, "is_pinned", lambda self: True)


@breaks("non_blocking.reads_pageable_memory_at_once")
def uploads_lazily(patch, kernel):
    to, cpu, sources = torch.Tensor.to, torch.Tensor.cpu, {}

    def lazy(self, *args, **kwargs):
        moved = to(self, *args, **kwargs)
        if kwargs.get("non_blocking"):
            sources[moved.data_ptr()] = self
        return moved

    patch.setattr(torch.Tensor, "to", lazy)
    patch.setattr(torch.Tensor, "cpu", lambda self: sources.get(self.data_ptr(), cpu(self)))


@breaks("non_blocking.waits_unless_asked")
def never_blocks_for_pinned_memory(patch, kernel):
    copy = torch.Tensor.copy_
    patch.setattr(torch.Tensor, "copy_", lambda self, source: copy(self, source, True))


@breaks("generators.repeat_from_a_seed")
def ignores_the_generator_in_one_op(patch, kernel):
    kernel("exponential_", lambda x, lambd=1, *, generator=None: x.uniform_().log_().neg_())


@breaks("generators.never_repeat_a_stretch")
def forgets_to_advance(patch, kernel):
    rand = torch.rand

    def overlapping(size, generator, device):
        offset = generator.get_offset()
        numbers = rand(size, generator=generator, device=device)
        generator.set_offset(offset)
        return numbers

    patch.setattr(torch, "rand", overlapping)


@breaks("generators.restore_their_state")
def saves_the_seed_without_the_offset(patch, kernel):
    patch.setattr(torch.mapdev, "set_rng_state", lambda _: torch.manual_seed(0))


@breaks("generators.replay_dropout_in_a_checkpoint")
def is_not_known_to_checkpoints(patch, kernel):
    patch.setattr(torch.mapdev, "set_rng_state", nothing)


@breaks("autocast.lowers_products")
def leaves_an_op_off_its_list(patch, kernel):
    kernel("bmm", torch.library.fallthrough_kernel, "AutocastPrivateUse1")


@breaks("autocast.raises_what_is_fragile")
def takes_softmax_in_half_precision(patch, kernel):
    kernel("softmax.int", torch.library.fallthrough_kernel, "AutocastPrivateUse1")


@breaks("autocast.follows_training")
def keeps_its_cast_weights(patch, kernel):
    patch.setattr(torch, "clear_autocast_cache", nothing)


@breaks("scaler.skips_a_bad_step")
def checks_one_chunk_of_each_gradient(patch, kernel):
    def unscale(gradients, found, inverse):
        for gradient in gradients:
            found.add_(gradient.flatten()[:65536].isfinite().logical_not().any())
            gradient.mul_(inverse)

    kernel("_amp_foreach_non_finite_check_and_unscale_", unscale)


@breaks("scaler.steers_a_fused_optimizer")
def ignores_found_inf(patch, kernel):
    step = torch._fused_sgd_
    patch.setattr(torch, "_fused_sgd_", lambda *a, **k: step(*a, **k | {"found_inf": None}))


@breaks("threads.compute_at_once")
def has_a_context_only_on_the_first_thread(patch, kernel):
    mm = torch.Tensor.mm

    def needing_a_context(self, other):
        if self.is_mapdev and threading.current_thread() is not threading.main_thread():
            raise RuntimeError("the context is empty")
        return mm(self, other)

    patch.setattr(torch.Tensor, "mm", needing_a_context)


@breaks("forks.work_or_refuse")
def reads_zeros_in_a_child(patch, kernel):
    parent, add = os.getpid(), torch.Tensor.__add__
    patch.setattr(
        torch.Tensor, "__add__", lambda a, b: add(a, b) if os.getpid() == parent else torch.zeros(5)
    )


@breaks("devices.keep_their_results")
def lacks_a_device_guard(patch, kernel):
    kernel("mm", lambda a, b: torch.mm(a.cpu(), b.cpu()).to("mapdev:0"))


@breaks("devices.have_generators_of_their_own")
def restores_the_current_devices_generator(patch, kernel):
    put = torch.mapdev.set_rng_state
    patch.setattr(torch.mapdev, "set_rng_state", lambda state, device=None: put(state))


@breaks("allocator.honours_record_stream")
def looks_up_a_block_by_a_views_address(patch, kernel):
    record = torch.Tensor.record_stream
    patch.setattr(torch.Tensor, "record_stream", lambda x, it: x.storage_offset() or record(x, it))


@breaks("profiler.times_kernels")
def reports_nanoseconds(patch, kernel):
    event = torch.autograd.profiler_util.FunctionEvent
    total = event.device_time_total.fget
    patch.setattr(event, "device_time_total", property(lambda self: total(self) * 1000))


@breaks("graphs.draw_new_numbers")
def captures_its_random_offset(patch, kernel):
    replay = torch.accelerator.Graph.replay
    patch.setattr(
        torch.accelerator.Graph, "replay", lambda self: (torch.manual_seed(0), replay(self))
    )


@breaks("compile.keeps_casts")
def drops_a_cast(patch, kernel):
    def compile(program, **options):
        def run(x):
            with patch.context() as inner:
                inner.setattr(torch.Tensor, "float", lambda self: self)
                return program(x)

        return run

    patch.setattr(torch, "compile", compile)


@breaks("name.has_a_module")
def says_it_is_not_there(patch, kernel):
    patch.setattr(torch.mapdev, "is_available", lambda: False)


@breaks("name.has_a_current_device")
def keeps_a_current_device_of_its_own(patch, kernel):
    patch.setattr(torch.mapdev, "current_device", lambda: 1)


@breaks("ops.write_where_they_are_told")
def writes_to_a_copy(patch, kernel):
    kernel("clamp_", lambda x, low, high: x.cpu().clamp_(low, high).to(x.device))


@breaks("ops.update_running_statistics")
def writes_back_only_what_the_schema_marks(patch, kernel):
    def batch_norm(*args):
        on_cpu = (it.cpu() if isinstance(it, torch.Tensor) else it for it in args)
        return tuple(it.to("mapdev") for it in torch.native_batch_norm(*on_cpu))

    kernel("native_batch_norm", batch_norm)


@breaks("ops.convolve")
def forgets_the_bias(patch, kernel):
    conv = torch.conv2d
    patch.setattr(torch.nn.functional, "conv2d", lambda x, w, b: conv(x, w, b * x.is_cpu))


@breaks("autograd.accumulates")
def overwrites_a_gradient(patch, kernel):
    kernel("add_.Tensor", lambda x, other, alpha=1: x.copy_(other))


@breaks("autograd.reaches_every_parameter")
def has_a_wrong_backward_kernel(patch, kernel):
    kernel("tanh_backward", lambda gradient, y: gradient * (1 - y))


@breaks("triton.keeps_its_place")
def launches_on_a_stream_of_its_own(patch, kernel):
    from triton.runtime import driver

    other = torch.Stream("mapdev")
    with other:
        handle = driver.active.get_current_stream(0)
    patch.setattr(driver.active, "get_current_stream", lambda device: handle)


@breaks("collectives.keep_their_place")
def gathers_without_waiting(patch, kernel):
    gather = torch.distributed.all_gather

    def hasty(*args, **kwargs):
        with torch.Stream("mapdev") as stream:
            work = gather(*args, **kwargs)
            work.wait()
            stream.synchronize()
        return work

    patch.setattr(torch.distributed, "all_gather", hasty)


@breaks("packaging.loads_without_starting")
def starts_as_it_is_imported(patch, kernel):
    run, start = subprocess.run, "import torch, mapdevice; torch.ones(1, device='mapdev')"
    patch.setattr(subprocess, "run", lambda it, **k: run([*it[:-1], start + it[-1]], **k))


@pytest.fixture
def kernel():
    with torch.library._scoped_library("aten", "IMPL") as library:
        yield lambda name, function, key="PrivateUse1": library.impl(
            name, function, key, allow_override=True
        )
    torch.clear_autocast_cache()


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.__name__)
def test_a_fault_is_caught_by_its_promise(fault, monkeypatch, kernel):
    fault(monkeypatch, kernel)
    with pytest.raises(MismatchError, match=r"The promise: .*\nSee docs/book/\d\d-"):
        PROMISES[FAULTS[fault]].run("mapdev")


@pytest.mark.slow  # The command's own run on mapdev has them too.
@pytest.mark.parametrize("device", ["mapdev:1", "cpu"])
@pytest.mark.parametrize("name", PROMISES)
def test_a_sound_device_keeps_each_promise_that_it_makes(name, device):
    lacks = (AbsentError, UnsuitableError) if device == "cpu" else ()
    with contextlib.suppress(*lacks), torch.accelerator.device_index(0):
        PROMISES[name].run(device)


def test_a_feature_that_raises_at_once_is_absent_and_not_wrong(monkeypatch):
    def refuse(*args):
        raise RuntimeError("no such thing")

    monkeypatch.setattr(torch, "Generator", refuse)
    with pytest.raises(AbsentError, match=r"no such thing\nSee docs/book/07-random.md"):
        PROMISES["runtime.generators.repeat_from_a_seed"].run("mapdev")


def test_each_feature_links_to_a_chapter():
    assert [feature.link for feature in FEATURES if not (ROOT / feature.link).is_file()] == []


def test_the_manual_lists_each_feature_with_its_chapter():
    page = (ROOT / "docs/test/runtime-contract.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \|.*\]\(\.\./(book/.*)\) \|$", page, re.M)
    assert dict(rows) == {it.name: it.link.removeprefix("docs/") for it in FEATURES}


@pytest.fixture(scope="module", autouse=True)
def release_the_slow_operand():
    """It may lie in a large segment, which other files' tests would then find half empty."""
    yield
    feature._slow_operand.cache_clear()
