"""A Triton kernel is a launch like any other: its errors, its tools and its cache."""

import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import triton
import triton.language as tl

from dry_runs import dry_run
from support import MAPDEVICE, keep_busy, run_program, run_python

CPU, DEVICE = torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.PrivateUse1
KERNEL = """
import torch, triton, triton.language as tl

@triton.jit
def double(x, out, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, 2 * tl.load(x + at, mask=at < count), mask=at < count)

@triton.jit
def square(x, SIZE: tl.constexpr, DEPTH: tl.constexpr, turns):
    rows, terms = tl.arange(0, SIZE)[:, None], tl.arange(0, DEPTH)[None, :]
    total = tl.zeros((SIZE, SIZE), tl.float32)
    for turn in range(turns):
        part = tl.load(x + rows * SIZE + turn * DEPTH + terms)
        total = tl.dot(part, tl.load(x + (turn * DEPTH + terms.T) * SIZE + rows.T), total)
    tl.store(x + rows * SIZE + rows.T, total)
"""


@triton.jit
def double(x, out, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, 2 * tl.load(x + at, mask=at < count), mask=at < count)


def doubled(x, kernel=double, **options):
    out = torch.empty_like(x)
    kernel[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x, out, x.numel(), **options)
    return out


def tuned():
    return triton.autotune([triton.Config({"BLOCK": it}) for it in (16, 512)], key=["count"])(
        double
    )


def run_script(folder, code, *options, **settings):
    (folder / "job.py").write_text(KERNEL + textwrap.dedent(code))
    return run_program(MAPDEVICE, "run", *options, "job.py", cwd=folder, **settings).stdout


def test_it_is_queued_on_the_current_stream():
    x, side = torch.ones(100, device="mapdev"), torch.mapdev.Stream()
    doubled(x, BLOCK=64)
    torch.mapdev.synchronize()
    with torch.mapdev.stream(side):
        keep_busy()
        out = doubled(x, BLOCK=64)
    assert not side.query()
    assert torch.mapdev.current_stream().query()
    side.synchronize()
    assert out.tolist() == [2] * 100


def test_it_runs_on_the_current_device_and_refuses_other_tensors():
    x = torch.ones(8, device="mapdev:1")
    with torch.mapdev.device(1):
        assert doubled(x, BLOCK=64).tolist() == [2] * 8
    for elsewhere in (x, x.cpu()):
        with pytest.raises(
            ValueError, match=f"cannot be accessed from Triton.* on {elsewhere.device}"
        ):
            doubled(elsewhere, BLOCK=64)


def test_grids_that_are_empty_or_impossible():
    x = torch.ones(8, device="mapdev")
    assert doubled(x[:0], BLOCK=64).shape == (0,)
    for grid in [(-1,), (2**31,), (2**31 - 1,) * 3]:
        with pytest.raises(ValueError, match="The grid of double is"):
            double[grid](x, x, 8, BLOCK=64)
    with pytest.raises(TypeError, match="float"):
        double[(1.5,)](x, x, 8, BLOCK=64)


@pytest.mark.parametrize("address", [0, 4096, -8, 2**62])
def test_a_wild_address_is_an_exception_that_names_the_kernel(address):
    @triton.jit
    def follow(table):
        tl.store(tl.load(table).to(tl.pointer_type(tl.float32)) + tl.arange(0, 64), 1.0)

    follow[(3,)](torch.tensor([address], device="mapdev"))
    with pytest.raises(
        RuntimeError, match=r"follow: an illegal memory access.*test_launches.py:\d+"
    ):
        torch.mapdev.synchronize()


def test_an_offset_far_beyond_a_tensor_is_an_exception():
    x = torch.ones(8, device="mapdev")

    @triton.jit
    def far(x, distance):
        tl.store(x, tl.load(x + distance))

    far[(1,)](x, 2**36)
    with pytest.raises(RuntimeError, match=r"far: an illegal memory access.*the argument `x`"):
        x.cpu()


