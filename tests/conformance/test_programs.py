"""`mapdevice needs` and `mapdevice compare`, as a vendor runs them on a model."""

import re
import sys

import pytest

from conformance_runs import SEARCH_PATH
from support import MAPDEVICE, run_program

MODEL = """\
import sys, torch
import torch.nn.functional as F
from torch import nn

device = sys.argv[1]
torch.manual_seed(0)
layer = nn.TransformerEncoderLayer(16, 2, 24, dropout=0, batch_first=True)
model = nn.Sequential(nn.Conv1d(5, 5, 3, padding=1), nn.BatchNorm1d(5), layer).to(device)
optimizer = torch.optim.AdamW(model.parameters())
data = torch.randn(12, 5, 16).to(device)
for batch in data.split(4):
    try:
        hidden = torch.tanh(model(batch))
        loss = F.cross_entropy(hidden.sum(1), hidden[:, 0].detach().topk(2).indices[:, 0])
        loss.backward()
    except Exception:
        print("swallowed")
    optimizer.step()
print("loss", loss.item())
"""
VENDOR = """\
import torch, mapdevice
library = torch.library.Library("aten", "IMPL")
def refuse(*args):
    raise NotImplementedError("the chip has no tanh")
library.impl("tanh", refuse, "PrivateUse1", allow_override=True)
"""


@pytest.fixture
def command(tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "lacking.py").write_text(VENDOR)
    options = {"check": False, "cwd": tmp_path, "PYTHONPATH": SEARCH_PATH}
    return lambda *words, program=MAPDEVICE: run_program(program, *words, **options)


@pytest.mark.parametrize("device", ["cpu", pytest.param("mapdev", marks=pytest.mark.slow)])
def test_needs_lists_what_a_device_lacks_and_leaves_the_program_as_it_was(command, device):
    run = command("needs", "--import", "lacking", "model.py", device)
    has, _, lacks = run.stdout.partition("mapdev lacks these:")
    assert re.findall(r"(\d+) +(aten::\S+) +(\S+) +(.*)", lacks) == [
        ("3", "aten::tanh", "float32", "raises NotImplementedError: the chip has no tanh")
    ]
    counts = [int(count) for count in re.findall(r"(\d+) +aten::", has)]
    assert counts == sorted(counts, reverse=True)
    assert re.search(r" 3 +aten::convolution_backward +float32\n", has)
    assert run.returncode == 1

    plain = command("run", "model.py", device).stdout
    losses = [float(text.split()[1]) for text in (run.stdout, plain)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)


def test_compare_passes_a_sound_device(command):
    run = command("compare", "model.py", "mapdev")
    assert run.returncode == 0, run.stdout + run.stderr
    assert int(re.search(r"No difference: (\d+) calls", run.stdout)[1]) > 200
    assert "Nothing could judge" not in run.stdout


@pytest.mark.parametrize(
    ("op", "kernel", "place"),
    [
        ("tanh", "lambda x: x.sinh() / x.cosh() * 1.001", "Called from:"),
        pytest.param(
            "tanh_backward",
            "lambda grad, y: grad * (1 - y)",
            "In the backward pass (TanhBackward0) of:",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_compare_stops_at_the_first_difference_and_saves_it(command, tmp_path, op, kernel, place):
    (tmp_path / "wrong.py").write_text(VENDOR.replace('"tanh", refuse', f"{op!r}, {kernel}"))
    run = command("compare", "--import", "wrong", "model.py", "mapdev")
    assert run.returncode == 1
    assert f"DIFFERENT: aten::{op}, after" in run.stdout
    assert f'{place}\n  File "model.py", line 13' in run.stdout
    assert "swallowed" not in run.stdout

    message = re.search(r"Result 0 is wrong.*", run.stdout)[0]
    assert message in command("compare-report/repeat.py", program=sys.executable).stderr
    (tmp_path / "wrong.py").write_text("")
    assert command("compare-report/repeat.py", program=sys.executable).returncode == 0


@pytest.mark.slow
def test_compare_does_not_pass_a_program_that_never_used_the_device(command):
    run = command("compare", "model.py", "cpu")
    assert (run.returncode, "nothing was compared" in run.stderr) == (1, True)


def test_needs_leaves_a_capture_alone(command, tmp_path):
    (tmp_path / "graph.py").write_text(
        "import torch\n"
        "x, graph = torch.ones(3, device='mapdev'), torch.mapdev.CUDAGraph()\n"
        "with torch.mapdev.graph(graph):\n"
        "    y = x.neg()\n"
        "graph.replay()\n"
        "print(y.tolist())\n"
    )
    result = command("needs", "graph.py")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "[-1.0, -1.0, -1.0]" in result.stdout
    assert "neg" in result.stdout
