# [16 work]
"""torch.distributed for acme's tensors. The chip has no interconnect, so they travel by Gloo."""

from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


class Finished(dist.Work):
    """What a collective returns. Its results are already in their place on the current stream."""

    def __init__(self, results: list[Tensor]) -> None:
        super().__init__()
        self.results = results

    def wait(self, timeout: timedelta | None = None) -> bool:
        return True

    def is_completed(self) -> bool:
        return True

    def get_future(self) -> torch.futures.Future[list[Tensor]]:
        future: torch.futures.Future[list[Tensor]] = torch.futures.Future()
        future.set_result(self.results)
        return future


def download(tensors: list[Tensor]) -> list[Tensor]:
    """A blocking copy waits for the stream, so the collective follows the work before it."""
    return [tensor.detach().cpu().contiguous() for tensor in tensors]


def upload(tensors: list[Tensor], copies: list[Tensor]) -> Finished:
    for tensor, copy in zip(tensors, copies, strict=True):
        tensor.detach().copy_(copy)
    return Finished(tensors)


# [16 group]
class Group(dist.ProcessGroup):
    """These four collectives are all that DistributedDataParallel needs."""

    def __init__(self, store: dist.Store, rank: int, size: int, timeout: timedelta) -> None:
        super().__init__(rank, size)
        self.gloo: Any = dist.ProcessGroupGloo(store, rank, size, timeout)

    def getBackendName(self) -> str:  # noqa: N802
        return "acmeccl"

    def allreduce(self, tensors: list[Tensor], *options: Any) -> Finished:
        copies = download(tensors)
        self.gloo.allreduce(copies, *options).wait()
        return upload(tensors, copies)

    def broadcast(self, tensors: list[Tensor], *options: Any) -> Finished:
        copies = download(tensors)
        self.gloo.broadcast(copies, *options).wait()
        return upload(tensors, copies)

    def allgather(self, outputs: list[list[Tensor]], inputs: list[Tensor], *_: Any) -> Finished:
        copies = [torch.empty(it.shape, dtype=it.dtype) for it in outputs[0]]
        self.gloo.allgather([copies], download(inputs)).wait()
        return upload(outputs[0], copies)

    def barrier(self, opts: object = None) -> Finished:
        torch.accelerator.current_stream().synchronize()
        self.gloo.barrier().wait()
        return Finished([])

    def shutdown(self) -> None:
        """Ends Gloo's threads. One that frees a tensor as Python exits aborts the process."""
        self.gloo = None

    # [end]
