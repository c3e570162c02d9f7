"""torch.mapdev has every name of torch.cuda, or docs/reference/device.md says why not."""

import fnmatch
import re
import warnings

import pytest
import torch
from torch import mapdev

from support import ROOT, keep_busy


def explained():
    """The patterns in the table of missing names, each of which must have a reason."""
    section = (
        (ROOT / "docs/reference/device.md").read_text().split("### Not mirrored")[1].split("\n#")[0]
    )
    rows = re.findall(r"^\| (`.+`) \| \S.+ \|$", section, re.MULTILINE)
    return re.findall(r"`([\w*]+)`", " ".join(rows))


def test_every_name_is_mirrored_or_explained():
    missing = {name for name in torch.cuda.__all__ if name not in mapdev.__all__}
    listed = {name for it in explained() for name in fnmatch.filter(torch.cuda.__all__, it)}
    assert missing == listed
    assert all(hasattr(mapdev, name) for name in mapdev.__all__)


@pytest.mark.parametrize("name", sorted({*torch.cuda.__all__} & {*mapdev.__all__}))
def test_a_mirrored_name_is_the_same_kind_of_thing(name):
    theirs, ours = getattr(torch.cuda, name), getattr(mapdev, name)
    assert callable(ours) == callable(theirs)


@pytest.fixture
def debug_mode():
    yield mapdev.set_sync_debug_mode
    mapdev.set_sync_debug_mode("default")


@pytest.mark.parametrize(
    ("deed", "waits"),
    [
        (lambda x: x.sum().item(), True),
        (lambda x: x.cpu(), True),
        (lambda x: x[x > 0], True),
        (lambda x: torch.ones(2).to("mapdev"), True),
        (lambda x: mapdev.current_stream().synchronize(), True),
        (lambda x: (x @ x).to("cpu", non_blocking=True), False),
        (lambda x: torch.ones(2).to("mapdev", non_blocking=True), False),
    ],
)
def test_the_sync_debug_mode_points_out_waits(deed, waits, debug_mode):
    x = torch.ones(2, 2, device="mapdev")
    debug_mode("warn")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        deed(x)
    assert any("synchronizing mapdev operation" in str(it.message) for it in caught) == waits
    debug_mode(2)
    assert mapdev.get_sync_debug_mode() == 2
    if waits:
        with pytest.raises(RuntimeError, match="synchronizing mapdev operation"):
            deed(x)


@pytest.mark.parametrize("mode", ["loud", 3, -1, 1.5, None])
def test_a_bad_sync_debug_mode_is_refused(mode):
    with pytest.raises(RuntimeError, match="invalid value of debug_mode"):
        mapdev.set_sync_debug_mode(mode)


def test_a_stream_is_found_by_its_handle():
    stream = mapdev.Stream(1)
    assert mapdev.ExternalStream(stream.native_handle, 1) == stream
    assert mapdev.get_stream_from_external(0) == mapdev.default_stream()
    with pytest.raises(ValueError, match="no stream of mapdev:0"):
        mapdev.ExternalStream(stream.native_handle, 0)


def test_dlpack_makes_the_consumers_stream_wait():
    x, consumer = torch.zeros(100, device="mapdev"), mapdev.Stream()
    keep_busy()
    capsule = x.add_(1).__dlpack__(stream=consumer.native_handle)
    with mapdev.stream(consumer):
        shared = torch.from_dlpack(capsule)
        assert shared.sum().item() == 100
    assert shared.data_ptr() == x.data_ptr()


def test_the_amp_shorthands_are_for_mapdev():
    x = torch.ones(2, 2, device="mapdev")
    with mapdev.amp.autocast():
        assert (x @ x).dtype == torch.float16
    assert mapdev.amp.GradScaler(4.0).scale(x).sum().item() == 16
