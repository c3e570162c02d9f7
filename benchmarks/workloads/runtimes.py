"""Published models in float32, which ONNX Runtime and OpenVINO get through PyTorch's exporter."""

import importlib
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks import networks
from benchmarks.networks import Model
from benchmarks.workloads import Side, Sizes, Workload, models


def _onnxruntime(library: Any, file: Path, array: Any) -> Callable[[], Any]:
    options = library.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = library.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    inputs = {session.get_inputs()[0].name: array}
    return lambda: session.run(None, inputs)[0]


def _openvino(library: Any, file: Path, array: Any) -> Callable[[], Any]:
    options = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "INFERENCE_PRECISION_HINT": "f32",  # Left alone, it takes bfloat16 where it can.
    }
    request = library.Core().compile_model(file, "CPU", options).create_infer_request()
    return lambda: request.infer(array, share_inputs=True, share_outputs=True)[0]


def _prepare(make: Callable[[], Model], side: Side) -> Callable[[], Any]:
    if not side.runtime:
        return models.inference(make, side)
    model = make()
    load = {"onnxruntime": _onnxruntime, "openvino": _openvino}[side.runtime]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model.onnx")
        torch.onnx.export(
            model.module.eval(), (model.input,), file, external_data=False, verbose=False
        )
        return load(importlib.import_module(side.runtime), file, model.input.numpy())


def published(sizes: Sizes) -> list[Workload]:
    shapes: list[tuple[str, Callable[..., Model], list[int]]] = [
        ("all-MiniLM-L6-v2", networks.minilm, sizes(8, 128)),
        ("ResNet-50", networks.resnet50, sizes(4, 224)),
        ("DINOv2-small", networks.dinov2, sizes(2, 224)),
    ]
    return [
        Workload(f"{name}, {' x '.join(map(str, shape))}", partial(_prepare, partial(make, *shape)))
        for name, make, shape in shapes
    ]
