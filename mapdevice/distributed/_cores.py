"""Shares a host's cores among its ranks. Each GPU has processors of its own, but ours do not."""

import json
import os
import socket
from pathlib import Path

import torch
import torch.distributed as dist

_THREADS_AT_IMPORT = torch.get_num_threads()


def share(store: dist.Store, rank: int, size: int) -> None:
    """Lower this rank's number of threads to its share, unless it has been chosen."""
    host, cores = _host(), os.sched_getaffinity(0)
    store.set(f"cores/{rank}", json.dumps([host, sorted(cores)]))
    places = [json.loads(store.get(f"cores/{peer}")) for peer in range(size)]
    rivals = sum(name == host and not cores.isdisjoint(theirs) for name, theirs in places)
    is_chosen = "OMP_NUM_THREADS" in os.environ or torch.get_num_threads() != _THREADS_AT_IMPORT
    if rivals > 1 and not is_chosen:
        torch.set_num_threads(max(1, _THREADS_AT_IMPORT // rivals))


def _host() -> str:
    # Containers on one machine have names of their own, but the same kernel.
    boot_id = Path("/proc/sys/kernel/random/boot_id")
    return boot_id.read_text(encoding="ascii") if boot_id.exists() else socket.gethostname()
