"""Rewrites a graph before it is lowered, where Inductor would be wrong or slow on mapdev."""

import math
import re
from typing import Any, cast

import torch
from torch import fx

import mapdevice_settings as settings
from mapdevice.compiler._building import backend_id
from mapdevice.compiler.flex import use_our_kernels
from mapdevice.compiler.inductor._epilogues import fuse_epilogues
from mapdevice.compiler.inductor._torch_private import (
    CustomGraphModulePass,
    V,
    as_lowering,
    ir,
    is_aten,
    lowering,
    ops,
)

aten = torch.ops.aten

# Inductor would gather their windows element by element, which is slower than our kernels.
EAGER_OPS = [
    getattr(aten, f"{pool}{direction}").default
    for pool in ("avg_pool2d", "avg_pool3d", "max_pool2d_with_indices", "max_pool3d_with_indices")
    for direction in ("", "_backward")
]
_SCATTER = re.compile(r"(_unsafe_)?(index_(put|add|copy|reduce)|scatter(_add|_reduce)?)")


class GraphPass(CustomGraphModulePass):
    def __call__(self, module: fx.GraphModule) -> None:
        use_our_kernels(module)
        if _may_fuse():
            fuse_epilogues(module.graph)
        for node in list(module.graph.nodes):
            if is_aten(node.target):
                with module.graph.inserting_before(node):
                    _pass_host_scalars_by_value(node)
                    _flatten_arg_reduction(node)
                    _copy_what_a_scatter_would_overwrite(node)
                    _recover_gelu(node)
                    _agree_with_meta_strides(node)
        _keep_returned_views(module.graph)

    def uuid(self) -> str:
        """Inductor adds this to the key of each graph in its cache."""
        return f"{backend_id()} {_may_fuse()}"


def _may_fuse() -> bool:
    """A card's rules and workspaces belong to PyTorch's own ops, so it must see those."""
    return settings.read_card() is None


def _device_of(value: Any) -> torch.device | None:
    """The mapdev device of an example value, or of the first tensor in it that has one."""
    if isinstance(value, list | tuple):
        return next(filter(None, map(_device_of, value)), None)
    is_ours = isinstance(value, torch.Tensor) and value.device.type == "mapdev"
    return value.device if is_ours else None


def _pass_host_scalars_by_value(node: fx.Node) -> None:
    """Inductor runs a pointwise op where its first input is, unless another is on a known GPU.

    So `cpu_scalar * x` would become a CPU kernel that reads device memory.
    """
    if node.target in lowering.fallbacks or node.target is torch.ops.prims.device_put.default:
        return

    def moved(argument: Any, result: Any) -> Any:
        if isinstance(argument, list | tuple):
            # Each position of a foreach op's lists has a device of its own.
            is_foreach = isinstance(result, list | tuple) and len(result) == len(argument)
            return list(map(moved, argument, result if is_foreach else [result] * len(argument)))
        value = argument.meta.get("val") if isinstance(argument, fx.Node) else None
        device = _device_of(result)
        if not (device and isinstance(value, torch.Tensor) and value.is_cpu and value.dim() == 0):
            return argument
        on_device = node.graph.call_function(_by_value, (argument, device))
        on_device.meta["val"] = value.new_empty((), device=device)
        return on_device

    result = node.meta.get("val")
    if _device_of(result):
        node.args = tuple(moved(argument, result) for argument in node.args)
        node.kwargs = {name: moved(argument, result) for name, argument in node.kwargs.items()}


@as_lowering(lambda scalar, device: scalar.new_empty((), device=device))
def _by_value(scalar: ir.TensorBox, device: torch.device) -> Any:
    """The device kernels that use this read the CPU's buffer, and a launch copies a 0-dim one."""
    most_inlined_ops = 3  # A load and a cast, say. More are better done once, on the host.
    is_whole = all(not V.graph.get_buffer(name).get_size() for name in scalar.get_read_names())
    copy = lowering.clone(scalar)
    if not is_whole or copy.data.data.inner_fn_opcount().num_ops > most_inlined_ops:
        copy.realize()
    return ir.Pointwise.create(
        device=device, dtype=copy.get_dtype(), inner_fn=copy.make_loader(), ranges=[]
    )


