"""Greedy text from a Llama of 360M parameters, which llama.cpp gets as a GGUF file.

It has the sizes of SmolLM2-360M and seeded weights, since no time depends on their values.
"""

import importlib
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy
import torch
from torch import Tensor

from benchmarks import networks
from benchmarks.workloads import Side, Sizes, Workload

# For each number of bits: GGUF's type, and how far the two sides' logits may then be apart.
_FORMATS = {16: ("BF16", 0.05), 8: ("Q8_0", 0.1), 4: ("Q4_0", 0.8)}


def _quantize(model: Any, bits: int) -> None:
    """As on a GPU. Each of the linear layers is quantised, the last one too, as in llama.cpp.

    Groups of 64 come to 4.5 bits for each weight, as Q4_0 does.
    """
    recipes = importlib.import_module("torchao.quantization")
    recipe = (
        recipes.Int8WeightOnlyConfig()
        if bits == 8
        else recipes.Int4WeightOnlyConfig(64, int4_packing_format="tile_packed_to_4d")
    )
    recipes.quantize_(model, recipe)


def _generate(model: Any, bits: int, ids: Tensor, count: int, side: Side) -> Callable[[], Any]:
    model, ids = model.to(side.device), ids.to(side.device)
    if bits < 16:
        _quantize(model, bits)
    options = {"min_new_tokens": count, "max_new_tokens": count, "pad_token_id": 0}
    options |= {"output_logits": True, "return_dict_in_generate": True}
    if side.compiles:  # On a GPU, transformers then compiles the step that decodes.
        torch.compiler.reset()
        model.generation_config.cache_implementation = "static"
    mask = torch.ones_like(ids)
    return lambda: model.generate(ids, attention_mask=mask, **options).logits[0][0]


def _write_gguf(model: Any, bits: int, file: Path) -> None:
    gguf, config = importlib.import_module("gguf"), model.config
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp rotates neighbouring features, and transformers a head's two halves.
            weight = (
                weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
            )
        kind = gguf.GGMLQuantizationType[_FORMATS[bits][0] if weight.ndim == 2 else "F32"]
        stored = gguf.quantize(weight.detach().float().numpy(), kind)
        writer.add_tensor(names.get_name(name, [".weight"]), stored, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _generate_in_llama_cpp(model: Any, bits: int, ids: Tensor, count: int) -> Callable[[], Any]:
    library, threads = importlib.import_module("llama_cpp"), torch.get_num_threads()
    with tempfile.TemporaryDirectory() as folder:
        _write_gguf(model, bits, file := Path(folder, "model.gguf"))
        llama = library.Llama(
            str(file), n_threads=threads, n_threads_batch=threads, use_mmap=False, verbose=False
        )

    def logits_after(tokens: list[int]) -> Any:
        llama.eval(tokens)
        return numpy.ctypeslib.as_array(library.llama_get_logits(llama.ctx), [llama.n_vocab()])

    def generate() -> Any:
        llama.reset()
        logits = first = logits_after(ids[0].tolist()).copy()
        for _ in range(count - 1):
            logits = logits_after([int(logits.argmax())])
        return first

    return generate


def _prepare(bits: int, prompt: int, count: int, side: Side) -> Callable[[], Any]:
    model = networks.llama_360m()
    ids = torch.randint(model.config.vocab_size, (1, prompt))
    if side.runtime:
        return _generate_in_llama_cpp(model, bits, ids, count)
    return _generate(model, bits, ids, count, side)


def llama(sizes: Sizes) -> list[Workload]:
    prompt, count = sizes(8, 64)
    return [
        Workload(
            f"{bits} bits, {count} tokens after {prompt}",
            partial(_prepare, bits, prompt, count),
            tolerance=tolerance,
        )
        for bits, (_, tolerance) in _FORMATS.items()
    ]
