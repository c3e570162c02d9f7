"""The table of all patches, in sections. A section's rows stand beside the code that they install.

A section is loaded only when its time comes, so a program pays for no patch of a module that it
never imports. `mapdevice info --patches` prints the rows, and `hashes.json` records the upstream
code that they were written against.
"""

import contextlib
import functools
import importlib
import multiprocessing
import multiprocessing.util
import os
from collections.abc import Callable, Collection, Iterable

import mapdevice_settings as settings
from mapdevice._imports import after_import
from mapdevice._torch_private import DYNAMO, INDUCTOR, JAGGED_ATTENTION, SPARSE_TRITON_OPS
from mapdevice.disguise.patching import IfUnfit, Moment, Patch, Section, apply

WORKAROUNDS, AS_CUDA, CARD, DRY_RUN = "workarounds", "as-cuda", "card", "dry run"


def _rows(file: str, function: str = "patches", *arguments: str) -> Callable[[], Iterable[Patch]]:
    return lambda: getattr(importlib.import_module(f"{__package__}.{file}"), function)(*arguments)


def _workaround(when: Moment | str, file: str, function: str = "patches") -> Section:
    """With one missing, the device could give wrong results."""
    return Section(WORKAROUNDS, when, _rows(f"workarounds.{file}", function), IfUnfit.STOP)


def _as_cuda(when: Moment | str, file: str, function: str = "patches") -> Section:
    """With one missing, a program's branches for CUDA would disagree with each other."""
    return Section(AS_CUDA, when, _rows(f"as_cuda.{file}", function), IfUnfit.STOP)


def _rules(
    when: Moment | str, file: str, function: str = "patches", part: str = AS_CUDA
) -> Section:
    """With one missing, a program would pass here and fail on a GPU."""
    return Section(part, when, _rows(f"cards.{file}", function), IfUnfit.STOP)


def _dry_run(when: Moment | str, file: str, function: str = "patches") -> Section:
    """With one missing, a verdict could be wrong or a checkpoint lost."""
    return Section(DRY_RUN, when, _rows(f"dry_run.{file}", function), IfUnfit.STOP)


def _adapter(
    library: str, when: str, function: str, *arguments: str, if_unfit: IfUnfit = IfUnfit.WARN
) -> Section:
    """With one missing, a library mostly refuses the device or takes the CPU."""
    return Section(library, when, _rows(f"adapters.{library}", function, *arguments), if_unfit)


_QUANTIZER = "transformers.quantizers.quantizer_bnb"
_BATCHING = "transformers.generation.continuous_batching.model_runner"
# Under a launcher, an Accelerate without its adapter would let each process train alone.
_IS_LAUNCHED = os.environ.get("LOCAL_RANK", "-1") != "-1"
_IF_ACCELERATE_IS_UNFIT = IfUnfit.STOP if _IS_LAUNCHED else IfUnfit.WARN

