# [17 check]
"""Our C++ works with one release of PyTorch. With another, loading it could crash."""

import importlib.metadata

import torch


def check_release() -> None:
    running = f"torch=={torch.__version__.partition('+')[0]}"
    needed = [it for it in importlib.metadata.requires("acme") or [] if it.startswith("torch==")]
    if needed != [running]:
        raise ImportError(
            f"acme was built for {' '.join(needed)}, and this is {running}. To build it again, "
            "run this in its folder: pip install --force-reinstall --no-deps ."
        )
