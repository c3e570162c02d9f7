"""Library calls are queued like kernels, and the process can fork and exit around them."""

import pytest
import torch
from torch import fft, linalg

from support import assert_same, keep_busy, run_python, sample

ASYNCHRONOUS = {
    "solve": lambda a: linalg.solve_ex(a, a.mT).result,
    "cholesky": lambda a: torch.cholesky_solve(a, linalg.cholesky_ex(a @ a.mT).L),
    "lu": linalg.lu,
    "det": linalg.det,
    "qr": linalg.qr,
    "fft": lambda a: fft.irfft2(fft.fft2(a)),
}


def test_library_ops_return_while_earlier_work_is_queued_and_run_in_order():
    a = sample(2, 6, 6, dtype=torch.float64)
    source, late = a.to("mapdev"), torch.zeros_like(a, device="mapdev")
    keep_busy()
    earlier = torch.mapdev.current_stream().record_event()
    late.copy_(source)
    results = {name: op(late) for name, op in ASYNCHRONOUS.items()}
    late.zero_()
    assert not earlier.query()
    assert_same(results, {name: op(a) for name, op in ASYNCHRONOUS.items()})


def test_a_library_op_runs_on_the_current_stream_of_its_device():
    a = sample(6, 6, dtype=torch.float64)
    on_device, side = a.to("mapdev:1"), torch.mapdev.Stream("mapdev:1")
    keep_busy("mapdev:1")
    with torch.mapdev.stream(side):
        assert_same(linalg.svdvals(on_device), linalg.svdvals(a))
    assert not torch.mapdev.current_stream("mapdev:1").query()


def test_an_error_stays_on_the_stream_and_names_the_op():
    a, pivots = torch.eye(2, device="mapdev"), torch.zeros(2, dtype=torch.int32, device="mapdev")
    linalg.lu_solve(a, pivots, a)
    with pytest.raises(RuntimeError, match=r"^aten::linalg_lu_solve: Pivots given"):
        torch.mapdev.synchronize()
    assert linalg.det(a).item() == 1


def test_launch_blocking_raises_at_the_op():
    code = """
        a = torch.eye(2, device="mapdev")
        torch.linalg.lu_solve(a, a[0].int(), a)
    """
    result = run_python(code, check=False, MAPDEV_LAUNCH_BLOCKING="1")
    assert "RuntimeError: aten::linalg_lu_solve: Pivots given" in result.stderr


def test_the_library_keeps_to_the_thread_count_and_leaves_no_team_behind():
    run_python("""
        import os, threading, time

        def extra_threads_while_solving():
            a = torch.randn(1200, 1200, device="mapdev")
            torch.mapdev.synchronize()
            before = most = len(os.listdir("/proc/self/task"))
            torch.linalg.inv_ex(a)
            while not torch.mapdev.current_stream().query():
                most = max(most, len(os.listdir("/proc/self/task")))
            while len(os.listdir("/proc/self/task")) > before:
                time.sleep(0.001)
            return most - before

        for threads in (3, 1, 2):
            torch.set_num_threads(threads)
            assert extra_threads_while_solving() < threads

        # Nor has the number changed for threads to come.
        torch.linalg.svdvals(torch.randn(5000, 4, 4, device="mapdev"))
        seen = []
        thread = threading.Thread(target=lambda: seen.append(torch.get_num_threads()))
        thread.start()
        thread.join()
        assert seen == [2]
    """)


def test_the_process_forks_and_exits_with_library_calls_queued():
    result = run_python("""
        import os, sys
        a, many = torch.randn(500, 500, device="mapdev"), torch.randn(9000, 8, 8, device="mapdev")

        def queue_calls():
            for _ in range(40):
                torch.linalg.qr(a), torch.fft.rfft2(a), torch.linalg.det(many)

        queue_calls()
        if os.fork() == 0:
            sys.exit(int(torch.linalg.det(2 * torch.eye(3))))
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 8
        torch.mapdev.synchronize()
        queue_calls()
    """)
    assert result.stderr == ""
