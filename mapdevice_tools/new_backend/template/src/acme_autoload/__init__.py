# [17 autoload]
"""Every `import torch` calls this as its last step.

It stands apart from acme. A program that imports acme first comes here while acme is half loaded,
and PyTorch would not find a function in it.
"""


def autoload() -> None:
    import acme  # noqa: F401
