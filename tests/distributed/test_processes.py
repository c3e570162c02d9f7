"""Making groups, sharing cores, ending, and the commands of docs/run/distributed.md."""

import re
import shutil
import subprocess
import sys

import pytest
import torch
import torch.distributed as dist
from torch import mapdev
from torch.nn.parallel import DistributedDataParallel

from examples.train_gpt import GPT, Trainer, make_batches
from following import blocks, follow
from ranks import Ranks, join
from support import run_program, run_python, sample


def total_of(value, group=None, device="mapdev"):
    dist.all_reduce(x := torch.tensor(value, device=device), group=group)
    return x.item()


def use_gloo_alone(rank):
    for backend in ("gloo", "cpu:gloo"):
        join(backend)
        assert dist.group.WORLD.name() == "gloo"
        assert total_of(rank + 1, device="cpu") == 3
        dist.barrier()
        model = DistributedDataParallel(torch.nn.Linear(3, 1, bias=False))
        model(sample(2, 3)[rank]).backward()
        torch.testing.assert_close(model.module.weight.grad[0], sample(2, 3).mean(0))
    assert torch.get_num_threads() == 8
    assert mapdev.max_memory_allocated() == 0


def test_gloo_on_cpu_tensors_is_as_before():
    with Ranks(2, threads=8) as ranks:
        ranks.run(use_gloo_alone)


def count_threads(rank, chosen):
    if chosen:
        torch.set_num_threads(chosen)
    join()
    join()
    return torch.get_num_threads()


@pytest.mark.parametrize(("size", "chosen", "expected"), [(3, 0, 2), (2, 5, 5)])
def test_ranks_share_the_hosts_cores_unless_the_user_has_chosen(size, chosen, expected):
    with Ranks(size, threads=8) as ranks:
        assert ranks.run(count_threads, chosen=chosen) == [expected] * size


def use_a_bound_device(rank):
    join(device_id=rank)
    assert dist.get_backend() == "mapccl"
    for group in (dist.split_group(split_ranks=[[0, 2]]), dist.new_group([0, 2])):
        if rank != 1:
            assert total_of(rank + 1, group) == 4
    dist.barrier()
    with pytest.raises(RuntimeError, match="No backend type associated with device type cpu"):
        total_of(1, device="cpu")

    join("cpu:gloo,mapdev:mapccl", device_id=rank)
    mesh = dist.init_device_mesh("mapdev", (1, 3))  # It splits the default group.
    for device in ("mapdev", "cpu"):
        assert [total_of(rank + 1, it, device) for it in mesh.get_all_groups()] == [rank + 1, 6]


def test_a_group_with_a_bound_device_splits():
    with Ranks(3) as ranks:
        ranks.run(use_a_bound_device)


def test_a_mesh_keeps_the_device_that_was_chosen():
    run_python(
        """
        torch.mapdev.set_device(1)
        dist.init_process_group(store=dist.HashStore(), rank=0, world_size=1)
        dist.init_device_mesh("mapdev", (1,))
        assert (torch.mapdev.current_device(), torch.mapdev.device_count()) == (1, 5)
        """,
        prelude="import torch, torch.distributed as dist, mapdevice",
        LOCAL_RANK="0",
        LOCAL_WORLD_SIZE="5",
        GLOO_SOCKET_IFNAME="lo",
    )


def pass_messages(rank):
    join()
    received = torch.empty(1, device="mapdev")
    ops = [(dist.irecv, received), (dist.isend, torch.full_like(received, rank))]
    for work in dist.batch_isend_irecv([dist.P2POp(*op, 1 - rank) for op in ops]):
        work.wait()
    return received.item(), total_of(1), mapdev.current_stream().query()


def test_blocking_launches_do_not_deadlock():
    with Ranks(2, MAPDEV_LAUNCH_BLOCKING="1") as ranks:
        assert ranks.run(pass_messages) == [(1, 2, True), (0, 2, True)]


def torchrun(program, folder):
    (folder / "program.py").write_text(program)
    return follow("sh", "torchrun --standalone --nproc-per-node 2 program.py 2>&1 || true", folder)


