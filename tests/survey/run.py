"""Tries each library, with all of them installed, and writes the table of docs/run/libraries.md."""

import ast
import functools
import importlib.metadata
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
PAGE = HERE.parents[1] / "docs/run/libraries.md"
_ADAPTERS = "tests/disguise/adapters/test_"
_FINE_TUNING = f"{_ADAPTERS}fine_tuning.py::test_"

# The libraries that the test suite covers: what its tests run, and where they are.
TESTED = {
    "accelerate": (
        "A loop in float32, bf16 and fp16; `save_state` and `load_state`; "
        "`find_executable_batch_size`",
        [f"{_ADAPTERS}accelerate.py"],
    ),
    "bitsandbytes": (
        "4-bit and 8-bit layers, also through transformers; 8-bit, 32-bit and paged optimizers",
        [f"{_ADAPTERS}bitsandbytes.py"],
    ),
    "deepspeed": (
        "ZeRO 1, 2 and 3 with its own `FusedAdam`, on one rank",
        [f"{_FINE_TUNING}zero_with_deepspeeds_own_adam"],
    ),
    "diffusers": (
        "A UNet with four schedulers, its gradients, and a pipeline with `device_map` or CPU "
        "offloading",
        [f"{_ADAPTERS}vision.py"],
    ),
    "lightning": (
        "`Trainer` and `Fabric`, also as `pytorch_lightning` and `lightning_fabric`: six "
        "precisions, strategies, checkpoints, the search for a batch size, the profiler",
        [f"{_ADAPTERS}lightning.py"],
    ),
    "liger-kernel": (
        "A patched Llama in `SFTTrainer`. [Its own tests](triton.md#liger-kernel) run too.",
        [f"{_FINE_TUNING}qlora_with_ligers_kernels_and_a_paged_optimizer"],
    ),
    "peft": (
        "LoRA and DoRA: training, saving, reloading on either device, merging",
        [f"{_ADAPTERS}trainer.py"],
    ),
    "safetensors": (
        "`load_file`, `load_model` and `safe_open`, with a name, a `torch.device` or an index",
        [f"{_ADAPTERS}safetensors.py"],
    ),
    "timm": (
        "ResNet, EfficientNet, ConvNeXt and ViT, forward and backward",
        [f"{_ADAPTERS}vision.py"],
    ),
    "torchao": (
        "Int8, int4 and float8 inference, and float8 training",
        [f"{_FINE_TUNING}torchaos_recipes"],
    ),
    "torchvision": (
        "`nms`, the four RoI ops and `deform_conv2d`, with gradients and autocast; a step of "
        "Faster R-CNN",
        ["tests/kernels/detection/test_torchvision.py"],
    ),
    "transformers": (
        "`pipeline`; `generate` with each cache; `generate_batch`; `device_map`; `Trainer` in "
        "three precisions, with a resume; Llama, BERT, Mamba, T5, ViT and Whisper",
        [f"{_ADAPTERS}{it}.py" for it in ("inference", "trainer", "families")],
    ),
    "trl": (
        "QLoRA in `SFTTrainer`, in bfloat16 with `paged_adamw_8bit`",
        [f"{_FINE_TUNING}qlora_with_ligers_kernels_and_a_paged_optimizer"],
    ),
}


@functools.cache
def outcome(*arguments):
    result = subprocess.run(
        [sys.executable, "-m", *arguments], capture_output=True, text=True, cwd=HERE.parents[1]
    )
    if result.returncode == 0:
        return "Works"
    if result.stderr.endswith("mapdev is not a GPU.\n"):
        return "Says that it needs a GPU"
    print(result.stdout, result.stderr, file=sys.stderr)
    return "**Fails**"


def rows():
    for name, (text, tests) in TESTED.items():
        results = {outcome("pytest", "-q", "--full", it) for it in tests}
        yield name, text, min(results)
    probes = HERE / "probes.py"
    for node in ast.parse(probes.read_text()).body:
        if isinstance(node, ast.FunctionDef) and not node.args.args:
            run = ["mapdevice_tools", "run", "--as-cuda", "--fallback=error"]
            yield (
                node.name.replace("_", "-"),
                ast.get_docstring(node),
                outcome(*run, probes, node.name),
            )


def version(name):
    (distribution, *_) = importlib.metadata.packages_distributions().get(name) or [name]
    return importlib.metadata.version(distribution)


def main():
    lines = [
        f"With torch {version('torch')}:",
        "",
        "| Library | Version | Result | What was run |",
        "|---|---|---|---|",
    ]
    lines += [
        f"| {name} | {version(name)} | {result} | {text} |" for name, text, result in sorted(rows())
    ]
    table = "\n".join(lines)
    between = r"(?s)(?<=<!-- survey -->\n).*(?=\n<!-- /survey -->)"
    PAGE.write_text(re.sub(between, lambda _: table, PAGE.read_text()))
    return "**Fails**" in table


if __name__ == "__main__":
    sys.exit(main())
