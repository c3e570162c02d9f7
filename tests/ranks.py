"""A group of processes that run a test's function together, each as a rank."""

import datetime
import functools
import multiprocessing
import os
import runpy
import tempfile
import traceback
from multiprocessing.connection import wait

import torch
import torch.distributed as dist

# Importing is most of a rank's life, so ranks are forked from a server that has done it.
_PROCESSES = multiprocessing.get_context("forkserver")
_PARTS = ["checkpoint.state_dict", "fsdp", "pipelining", "tensor.parallel"]
_PROCESSES.set_forkserver_preload(
    ["pytest", "torch._dynamo", *(f"torch.distributed.{part}" for part in _PARTS)]
)
_PATIENCE = 240


class Ranks:
    """Each rank has a device of its own, the fallback forbidden, and the checker on by default."""

    def __init__(self, size, threads=2, **settings):
        self._folder = tempfile.TemporaryDirectory()
        self._pipes, self._processes = [], []
        settings = {"MAPDEV_FALLBACK": "error", "MAPDEV_CHECK": "1"} | settings
        for rank in range(size):
            ours, theirs = _PROCESSES.Pipe()
            arguments = (theirs, rank, size, threads, self._folder.name, settings)
            process = _PROCESSES.Process(target=_serve, args=arguments, daemon=True)
            process.start()
            theirs.close()
            self._pipes.append(ours)
            self._processes.append(process)

    def run(self, function, **arguments):
        """Call `function(rank=..., **arguments)` on every rank, and return the results.

        A rank that dies gives None. If one raises, all are ended, since the rest may wait for it.
        """
        for pipe in self._pipes:
            pipe.send((function.__code__.co_filename, function.__name__, arguments))
        results = {}
        try:
            while waiting := [pipe for pipe in self._pipes if pipe not in results]:
                ready = wait(waiting, _PATIENCE)
                assert ready, f"Ranks {[self._pipes.index(pipe) for pipe in waiting]} hang"
                results |= {pipe: self._result(pipe) for pipe in ready}
        except BaseException:
            self.close()
            raise
        return [results[pipe] for pipe in self._pipes]

    def _result(self, pipe):
        rank = self._pipes.index(pipe)
        try:
            result, failure = pipe.recv()
        except EOFError:
            self._processes[rank].join()
            code = self._processes[rank].exitcode
            result, failure = None, None if code == _LEFT else f"Its exit code was {code}."
        assert failure is None, f"Rank {rank} failed.\n{failure}"
        return result

    @property
    def is_open(self):
        return not self._pipes[0].closed

    def close(self):
        for pipe, process in zip(self._pipes, self._processes, strict=True):
            process.kill()
            process.join()
            pipe.close()
        self._folder.cleanup()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


# The rest runs in a rank's process.

_LEFT = 77
_place = {}


def join(backend=None, seconds=60, **options):
    """Make the default group, in place of any earlier one."""
    if dist.is_initialized():
        dist.destroy_process_group()
    _place["groups"] += 1
    dist.init_process_group(
        backend,
        f"file://{_place['folder']}/{_place['groups']}",
        datetime.timedelta(seconds=seconds),
        _place["size"],
        _place["rank"],
        **options,
    )


def die():
    """End this rank without a word to its peers."""
    os._exit(_LEFT)


def _serve(pipe, rank, size, threads, folder, settings):
    for name in [name for name in os.environ if name.startswith(("MAPDEV_", "OMP_"))]:
        del os.environ[name]
    os.environ.update(settings, LOCAL_WORLD_SIZE=str(size), GLOO_SOCKET_IFNAME="lo")
    torch.set_num_threads(threads)  # Before the import, it stands for the host's cores.
    import mapdevice  # noqa: F401

    _place.update(rank=rank, size=size, folder=folder, groups=0)
    torch.mapdev.set_device(rank)
    load = functools.cache(runpy.run_path)
    while True:
        file, name, arguments = pipe.recv()
        try:
            torch.manual_seed(0)
            result = load(file)[name](rank=rank, **arguments)
            torch.mapdev.synchronize()
            pipe.send((result, None))
        except BaseException:
            pipe.send((None, traceback.format_exc()))
