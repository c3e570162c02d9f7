"""The end of a process: queued work is finished, and no error is lost."""

import sys

import pytest

from support import run_program, run_python

BAD_INDEX = "torch.ones(4, device='mapdev:1')[torch.tensor([9], device='mapdev:1')]"
MINUTES_OF_WORK = """
a = torch.ones(2048, 2048, device="mapdev")
out = torch.empty_like(a)
for _ in range(2000):
    torch.mm(a, a, out=out)
"""


def test_an_error_behind_other_work_fails_the_program_after_all_of_its_handlers():
    code = f"""
        import atexit
        atexit.register(print, "handler")
        a = torch.ones(1024, 1024, device="mapdev:1")
        with torch.mapdev.stream(torch.mapdev.Stream(1)):
            for _ in range(40):
                a @ a
            {BAD_INDEX}
    """
    result = run_python(code, check=False)
    assert (result.returncode, result.stdout) == (1, "handler\n")
    assert result.stderr.startswith("IndexError: aten::index")


def test_a_programs_own_status_stands():
    result = run_python(f"{BAD_INDEX}; raise SystemExit(7)", check=False)
    assert result.returncode == 7
    assert "IndexError" in result.stderr


def test_an_error_that_was_handled_is_not_reported_again():
    code = f"""
        import contextlib
        with contextlib.suppress(IndexError):
            {BAD_INDEX}.cpu()
        for _ in range(2):
            with torch.mapdev.stream(torch.mapdev.Stream(1)):
                {BAD_INDEX}
        with contextlib.suppress(IndexError):
            torch.mapdev.synchronize(1)
    """
    assert run_python(code).stderr == ""


def test_a_program_that_fails_does_not_wait_for_its_work():
    code = f"""{MINUTES_OF_WORK}
import threading, time
download = a.to("cpu", non_blocking=True)
threading.Thread(target=torch.mapdev.synchronize, daemon=True).start()
time.sleep(0.2)
raise SystemExit(3)
"""
    result = run_python(code, check=False, timeout=60, OMP_NUM_THREADS="1")
    assert (result.returncode, result.stderr) == (3, "")


def test_ctrl_c_ends_the_wait_at_the_exit():
    code = f"""{MINUTES_OF_WORK}
import os, signal, subprocess
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts without it.
presses = f"for _ in 1 2 3 4 5 6 7 8; do sleep 2; kill -INT {{os.getpid()}} || exit; done"
subprocess.Popen(presses, shell=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
"""
    assert run_python(code, check=False, timeout=60, OMP_NUM_THREADS="1").returncode == -2


@pytest.mark.parametrize("imports_first", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_an_error_fails_a_child_of_any_start_method(imports_first, tmp_path):
    (tmp_path / "program.py").write_text(f"""
import multiprocessing, torch
{"import mapdevice" if imports_first else ""}
def work(fails):
    import mapdevice
    {BAD_INDEX} if fails else torch.ones(4, device="mapdev")
if __name__ == "__main__":
    for method in ("fork", "forkserver", "spawn"):
        for fails in (False, True):
            child = multiprocessing.get_context(method).Process(target=work, args=(fails,))
            child.start(), child.join()
            print(child.exitcode, flush=True)
""")
    result = run_program(sys.executable, tmp_path / "program.py")
    assert result.stdout.split() == ["0", "1"] * 3
    assert result.stderr.count("IndexError") == 3
