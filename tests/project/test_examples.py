"""The examples that are built outside the package. The others have tests elsewhere."""

import json
import re

import pytest

from following import blocks, follow
from support import ROOT


@pytest.fixture(scope="module", autouse=True)
def build_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path_factory.mktemp("extensions")))
        yield


def test_every_example_is_run():
    names = {path.name for path in ROOT.glob("examples/[a-z]*")}
    assert names == {
        "custom_op",
        "distributed",
        "driver_api.c",
        "hazards",
        "minimal_backend",
        "train_gpt.py",
    }


def test_the_c_program_runs_without_pytorch(tmp_path):
    for folder in ("examples", "mapdevice"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    assert follow(*blocks("docs/reference/driver.md")[0], tmp_path) == "2.5 5 7.5 10\n"
    assert "torch" not in follow("sh", "ldd driver_api | cut -d= -f1", tmp_path)


@pytest.mark.slow
def test_the_minimal_backend_trains_as_the_cpu_does_and_conforms(tmp_path):
    output = follow(*blocks("examples/minimal_backend/README.md")[0], tmp_path)
    toy, cpu = (map(float, it) for it in re.findall(r"fell from (\S+) to (\S+)", output))
    first, last = toy
    assert [first, last] == pytest.approx(list(cpu), rel=1e-2)
    assert last < first / 5
    report = json.loads((tmp_path / "conformance-report" / "report.json").read_text())
    score = report["scores"]["dense"]
    assert score["passed"] == score["pairs"] >= 6


@pytest.mark.slow
def test_the_minimal_backend_raises_no_false_alarm(tmp_path):
    command = f"""python -m mapdevice_tools conformance --dtype float32,complex64 \\
        --device toy --import examples.minimal_backend --samples 2 --output {tmp_path} \\
        --expected-failures examples/minimal_backend/expected_failures.yaml"""
    assert "\nPASSED: " in follow("sh", command)


@pytest.mark.slow
def test_the_minimal_backend_keeps_out_of_the_books_traps():
    program = """if True:
        import pytest, torch, examples.minimal_backend
        a, b = torch.nn.Linear(3, 3), torch.nn.Linear(3, 3)
        b.weight = a.weight
        torch.nn.Sequential(a, b).to("toy")
        assert a.weight is b.weight and a.weight.device.type == "toy"
        with pytest.raises(RuntimeError, match="same device"):
            torch.cat([a.weight, torch.ones(1, 3)])
        x = torch.ones(2**24 + 8).to("toy")
        with pytest.raises(RuntimeError, match="single memory location"):
            x[1:].copy_(x[:-1])
        norm = torch.nn.BatchNorm1d(3, momentum=1).to("toy")
        # The tool once crashed here, on an op whose only composite is in Python.
        from mapdevice_tools.conformance._checks._torch_private import DispatchRecorder
        with DispatchRecorder("toy") as recorder:
            norm(a.weight)
        assert recorder.has_kernel["aten::native_batch_norm"] is False
        torch.testing.assert_close(norm.running_mean.cpu(), a.weight.detach().cpu().mean(0))
        print(int(x.sum().item()))
    """
    assert int(follow("python", program)) == 2**24 + 8


def test_the_custom_op_has_a_gradient_and_compiles():
    assert follow(*blocks("docs/reference/extending.md")[-1]).count("match the formula") == 2


def test_an_outside_kernel_is_launched_like_any_other():
    program = """if True:
        import pytest, torch
        from examples.custom_op import snake
        mapdev = torch.mapdev

        def formula(x):
            return x + (2 * x).sin() ** 2 / 2

        values = torch.randn(300, 200)
        x = values.to("mapdev:1").t()
        torch.testing.assert_close(snake(x, 2.0).cpu(), formula(values.t()))
        assert snake(x[:0], 2.0).shape == (0, 300)
        with pytest.raises(TypeError, match="float32"):
            snake(x.double(), 2.0)
        with pytest.raises(RuntimeError, match="same device"):
            torch.ops.custom_op.snake_backward(x, x.to("mapdev:0"), 2.0)

        x = x.detach().requires_grad_()
        (slope,) = torch.autograd.grad(snake(x, 2.0).square().sum(), x, create_graph=True)
        with pytest.raises(RuntimeError, match="differentiate twice"):
            slope.sum().backward()

        x = torch.zeros(300, 200, device="mapdev")
        with mapdev.graph(graph := mapdev.CUDAGraph()):
            y = snake(x, 2.0)
        x.copy_(values)
        graph.replay()
        torch.testing.assert_close(y.cpu(), formula(values))

        with pytest.raises(mapdev.HazardError, match="Snake reads"), mapdev.check_hazards():
            x.neg_()
            with mapdev.stream(mapdev.Stream()):
                snake(x, 2.0)
        print("done")
    """
    assert follow("python", program) == "done\n"
