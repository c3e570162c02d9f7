"""The runtime's contract: what programs that were written for CUDA expect of any accelerator.

Each module has some features. A feature has a probe, which tells whether the device has it at all,
and promises, each of which is a case.
"""

from mapdevice_tools.conformance._checks.contract import (
    collectives,
    compiler,
    concurrency,
    devices,
    everyday,
    generators,
    memory,
    naming,
    packaging,
    precision,
    profiling,
    storage,
    streams,
    transfers,
    triton_kernels,
)

FEATURES = (
    naming.name,
    transfers.copies,
    everyday.ops,
    everyday.autograd,
    storage.serialization,
    storage.deepcopy,
    streams.streams,
    streams.events,
    memory.allocator,
    memory.oom,
    transfers.pinned,
    transfers.non_blocking,
    generators.generators,
    precision.autocast,
    precision.scaler,
    concurrency.threads,
    concurrency.forks,
    devices.devices,
    profiling.profiler,
    compiler.graphs,
    compiler.compiled,
    triton_kernels.kernels,
    collectives.collectives,
    packaging.packaging,
)
PROMISES = {promise.name: promise for feature in FEATURES for promise in feature.promises}
