"""Loading, settings, forks, signals and exit. Each case needs a process of its own."""

import signal

import pytest

from mapdevice import _C
from support import run_python

LONG_QUEUE = """
a = torch.ones(2048, 2048, device="mapdev")
def queue_minutes():
    for _ in range(2000):
        torch.mm(a, a, out=out)
out = torch.empty_like(a)
"""


def test_import_starts_nothing():
    run_python(
        """
        threads = len(os.listdir("/proc/self/task"))
        import importlib, mapdevice
        importlib.reload(mapdevice)
        torch.manual_seed(1)
        assert torch.mapdev.device_count() == 2 and torch.mapdev.memory_allocated() == 0
        assert len(os.listdir("/proc/self/task")) == threads
        assert not torch.mapdev.is_initialized() and "torch._inductor" not in sys.modules
        torch.ones(1, device="mapdev")
        assert torch.mapdev.is_initialized()
        """,
        prelude="import os, sys, torch",
    )


def test_import_changes_no_cpu_result():
    code = """
        torch.manual_seed(0)
        nn = torch.nn
        model = nn.Sequential(nn.Linear(8, 8), nn.Dropout(), nn.LayerNorm(8))
        with torch.autocast("cpu"):
            model(torch.randn(4, 8)).float().square().sum().backward()
        print(model[0].weight.grad.tolist(), torch.randn(2, dtype=torch.cfloat).conj().clone())
    """
    assert run_python(code).stdout == run_python(code, prelude="import torch").stdout


@pytest.mark.parametrize(
    ("value", "prelude", "loaded"),
    [("", "", False), ("0", "", False), ("True", "", True), ("1", "import mapdevice", True)],
)
def test_autoload_is_opt_in(value, prelude, loaded):
    code = "import torch; print(hasattr(torch, 'mapdev') and torch.ones(1).mapdev().is_mapdev)"
    assert run_python(code, prelude=prelude, MAPDEV_AUTOLOAD=value).stdout.strip() == str(loaded)


def test_settings_are_read_in_any_case():
    code = """
        properties = torch.mapdev.get_device_properties(15)
        print(torch.mapdev.device_count(), properties.total_memory, properties.isa)
    """
    isa = _C.usable_isas()[-1]
    result = run_python(code, MAPDEV_DEVICES=" 16", MAPDEV_MEMORY="1.5 gIb", MAPDEV_ISA=isa.title())
    assert result.stdout.split() == ["16", str(3 << 29), isa]


@pytest.mark.parametrize(
    ("variable", "value", "advice"),
    [
        ("MAPDEV_DEVICES", "17", "from 1 to 16"),
        ("MAPDEV_MEMORY", "8 gigs", "such as 8GiB"),
        ("MAPDEV_FALLBACK", "never", "warn, allow, error"),
        ("MAPDEV_LAUNCH_BLOCKING", "2", "one of 0, 1"),
        ("MAPDEV_ISA", "mmx", ", ".join(_C.usable_isas())),
        ("MAPDEV_AUTOLOAD", "maybe", "one of 0, false"),
    ],
)
def test_a_bad_setting_lists_the_good_ones(variable, value, advice):
    result = run_python("", check=False, **{variable: value})
    assert result.returncode == 1
    assert f"{variable}='{value}' is not valid" in result.stderr
    assert advice in result.stderr


def test_the_capacity_is_enforced():
    code = "torch.empty(60_000_000, dtype=torch.uint8, device='mapdev'); print('fits')\n"
    code += "torch.empty(65_000_000, dtype=torch.uint8, device='mapdev')"
    result = run_python(code, check=False, MAPDEV_MEMORY="64MB")
    assert result.stdout == "fits\n"
    assert "torch.OutOfMemoryError: mapdev out of memory" in result.stderr


@pytest.mark.parametrize("capacity", ["", "1TiB"])
def test_the_devices_share_the_hosts_memory(capacity):
    code = """
        free = torch.mapdev.mem_get_info(0)[0]
        assert free < os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") + 1
        def take(device):
            return torch.empty(int(0.6 * free), dtype=torch.uint8, device=f"mapdev:{device}")
        held = take(0)
        assert torch.mapdev.mem_get_info(1)[0] < 0.55 * free
        try:
            take(1)
        except torch.OutOfMemoryError as error:
            print(error)
        del held
        take(1)  # The first device's cache makes way.
    """
    result = run_python(code, prelude="import os, torch, mapdevice", MAPDEV_MEMORY=capacity)
    assert "All devices share the host's memory" in result.stdout


@pytest.mark.parametrize(
    ("prelude", "message"),
    [
        ("torch.__version__ = '2.99.0+cu130'", "this is torch 2.99.0. Install torch=="),
        ("torch.utils.rename_privateuse1_backend('other')", "'other' has taken it"),
    ],
)
def test_import_refuses_a_process_that_cannot_take_the_device(prelude, message):
    result = run_python("import mapdevice", prelude=f"import torch; {prelude}", check=False)
    assert "ImportError" in result.stderr
    assert message in result.stderr