# None waits for a module of ours that loads later: pytest's own finder would import that unseen.
SECTIONS = (
    _workaround(Moment.AT_ONCE, "eager"),
    _workaround(Moment.AT_ONCE, "data_parallel"),
    _workaround(Moment.IN_A_CHILD, "exit"),
    _workaround("mapdevice.distributed", "distributed"),
    _workaround("torch.distributed.pipelining.stage", "distributed", "pipelines"),
    _workaround(DYNAMO, "dynamo"),
    _workaround(INDUCTOR, "inductor"),
    _workaround("torch.nn.attention.flex_attention", "flex_attention"),
    _workaround(JAGGED_ATTENTION, "layouts", "jagged_attention"),
    _workaround(SPARSE_TRITON_OPS, "layouts", "sparse_blocks"),
    _workaround(DYNAMO, "triton", "devices"),
    Section(WORKAROUNDS, "triton", _rows("workarounds.triton", "autotuner"), IfUnfit.WARN),
    _as_cuda(Moment.AT_ONCE, "device_names"),
    _as_cuda(Moment.AT_ONCE, "tensors"),
    _as_cuda(Moment.AT_ONCE, "typed_tensors"),
    _as_cuda(Moment.AT_ONCE, "torch_cuda"),
    _as_cuda(Moment.AT_ONCE, "autocast"),
    _as_cuda(Moment.AT_ONCE, "profilers"),
    _as_cuda(Moment.AT_ONCE, "kernels"),
    _as_cuda("mapdevice.distributed", "distributed"),
    _as_cuda(Moment.AT_ONCE, "torchscript"),
    _as_cuda(Moment.AT_ONCE, "refusals"),
    _as_cuda("torch.utils.cpp_extension", "refusals", "extensions"),
    _as_cuda(DYNAMO, "compiler"),
    _rules(Moment.AT_ONCE, "identity"),
    _rules(DYNAMO, "identity", "constants"),
    _rules(Moment.AT_ONCE, "dtypes"),
    _rules(Moment.AT_ONCE, "rules"),
    _rules(Moment.AT_ONCE, "attention"),
    _rules(JAGGED_ATTENTION, "attention", "jagged"),
    _rules(Moment.AT_ONCE, "fft"),
    _rules(Moment.AT_ONCE, "recurrent"),
    _rules("mapdevice.distributed", "nccl"),
    _rules("triton", "triton"),
    _rules("triton", "triton", "resources", part=CARD),
    _rules(Moment.AT_ONCE, "scratch", part=CARD),
    _rules(Moment.AT_ONCE, "workspaces", part=CARD),
    _dry_run(Moment.AT_ONCE, "session"),
    _dry_run(Moment.AT_ONCE, "purposes"),
    _dry_run("mapdevice.distributed", "purposes", "replicas"),
    _dry_run("torch.distributed.fsdp", "purposes", "shards"),
    _dry_run(Moment.AT_ONCE, "worst_cases"),
    _dry_run("transformers.generation.stopping_criteria", "worst_cases", "generation"),
    _dry_run("transformers.generation.utils", "worst_cases", "beam_search"),
    _dry_run(Moment.AT_ONCE, "host_models"),
    _dry_run(Moment.AT_ONCE, "old_files"),
    _dry_run(Moment.AT_ONCE, "checkpoints"),
    _dry_run("numpy", "checkpoints", "arrays"),
    _dry_run("safetensors.torch", "checkpoints", "safetensors"),
    _dry_run("transformers.modeling_utils", "checkpoints", "pretrained_models"),
    _dry_run("transformers.trainer", "checkpoints", "trainer"),
    _dry_run("peft.peft_model", "checkpoints", "adapters"),
    _dry_run("mapdevice.distributed", "ranks"),
    _adapter("accelerate", "accelerate.state", "patches", if_unfit=_IF_ACCELERATE_IS_UNFIT),
    _adapter("bitsandbytes", "bitsandbytes.optim.optimizer", "patches"),
    _adapter("bitsandbytes", "bitsandbytes.optim.ademamix", "double_states"),
    _adapter("deepspeed", "deepspeed.ops.op_builder.builder", "patches"),
    _adapter("kernels", "kernels", "patches"),
    _adapter("lightning", "lightning.fabric", "fabric", "lightning.fabric"),
    _adapter("lightning", "lightning.pytorch", "trainer", "lightning.pytorch"),
    _adapter("lightning", "lightning_fabric", "fabric", "lightning_fabric"),
    _adapter("lightning", "pytorch_lightning", "trainer", "pytorch_lightning"),
    _adapter("safetensors", "safetensors", "patches"),
    _adapter("transformers", "transformers.utils", "precisions"),
    _adapter("transformers", "transformers.training_args", "arguments"),
    _adapter("transformers", "transformers.trainer", "trainer"),
    _adapter("transformers", "transformers.pipelines.base", "pipelines"),
    _adapter("transformers", "transformers.integrations.accelerate", "device_maps"),
    _adapter("transformers", f"{_QUANTIZER}_4bit", "quantizer", "4"),
    _adapter("transformers", f"{_QUANTIZER}_8bit", "quantizer", "8"),
    _adapter("transformers", "transformers.cache_utils", "caches"),
    _adapter("transformers", _BATCHING, "batching", if_unfit=IfUnfit.REFUSE),
    _adapter("transformers", "transformers.distributed.utils", "distributed"),
)


def chosen_parts() -> set[str]:
    asked = {
        AS_CUDA: settings.is_as_cuda(),
        CARD: settings.read_card(),
        DRY_RUN: settings.DRY_RUN.read(),
    }
    return {WORKAROUNDS, *filter(asked.get, asked), *settings.INTEGRATIONS.read()}


def schedule(parts: Collection[str]) -> None:
    """Apply each section of these parts when its time comes, which may be now."""
    for section in (it for it in SECTIONS if it.part in parts):
        callback = functools.partial(apply, section)
        if section.when is Moment.AT_ONCE:
            callback()
        elif section.when is Moment.IN_A_CHILD:
            list(section.rows())  # A child would swallow the error if they did not load.
            _in_children(callback)
        else:
            after_import(section.when, callback)


def _in_children(callback: Callable[[], None]) -> None:
    if multiprocessing.parent_process():
        callback()
    else:  # The registration lasts as long as its first argument.
        multiprocessing.util.register_after_fork(multiprocessing, lambda _: callback())


def import_what_is_awaited(parts: Collection[str]) -> None:
    """Bring these parts into force, as far as their libraries are installed."""
    for section in SECTIONS:
        if section.part in parts and isinstance(section.when, str):
            with contextlib.suppress(ImportError):
                importlib.import_module(section.when)
