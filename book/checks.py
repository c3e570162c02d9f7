"""The conformance checks of each chapter. The backend's own tests list them."""

from mapdevice_tools.conformance._checks.contract import PROMISES
from mapdevice_tools.new_backend.stages import stage

KERNEL_OPTIONS = ("--check", "values", "layouts", "--dtype", "float32")


def _added(chapter: int, path: str) -> list[str]:
    old, new = (stage(it).get(path, "").split() for it in (chapter - 1, chapter))
    return [name for name in new if name not in old]


def kernels_of(chapter: int) -> list[str]:
    """The ops that need no fallback from this chapter on."""
    return _added(chapter, "tests/kernels.txt")


def features_of(chapter: int) -> list[str]:
    """Whole features of the contract, or single promises."""
    return _added(chapter, "tests/promises.txt")


def promises_of(chapter: int) -> list[str]:
    features = features_of(chapter)
    return [it for it in PROMISES if it in features or it.rpartition(".")[0] in features]
