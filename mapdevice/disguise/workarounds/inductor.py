"""Inductor knows two kinds of device: the CPU, which runs C++, and GPUs, which have streams.

mapdev is some of each, and the questions that tell them apart have no hooks.
"""

from collections.abc import Iterator
from typing import Any

import torch
import torch._inductor.graph
from torch._inductor import config, decomposition, ir, lowering
from torch._inductor.codegen import cpp
from torch._inductor.utils import get_all_devices
from torch._inductor.virtualized import V

from mapdevice._versions import FUSION_FORGETS_MUTATIONS
from mapdevice.compiler.inductor._passes import EAGER_OPS
from mapdevice.compiler.inductor._torch_private import vector_isa
from mapdevice.compiler.inductor._widths import adjust_widths
from mapdevice.disguise.changes import Function, answer, answering, call, derive
from mapdevice.disguise.patching import Patch


def patches() -> Iterator[Patch]:
    yield from _for_right_results()
    yield from _for_speed()
    yield from _for_eager_pooling()


def _for_right_results() -> Iterator[Patch]:
    yield Patch(
        "torch._inductor.utils.device_need_guard",
        "As a GPU does, mapdev needs a device guard, which also declares a graph's streams.",
        answer(_is_about_ours, True),
        everywhere=True,
    )
    yield Patch(
        "torch._inductor.utils.get_current_backend",
        "An unknown device gets Triton's rules for dtypes, which would drop a bfloat16's cast.",
        answer(_is_our_backend, "cpp"),
        everywhere=True,
    )
    yield Patch(
        "torch._inductor.cpu_vec_isa.pick_vec_isa",
        "The vector width must be that of MAPDEV_ISA.",
        answer(_is_generating_ours, vector_isa),
    )
    yield Patch(
        "torch._inductor.scheduler.BaseSchedulerNode.is_cpu",
        "Reordering the loops of joined nodes crashes on C++ kernels.",
        answer(_is_our_node, True),
    )
    yield Patch(
        "torch._inductor.scheduler.SchedulerNode.recompute_size_and_body",
        "Reshaping a node's loops makes it forget which mutations it must follow.",
        derive(_remembering_mutations),
        versions=FUSION_FORGETS_MUTATIONS,
    )
    yield Patch(
        "torch._inductor.lowering.get_constant_value",
        "A GPU multiplies by a constant divisor's reciprocal, which makes 49 / 49 less than 1.",
        answer(lambda x: isinstance(x, ir.IRNode) and _is_ours(x), None),
    )
    yield Patch(
        "torch._inductor.decomposition.decompositions",
        "That of a complex sum gives a CPU scalar a dimension, and then cannot add it.",
        answer(_mixes_devices, NotImplemented),
        key=torch.ops.aten.add.Tensor,
    )


def _for_speed() -> Iterator[Patch]:
    yield Patch(
        "torch._inductor.ir.is_cpu",
        "A GPU would rather compute exp or tanh again than store the result.",
        answer(_is_about_ours, True),
    )
    yield Patch(
        "torch._inductor.lowering.use_two_step_variance",
        "Welford's one pass is a chain of dependent instructions, and slower here than two passes.",
        answer(_is_about_ours, True),
    )
    for product in (torch.ops.aten.mm, torch.ops.aten.bmm):
        yield Patch(
            "torch._inductor.decomposition.decompositions",
            "When it may tune, as torchao asks, a GPU sums a single row's product in a loop.",
            answer(_is_tuned_for_ours, NotImplemented),
            key=product.default,
        )
    masking = "A GPU concatenates by masking every input at every element, which vectorises badly."
    yield Patch(
        "torch._inductor.lowering.pointwise_cat",
        masking,
        answer(
            lambda inputs, dim=0: _is_ours(inputs[0]),
            lambda inputs, dim=0: ir.TensorBox(ir.ConcatKernel.create(inputs, dim)),
        ),
    )
    yield Patch("torch._inductor.lowering._pad_as_cat", masking, answer(_is_about_ours, None))
    yield Patch(
        "torch._inductor.graph.GraphLowering.decide_layout_opt",
        "Our convolutions are no faster in channels-last, so converting each weight is a loss.",
        answer(_keeps_its_layouts, False),
    )
    yield Patch(
        "torch._inductor.codegen.cpp.TilingSelect.select_tiling",
        "Our kernels correct its vector widths, and Inductor would not use a subclass.",
        derive(_adjusting_widths),
    )


def _for_eager_pooling() -> Iterator[Patch]:
    reason = "It would gather a window element by element, which is slower than our eager kernel."
    decompositions = "torch._inductor.decomposition.decompositions"
    for op in EAGER_OPS:
        if op in decomposition.decompositions:
            yield Patch(decompositions, reason, answer(_is_about_ours, NotImplemented), key=op)
        if op in lowering.lowerings:
            eager = answer(_is_about_ours, lowering.fallback_handler(op, add_to_fallback_set=False))
            yield Patch("torch._inductor.lowering.lowerings", reason, eager, key=op)
    yield Patch(
        "torch._inductor.decomposition.fast_random_decomps",
        "Its cache may hold a copy of the decompositions from before the patches.",
        call(decomposition.fast_random_decomps.cache_clear),
    )


def _is_ours(thing: Any) -> bool:
    place = thing.device if isinstance(thing, torch.Tensor) else thing
    return ir.get_device_type(place) == "mapdev"


def _is_about_ours(subject: Any, *args: Any, **kwargs: Any) -> bool:
    return _is_ours(subject)


def _is_tuned_for_ours(subject: Any, *args: Any, **kwargs: Any) -> bool:
    return config.coordinate_descent_tuning and _is_ours(subject)


def _is_our_node(node: Any, *args: Any, **kwargs: Any) -> bool:
    return _is_ours(node.get_device())


def _is_generating_ours(*args: Any) -> bool:
    return _is_ours(getattr(V.graph, "current_device", None))


def _is_our_backend(device_type: str | None = None) -> bool:
    return _is_ours(device_type) if device_type else _is_generating_ours()


def _mixes_devices(*operands: Any, **options: Any) -> bool:
    return {_is_ours(x) for x in operands if isinstance(x, torch.Tensor)} == {True, False}


def _keeps_its_layouts(module: Any, **options: Any) -> bool:
    return not config.force_layout_optimization and any(map(_is_ours, get_all_devices(module)))


def _remembering_mutations(original: Function) -> Function:
    def reshape(node: Any, *args: Any, **kwargs: Any) -> None:
        original(node, *args, **kwargs)
        node.set_read_writes(node.read_writes.rename(node.mutation_renames))

    return answering(original, _is_our_node, reshape)


def _adjusting_widths(original: Function) -> Function:
    def select(chooser: Any, functions: Any, sizes: Any) -> Any:
        widths, levels, _ = original(chooser, functions, sizes)
        widths, levels = adjust_widths(cpp._get_loop_body(functions), sizes, widths, levels)
        # Without the statistics, each loop's tail is vectorised too, and shares its accumulators.
        return widths, levels, cpp.KernelOpStats()

    return answering(original, _is_generating_ours, select)