def test_import_beside_a_real_accelerator_warns():
    prelude = """
import torch
torch.accelerator.current_accelerator = lambda: torch.device("cuda")
torch.cuda.device_count = lambda: 1
"""
    assert "in place of cuda" in run_python("import mapdevice", prelude=prelude).stderr


def test_import_after_a_backward_pass():
    code = """
        torch.ones(1, requires_grad=True).sum().backward()
        import mapdevice
        for device in ("mapdev:0", "mapdev:1"):
            x = torch.ones(2, device=device, requires_grad=True)
            (x * 3).sum().backward()
            assert x.grad.tolist() == [3, 3]
    """
    assert run_python(code, prelude="import torch").stderr == ""


def test_a_capped_address_space_shrinks_the_device():
    code = """
        import resource
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (2 << 30),) * 2)
        torch.set_num_threads(2)
        assert (torch.ones(1 << 20, device="mapdev") + 1)[-1].item() == 2
        assert torch.mapdev.mem_get_info()[1] <= 256 << 20
    """
    run_python(code)
    refused = run_python(code, check=False, MAPDEV_MEMORY="4GiB")
    assert "cannot reserve 16.00 GiB of address space" in refused.stderr


@pytest.mark.slow
def test_a_kernel_whose_scratch_does_not_fit_raises_and_is_not_killed():
    code = """
        keys = torch.randint(2**62, (40_000_000,), device="mapdev")
        outputs = torch.zeros_like(keys), torch.zeros_like(keys)
        torch.mapdev.synchronize()
        # Memory that is handed out counts as used, though nothing touches it.
        room = torch.mapdev.mem_get_info()[0] - 2**28
        held = torch.empty(room, dtype=torch.uint8, device="mapdev")
        try:
            torch.sort(keys, out=outputs).values[0].item()
        except RuntimeError as error:
            print(error)
    """
    assert "no host memory for" in run_python(code).stdout


def test_a_host_read_of_device_memory_faults():
    code = """
        import ctypes, resource
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        x = torch.ones(4, device="mapdev")
        ctypes.string_at(x.data_ptr(), 4)
    """
    assert run_python(code, check=False).returncode == -signal.SIGSEGV


def test_a_forked_child_gets_errors_unless_it_is_the_first_user():
    code = """
import os
def in_child(*uses):
    if os.fork() == 0:
        for use in uses:
            try:
                print(use(), flush=True)
            except RuntimeError as error:
                print("spawn" in str(error), flush=True)
        os._exit(0)
    assert os.wait()[1] == 0
in_child(lambda: torch.ones(1, device="mapdev").item())
"""
    code += f"""{LONG_QUEUE}
pinned = torch.ones(1).pin_memory()
queue_minutes()
event = torch.mapdev.current_stream().record_event()
in_child(
    lambda: a + 1, a.cpu, a[0, 0].item, lambda: a.zero_(), event.synchronize, event.query,
    torch.mapdev.synchronize, lambda: torch.ones(1).mapdev(), torch.ones(1).pin_memory,
    lambda: bool(torch.manual_seed(0)), lambda: pinned.item() == 1,
)
os._exit(0)  # A normal exit would finish the work.
"""
    assert run_python(code).stdout.split() == ["1.0"] + ["True"] * 11


def test_exit_waits_for_autograds_thread_to_free_a_finished_pass():
    # The hook's last reference dies with the pass, on that thread, after backward() has returned.
    code = """
    import threading, time
    class SlowToDie:
        def __call__(self):
            pass
        def __del__(self):
            if threading.current_thread() is not threading.main_thread():
                time.sleep(0.3)
            print("freed", flush=True)
    x = torch.ones(2, device="mapdev", requires_grad=True)
    engine = torch.autograd.Variable._execution_engine
    x.register_hook(lambda _: engine.queue_callback(SlowToDie()))
    x.sum().backward()
    torch.set_grad_enabled(False)
    """
    result = run_python(code)
    assert (result.stdout, result.stderr) == ("freed\n", "")


def test_ctrl_c_interrupts_every_kind_of_wait():
    code = f"""{LONG_QUEUE}
import os, signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts without it.
def flush():
    a.new_empty(1 << 23)
    torch.mapdev.empty_cache()
side = torch.mapdev.Stream()
queue_minutes()
for wait in [
    torch.mapdev.synchronize, torch.mapdev.current_stream().synchronize, a.cpu, a[0, 0].item,
    torch.mapdev.current_stream().record_event().synchronize, a[0].tolist,
    lambda: a.copy_(torch.ones(1)), flush, queue_minutes,
]:
    # The timer thread also shows that the wait has released the interpreter lock.
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        wait()
    except KeyboardInterrupt:
        print("interrupted")
with torch.mapdev.stream(side):
    print(torch.ones(1, device="mapdev").item(), flush=True)
os._exit(0)  # A normal exit would finish the work.
"""
    output = run_python(code, timeout=90, OMP_NUM_THREADS="1").stdout
    assert output.split() == ["interrupted"] * 9 + ["1.0"]
