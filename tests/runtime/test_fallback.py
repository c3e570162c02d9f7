"""The host tier, mostly on ops of our own making so that no new kernel can change these tests."""

import warnings

import pytest
import torch

from support import assert_same, run_python, sample

pytestmark = pytest.mark.filterwarnings("ignore:.*(beta state|are deprecated)")

LIBRARY = torch.library.Library("hosted", "DEF")


def on_cpu_only(schema, function, keys=("CPU",)):
    name = LIBRARY.define(schema)
    for key in keys:
        LIBRARY.impl(name, function, key)
    return getattr(torch.ops.hosted, name)


add = on_cpu_only("add(Tensor a, Tensor b) -> Tensor", torch.add)
once = on_cpu_only("once(Tensor a) -> Tensor", torch.neg)
split = on_cpu_only("split(Tensor[] xs) -> Tensor[]", lambda xs: [x * 2 for x in xs])
view = on_cpu_only("view(Tensor(a) x) -> Tensor(a)", torch.t)
into = on_cpu_only("into(Tensor x, Tensor(a!) out) -> Tensor(a!)", lambda x, o: torch.neg(x, out=o))
track = on_cpu_only("track(Tensor x, Tensor? running_mean) -> Tensor", lambda x, m: m.add_(x) * 1)
pack = on_cpu_only(
    "pack(Tensor x) -> Tensor", lambda x: torch.quantize_per_tensor(x, 1.0, 0, torch.qint8)
)
refill = on_cpu_only(
    "refill(Tensor x, Tensor(a!) out) -> Tensor",
    lambda x, out: out.resize_as_sparse_(x).copy_(x) * 2,
    keys=("SparseCPU", "SparseCsrCPU"),
)
noise = on_cpu_only(
    "noise(Tensor x, Generator? generator=None) -> Tensor",
    lambda x, generator: torch.rand(x.shape, generator=generator),
)


@pytest.fixture(autouse=True)
def allow(clean_device, monkeypatch):
    monkeypatch.setenv("MAPDEV_FALLBACK", "allow")
    torch.mapdev.reset_fallback_counts()


def test_calls_are_counted_by_name():
    x = sample(3, 4)
    on_device = x.to("mapdev:1")
    assert add(torch.tensor(2.0), on_device).device == on_device.device
    assert_same([add(on_device, on_device), split([on_device.t()])], [x + x, [x.t() * 2]])
    assert torch.mapdev.fallback_counts() == {"hosted::add": 2, "hosted::split": 1}
    torch.mapdev.reset_fallback_counts()
    assert torch.mapdev.fallback_counts() == {}


def test_the_default_warns_once_for_each_op():
    code = """
        x = torch.ones(2, device="mapdev")
        torch._test_functorch_fallback(x, x), torch._test_functorch_fallback(x, x)
        print(torch.mapdev.fallback_counts())
    """
    result = run_python(code, PYTHONWARNINGS="always")
    assert result.stderr.count("aten::_test_functorch_fallback has no mapdev kernel") == 1
    assert result.stdout == "{'aten::_test_functorch_fallback': 2}\n"


def test_error_forbids_and_allow_is_silent(monkeypatch):
    x = torch.ones(1, device="mapdev")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert once(x).item() == -1
    monkeypatch.setenv("MAPDEV_FALLBACK", "Error")
    with pytest.raises(NotImplementedError, match=r"hosted::once.*MAPDEV_FALLBACK=error"):
        once(x)
    assert torch.mapdev.fallback_counts() == {"hosted::once": 1}


def test_outputs_are_written_back():
    x = sample(2, 3)
    canvas, empty = torch.zeros(2, 6, device="mapdev"), torch.empty(0, device="mapdev")
    into(x.to("mapdev"), canvas[:, ::2])
    assert into(x.to("mapdev"), empty) is empty
    assert_same([canvas[:, ::2], canvas[:, 1::2], empty], [-x, torch.zeros(2, 3), -x])


def test_running_statistics_are_written_back_though_the_schema_is_silent():
    mean = torch.ones(2, device="mapdev")
    track(mean + 1, mean)
    assert mean.tolist() == [3, 3]


def test_random_ops_follow_the_devices_generator():
    x, cpu_state = torch.empty(8, device="mapdev"), torch.get_rng_state()
    first, second = noise(x).tolist(), noise(x).tolist()
    torch.mapdev.manual_seed(0)
    assert noise(x).tolist() == first != second
    torch.mapdev.manual_seed(1 << 40)
    assert noise(x).tolist() != first
    assert torch.equal(torch.get_rng_state(), cpu_state)


@pytest.mark.parametrize("other", ["cpu", "mapdev:1"])
def test_mixed_devices_are_refused(other):
    with pytest.raises(RuntimeError, match=r"same device.*argument b of hosted::add"):
        add(torch.ones(2, device="mapdev"), torch.ones(2, device=other))


def test_what_cannot_fall_back_says_why():
    x = torch.ones(2, 2, device="mapdev")
    with pytest.raises(NotImplementedError, match="a view cannot be made on the CPU"):
        view(x)
    with pytest.raises(NotImplementedError, match="hosted::pack is not implemented for quantized"):
        pack(x)
    with pytest.raises(NotImplementedError, match="hosted::once is not implemented for sparse_csc"):
        once(x.to_sparse_csc())


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr], ids=str)
def test_sparse_tensors_make_the_trip(layout, monkeypatch):
    x = sample(3, 4).relu().to_sparse(layout=layout)
    out = torch.zeros(1, 1, device="mapdev").to_sparse(layout=layout)
    assert_same([refill(x.to("mapdev"), out), out], [x * 2, x])
    assert torch.mapdev.fallback_counts() == {"hosted::refill": 1}
    monkeypatch.setenv("MAPDEV_FALLBACK", "error")
    spelling = str(layout).removeprefix("torch.")
    with pytest.raises(NotImplementedError, match=f"hosted::refill .* {spelling} .*FALLBACK=error"):
        refill(out, out)


def test_ops_in_the_host_tier():
    x = sample(3, 4).relu().to_sparse()
    dense = sample(4, 2)
    assert_same(torch.smm(x.to("mapdev"), dense.to("mapdev")), torch.smm(x, dense))
    assert torch.mapdev.fallback_counts() == {"aten::sspaddmm.out": 1}


def test_composites_that_read_on_the_host_run_there():
    weight, mask = sample(3, 4), torch.tensor([True, False, True])
    pruned = torch._rowwise_prune(weight.to("mapdev"), mask.to("mapdev"), torch.int32)
    assert_same(pruned, (weight[mask], torch.tensor([0, -1, 1], dtype=torch.int32)))

    state = torch.zeros(2, 30, dtype=torch.long)
    on_device = torch._sobol_engine_initialize_state_(state.to("mapdev"), 2)
    assert_same(on_device, torch._sobol_engine_initialize_state_(state, 2))

    with pytest.raises(NotImplementedError, match="fbgemm_pack_gemm_matrix_fp16"):
        torch.fbgemm_pack_gemm_matrix_fp16(weight.to("mapdev"))


def test_the_policy_follows_the_variable_however_it_was_set():
    code = """
        torch.library.define("mine::twice", "(Tensor x) -> Tensor")
        torch.library.impl("mine::twice", "cpu", lambda x: x * 2)
        os.putenv("MAPDEV_FALLBACK", "error")
        torch.ops.mine.twice(torch.ones(1, device="mapdev"))
    """
    result = run_python(code, prelude="import os, torch, mapdevice", check=False)
    assert "MAPDEV_FALLBACK=error forbids" in result.stderr