def test_a_program_that_fails_frees_those_that_wait_for_its_lock():
    @triton.jit(debug=True)
    def kernel(lock):
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
        tl.device_assert(tl.program_id(0) != 3, 'not "three" \\ é %s')
        tl.atomic_xchg(lock, 0)

    kernel[(50,)](torch.zeros(1, dtype=torch.int32, device="mapdev"))
    with pytest.raises(
        RuntimeError,
        match=r'assert triggered in program \(3, 0, 0\) at .*py:\d+: not "three" \\ é %s',
    ):
        torch.mapdev.synchronize()


def test_printing(capfd):
    @triton.jit
    def kernel():
        tl.device_print('%n "x"', tl.arange(0, 2).to(tl.bfloat16) - 0.5)
        tl.device_print("id", tl.program_id(0) + 255, hex=True)

    kernel[(1,)]()
    torch.mapdev.synchronize()
    assert capfd.readouterr().out.splitlines() == [
        'pid (0, 0, 0) idx (0) %n "x": -0.500000',
        'pid (0, 0, 0) idx (1) %n "x": 0.500000',
        "pid (0, 0, 0) idx () id: 0x000000ff",
    ]


def test_inline_assembly_is_refused_with_its_line():
    @triton.jit
    def kernel(x):
        tl.store(x, tl.inline_asm_elementwise("mov.u32 $0, 1;", "=r", [], tl.int32, True, 1))

    line = kernel.fn.__code__.co_firstlineno + 2
    with pytest.raises(
        NotImplementedError, match=f"test_launches.py:{line}: it has inline assembly"
    ):
        kernel[(1,)](torch.ones(1, device="mapdev"))


def test_autotuning_heuristics_and_do_bench():
    x, kernel = torch.ones(1 << 20, device="mapdev"), tuned()
    assert torch.equal(doubled(x, kernel), x * 2)
    assert all(0 < median < 1000 for median, *_ in kernel.configs_timings.values())
    guessed = triton.heuristics({"BLOCK": lambda given: triton.next_power_of_2(given["count"])})(
        double
    )
    assert doubled(x[:5], guessed).tolist() == [2] * 5
    assert 0 < triton.testing.do_bench(lambda: doubled(x, kernel), warmup=1, rep=5) < 1000


def test_a_graph_replays_it_and_the_profiler_sees_it():
    x, graph = torch.ones(100, device="mapdev"), torch.mapdev.CUDAGraph()
    with torch.mapdev.graph(graph):
        out = doubled(x, BLOCK=64)
    x.fill_(4)
    with torch.profiler.profile(activities=[CPU, DEVICE]) as profile:
        graph.replay()
        doubled(x, BLOCK=64)
        torch.mapdev.synchronize()
    assert out.tolist() == [8] * 100
    assert sum(it.name == "double" and it.device_type.name != "CPU" for it in profile.events()) == 2


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_an_autotuned_kernel_inside_a_compiled_function(mode):
    kernel = tuned()
    compiled = torch.compile(lambda x: doubled(x.sin(), kernel) + 1, fullgraph=True, mode=mode)
    for size in (100, 100, 100, 3000, 700, 700, 700):
        x = torch.randn(size)
        torch.testing.assert_close(compiled(x.to("mapdev")).cpu(), x.sin() * 2 + 1)


def test_a_triton_op_with_a_gradient_under_autocast():
    @torch.library.triton_op("triton_tests::double", mutates_args=())
    def op(x: torch.Tensor) -> torch.Tensor:
        out = torch.empty_like(x)
        torch.library.wrap_triton(double)[(triton.cdiv(x.numel(), 64),)](x, out, x.numel(), 64)
        return out

    op.register_autograd(lambda context, grad: op(grad.contiguous()))
    x = torch.randn(100, device="mapdev", requires_grad=True)
    with torch.autocast("mapdev"):
        torch.compile(lambda x: op(x).sin().sum(), fullgraph=True)(x).backward()
    torch.testing.assert_close(x.grad, 2 * (2 * x).cos())