@pytest.mark.slow
def test_a_rank_that_ends_first_still_does_its_part(tmp_path):
    program = """if True:
        import time, torch, torch.distributed as dist, mapdevice
        dist.init_process_group()
        if dist.get_rank() == 1:
            time.sleep(2)
        dist.all_reduce(x := torch.ones(2**22, device="mapdev"))
        if dist.get_rank() == 1:
            print("The mean is", x.mean().item())
        """
    output = torchrun(program, tmp_path)
    assert "The mean is 2.0" in output
    assert "ChildFailedError" not in output


@pytest.mark.slow
def test_an_exception_ends_a_rank_whose_collective_will_never_finish(tmp_path):
    program = """if True:
        import time, torch, torch.distributed as dist, mapdevice
        dist.init_process_group()
        if dist.get_rank() == 1:
            time.sleep(60)
            print("The first rank hung")
        dist.all_reduce(torch.ones(1, device="mapdev"))
        time.sleep(0.5)
        raise ValueError("of the program's own")
        """
    output = torchrun(program, tmp_path)
    assert "ValueError: of the program's own" in output
    assert re.search(r"exitcode\s*: 1 ", output)
    assert "hung" not in output


@pytest.mark.parametrize(
    ("ending", "sign"),
    [
        ("raise ValueError('the cause')", "the cause"),
        ("sys.exit(3)", "exit code 3"),
        (
            "try: raise ValueError('the cause')\n    finally: dist.destroy_process_group()",
            "the cause",
        ),
    ],
    ids=["exception", "exit", "finally"],
)
def test_a_rank_that_fails_ends_a_spawned_job(ending, sign, tmp_path):
    (tmp_path / "job.py").write_text(f"""
import sys, time, torch, torch.distributed as dist, mapdevice
def work(rank):
    dist.init_process_group("mapccl", "file://{tmp_path}/store", rank=rank, world_size=2)
    if rank == 1:
        time.sleep(150)
    dist.all_reduce(torch.ones(4, device="mapdev"))
    {ending}
if __name__ == "__main__":
    torch.multiprocessing.spawn(work, nprocs=2)
""")
    result = run_program(sys.executable, tmp_path / "job.py", check=False)
    assert result.returncode == 1
    assert sign in result.stderr


def losses_in(output):
    return [float(loss) for loss in re.findall(r"loss (\S+)", output)]


def expected_losses(steps):
    """What the example prints, from the demo's own loop on the CPU."""
    torch.manual_seed(0)
    trainer, batches = Trainer(GPT(), "cpu"), make_batches(steps)
    losses = [trainer.step(batch).item() for batch in batches]
    return pytest.approx([losses[0], losses[-1]], abs=1e-3)  # Three decimals are printed.


def documented(word):
    return next(text for _, text in blocks("docs/run/distributed.md") if word in text)


@pytest.mark.slow
def test_the_pages_program_runs(tmp_path):
    (tmp_path / "train.py").write_text(documented("import mapdevice"))
    output = follow("sh", documented("train.py"), tmp_path)
    first, second = re.findall(r"weights sum to (-?\d+\.\d+)", output)
    assert first == second


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["fsdp", "tp", "pipeline"])
def test_the_example_under_torchrun(strategy):
    command = documented("-m examples.distributed fsdp").replace("fsdp", f"{strategy} --steps 3")
    assert losses_in(follow("sh", command)) == expected_losses(3)


@pytest.mark.slow
def test_a_benchmark_of_two_ranks_agrees_with_gloo():
    output = follow("sh", "python -m benchmarks 'collectives: all-reduce' --rounds 1")
    assert re.search(r"\| all-reduce, 64 MiB \| [\d.]+ ms \| [\d.]+ ms \|", output)


@pytest.mark.slow
def test_ddp_across_two_network_namespaces():
    probe = "unshare -Urnmpf --mount-proc ip link add type veth"
    if not shutil.which("ip") or subprocess.run(probe.split(), check=False).returncode:
        pytest.skip("needs iproute2, and the right to make namespaces")
    output = follow("sh", f"{documented('two_hosts.sh').strip()} --steps 3")
    assert losses_in(output) == expected_losses(3)
    gradients = 3 * sum(parameter.nbytes for parameter in GPT().parameters())
    assert int(re.search(r"sent: (\d+)", output)[1]) > gradients
