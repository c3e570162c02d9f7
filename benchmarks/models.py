"""Whole models with an input each. Three have their published weights, from Hugging Face."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from examples.train_gpt import GPT, make_batches


@dataclass(frozen=True)
class Model:
    module: nn.Module
    input: Tensor


class _FirstOutput(nn.Module):
    """A transformers model, which returns a record, as a function from a tensor to a tensor."""

    def __init__(self, kind: str, name: str, **options: Any) -> None:
        super().__init__()
        import transformers  # Only these models need it.

        transformers.logging.disable_progress_bar()
        transformers.logging.set_verbosity_error()
        # Its downloadable kernels are for other devices, and looking for them refuses ours.
        self.inner = getattr(transformers, kind).from_pretrained(name, use_kernels=False, **options)

    def forward(self, x: Tensor) -> Any:
        return self.inner(x)[0]


def _distilgpt2() -> Model:
    module = _FirstOutput("AutoModelForCausalLM", "distilbert/distilgpt2", use_cache=False)
    return Model(module, torch.randint(50_000, (2, 128)))


def _minilm() -> Model:
    name = "sentence-transformers/all-MiniLM-L6-v2"
    module = _FirstOutput("AutoModel", name, add_pooling_layer=False)
    return Model(module, torch.randint(30_000, (8, 128)))


def _resnet50() -> Model:
    module = _FirstOutput("AutoModelForImageClassification", "microsoft/resnet-50")
    return Model(module, torch.randn(4, 3, 224, 224))


MODELS: dict[str, Callable[[], Model]] = {
    "the demo's GPT": lambda: Model(GPT(), make_batches(1)[0, :, :-1]),
    "distilgpt2": _distilgpt2,
    "all-MiniLM-L6-v2": _minilm,
    "ResNet-50": _resnet50,
}