def _flatten_arg_reduction(node: fx.Node) -> None:
    """Over several dimensions of an unknown device, Inductor counts in the order of memory."""
    if node.target not in (aten.argmax.default, aten.argmin.default):
        return
    source, *options = node.args
    assert isinstance(source, fx.Node)
    value = source.meta["val"]
    dim = options[0] if options else node.kwargs.get("dim")
    if dim is not None or not _device_of(value) or value.dim() < 2:
        return
    # The leading dimensions of size 1 keep the result's shape under keepdim.
    shape = [1] * (value.dim() - 1) + [-1]
    flat = node.graph.call_function(aten.reshape.default, (source, shape))
    flat.meta["val"] = value.reshape(shape)
    node.replace_input_with(source, flat)


def _copy_what_a_scatter_would_overwrite(node: fx.Node) -> None:
    """Inductor does `x.index_add(0, i, x)` in place, and then reads values that it has changed."""
    op: Any = node.target
    if not (_device_of(node.meta.get("val")) and _SCATTER.fullmatch(op.overloadpacket.__name__)):
        return
    target: Any = node.args[0]

    def kept(argument: fx.Node) -> fx.Node:
        value = argument.meta.get("val")
        if not isinstance(value, torch.Tensor):
            return argument
        if value.untyped_storage() is not target.meta["val"].untyped_storage():
            return argument
        copy = node.graph.call_function(_stored_copy, (argument,))
        copy.meta["val"] = value.clone()
        return copy

    node.args = (target, *fx.map_arg(node.args[1:], kept))


@as_lowering(torch.clone)
def _stored_copy(x: ir.TensorBox) -> Any:
    copy = lowering.clone(x)
    copy.realize()
    return copy


def _keep_returned_views(graph: fx.Graph) -> None:
    """A view of a changed input is rebuilt from the strides and offset of what the graph returns.

    Inductor would return a dense copy, unless the view's base is stored before it is viewed.
    """
    changed = {
        copy.args[1] for copy in graph.find_nodes(op="call_function", target=aten.copy_.default)
    }
    bases = {_base_of(node) for node in changed if isinstance(node, fx.Node)}
    for result in graph.output_node().all_input_nodes:
        view: Any = result
        if not _is_view(view) or not _device_of(view.meta["val"]) or _base_of(view) not in bases:
            continue
        while _is_view(view.args[0]):
            view = view.args[0]
        base = view.args[0]
        with graph.inserting_after(base):
            stored = graph.call_function(_storing_like(base.meta["val"]), (base,))
        stored.meta["val"] = base.meta["val"]
        view.replace_input_with(base, stored)


def _is_view(node: Any) -> bool:
    return is_aten(node.target) and bool(node.target.is_view)


def _base_of(node: Any) -> fx.Node:
    return _base_of(node.args[0]) if _is_view(node) else cast(fx.Node, node)


def _storing_like(example: torch.Tensor) -> Any:
    @as_lowering(lambda x: x)
    def stored(x: ir.TensorBox) -> Any:
        return ir.ExternKernel.require_exact_strides(x, example.stride())

    return stored


def _agree_with_meta_strides(node: fx.Node) -> None:
    """These ops keep channels-last, as on the CPU, though their meta functions say contiguous."""
    op: Any = node.target
    if not (is_aten(op) and _device_of(node.meta.get("val"))):
        return
    name = op.overloadpacket.__name__
    is_unbatched_pool = "_pool3d" in name and op in EAGER_OPS and _rank(node.args[0]) == 4
    if is_unbatched_pool or name in ("replication_pad2d_backward", "replication_pad3d_backward"):

        @as_lowering(op)
        def on_contiguous(*args: Any, **kwargs: Any) -> Any:
            dense = ir.ExternKernel.require_contiguous_strides
            args = tuple(dense(x) if isinstance(x, ir.IRNode) else x for x in args)
            return lowering.fallback_handler(op, add_to_fallback_set=False)(*args, **kwargs)

        node.target = on_contiguous


def _rank(node: Any) -> int:
    return int(node.meta["val"].dim())


def _recover_gelu(node: fx.Node) -> None:
    """GELU has been decomposed into erf(x / sqrt(2)) + 1. Our formula for that is faster."""

    def operand(result: Any, op: Any, *constants: float) -> Any:
        matches = isinstance(result, fx.Node) and result.target is op and not result.kwargs
        return result.args[0] if matches and result.args[1:] == constants else None

    scaled = operand(operand(node, aten.add.Tensor, 1), aten.erf.default)
    x = operand(scaled, aten.mul.Tensor, math.sqrt(0.5))
    if x and _device_of(x.meta["val"]) and x.meta["val"].dtype == torch.float32:
        node.target, node.args = _twice_ndtr, (x,)


@as_lowering(torch.erf)
def _twice_ndtr(x: ir.TensorBox) -> Any:
    return lowering.mul(lowering.make_pointwise(ops.ndtr)(x), 2)