def test_processes_share_a_cache_and_a_later_one_needs_no_compiler(tmp_path):
    code = "x = torch.ones(9, device='mapdev'); double[(1,)](x, x, 9, 16); print(x.sum().item())"
    (tmp_path / "job.py").write_text(KERNEL + code)

    def run(compiler):
        command = [MAPDEVICE, "run", "job.py"]
        return run_program(
            *command,
            cwd=tmp_path,
            TRITON_CACHE_DIR=str(tmp_path / "a b"),
            CXX=compiler,
            check=False,
        )

    assert "cannot find 'absent'" in run("absent").stderr
    with ThreadPoolExecutor(2) as pool:
        assert [it.stdout for it in pool.map(run, ["c++"] * 2)] == ["18.0\n"] * 2
    assert run("absent").stdout == "18.0\n"


def test_installing_it_changes_nothing_for_other_users_of_triton():
    code = """
        assert not triton.backends.backends["mapdev"].driver.is_active()
        assert not {"torch", "mapdevice", "lark"} & sys.modules.keys()
    """
    run_python(code, prelude="import sys, triton")


def test_a_card_has_its_own_limits(tmp_path):
    code = """
        import pytest
        target = triton.runtime.driver.active.get_current_target()
        assert (target.backend, target.arch) == ("cuda", 86)
        x = torch.ones(256, 256, dtype=torch.float16, device="cuda")
        with pytest.raises(triton.OutOfResources, match="shared memory.*limit: 101376"):
            square[(1,)](x, 128, 128, 2, num_stages=4)
        assert 0 < square[(1,)](x, 128, 32, 2, num_stages=2).metadata.shared < 101376
        assert x[0, 0] == 64
        with pytest.raises(triton.CompilationError, match="K >= 16"):
            square[(1,)](x, 16, 4, 2)
        with pytest.raises(triton.CompilationError, match="fp8e4nv not supported"):
            double[(1,)](x.to(torch.float8_e4m3fn), x, 9, 16)
        with pytest.raises(RuntimeError, match="invalid argument"):
            double[(1, 65536)](x, x, 9, 16)
        assert triton.testing.do_bench_cudagraph(lambda: double[(1,)](x, x, 9, 16), rep=1) > 0
    """
    run_script(tmp_path, code, "--card", "rtx3090")


def test_a_dry_run_skips_large_launches_and_runs_small_ones(tmp_path):
    code = """
large, small = torch.empty(2**33, device="cuda"), torch.ones(4, dtype=torch.int32, device="cuda")
double[(2**23,)](large, large, 2**33, 1024)
double[(1,)](small, small, 4, 16)
print(small.tolist())
"""
    assert "[2, 2, 2, 2]" in dry_run(tmp_path, KERNEL + code).stdout


def test_a_program_that_turns_outside_backends_off_still_imports_triton():
    code = "import triton; assert 'mapdev' not in triton.backends.backends"
    run_python(code, _MAPDEV_AS_CUDA="1", TRITON_BACKENDS_IN_TREE="1")


@triton.jit
def write_through(address):
    tl.store(tl.load(address).to(tl.pointer_type(tl.float32)), 5.0)


def test_a_packed_weight_follows_a_pointer_that_no_argument_names():
    x, weight = torch.ones(16, 300, device="mapdev"), torch.ones(200, 300, device="mapdev")
    assert [(x @ weight.t())[0, 0].item() for _ in range(6)] == [300] * 6
    write_through[(1,)](torch.tensor([weight.data_ptr()], device="mapdev"))
    assert (x @ weight.t())[0, 0].item() == 304


def test_pytorchs_own_kernel_for_sparse_blocks():
    from torch.sparse._triton_ops import bsr_dense_mm

    a, b = torch.randint(-3, 4, (32, 48)).float(), torch.randint(-3, 4, (48, 16)).float()
    a[:16, 16:32] = 0
    got = bsr_dense_mm(a.to("mapdev").to_sparse_bsr(16), b.to("mapdev"))
    assert got.tolist() == (a @ b).tolist()
