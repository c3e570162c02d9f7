"""Whole models with an input each. Four have their published weights, from Hugging Face."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

DISTILGPT2 = "distilbert/distilgpt2"


@dataclass(frozen=True)
class Model:
    module: nn.Module
    input: Tensor


def _transformers() -> Any:
    import transformers  # Only some models need it.

    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    return transformers


def pretrained(kind: str, name: str, **options: Any) -> Any:
    return getattr(_transformers(), kind).from_pretrained(name, **options)


class _FirstOutput(nn.Module):
    """A model that returns a record or a tuple, as a function from a tensor to a tensor."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, x: Tensor) -> Any:
        return self.inner(x)[0]


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.body = nn.Sequential(
            _normed(inputs, outputs, 3, stride), nn.ReLU(inplace=True), _normed(outputs, outputs, 3)
        )
        self.shortcut = nn.Identity() if stride == 1 else _normed(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.body(x) + self.shortcut(x))


def _normed(inputs: int, outputs: int, taps: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, taps, stride, taps // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


def resnet18(batch: int, side: int) -> Model:
    """The form for small images, which starts without a pool."""
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = _normed(3, 64, 3), nn.ReLU(inplace=True)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 10)
    module = nn.Sequential(*stem, *map(_Residual, widths, widths[1:]), *head)
    return Model(module, torch.randn(batch, 3, side, side))


def gpt(batch: int, length: int) -> Model:
    """Four of GPT-2's blocks, 256 wide."""
    width, vocabulary = 256, 4096
    return Model(_GPT(width, vocabulary, length), torch.randint(vocabulary, (batch, length)))


class _GPT(nn.Module):
    def __init__(self, width: int, vocabulary: int, length: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocabulary, width)
        self.positions = nn.Parameter(torch.randn(length, width))
        self.blocks = nn.Sequential(*(_Block(width, heads=4) for _ in range(4)))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, vocabulary))

    def forward(self, ids: Tensor) -> Any:
        return self.head(self.blocks(self.tokens(ids) + self.positions))


class _Block(nn.Module):
    """The demo's block. Importing that would register the device in the CPU's process too."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.project = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Any:
        query, key, value = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.project(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


def mlp(batch: int, width: int) -> Model:
    module = nn.Sequential(nn.Linear(784, width), nn.ReLU())
    for _ in range(2):
        module.extend([nn.Linear(width, width), nn.ReLU()])
    return Model(module.append(nn.Linear(width, 10)), torch.randn(batch, 784))


def lstm(batch: int, length: int, width: int) -> Model:
    layers = _FirstOutput(nn.LSTM(width, width, num_layers=2))
    module = nn.Sequential(nn.Embedding(256, width), layers, nn.Linear(width, 256))
    return Model(module, torch.randint(256, (length, batch)))


def distilgpt2(batch: int, length: int) -> Model:
    module = pretrained("AutoModelForCausalLM", DISTILGPT2, use_cache=False)
    return Model(_FirstOutput(module), torch.randint(50_000, (batch, length)))


def minilm(batch: int, length: int) -> Model:
    name = "sentence-transformers/all-MiniLM-L6-v2"
    module = pretrained("AutoModel", name, add_pooling_layer=False)
    return Model(_FirstOutput(module), torch.randint(30_000, (batch, length)))


def resnet50(batch: int, side: int) -> Model:
    module = pretrained("AutoModelForImageClassification", "microsoft/resnet-50")
    return Model(_FirstOutput(module), torch.randn(batch, 3, side, side))


def dinov2(batch: int, side: int) -> Model:
    module = pretrained("AutoModel", "facebook/dinov2-small")
    side -= side % module.config.patch_size
    return Model(_FirstOutput(module), torch.randn(batch, 3, side, side))


def llama_360m() -> Any:
    transformers = _transformers()
    config = transformers.LlamaConfig(
        vocab_size=49152,
        hidden_size=960,
        intermediate_size=2560,
        num_hidden_layers=32,
        num_attention_heads=15,
        num_key_value_heads=5,
        tie_word_embeddings=True,
    )
    return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
