"""With a card, CUDA's temporaries are counted and ours are not."""

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from mapdevice.disguise.cards import GPU

MIB = 2**20
CUBLAS = 32 * MIB if GPU.card.capability >= (9, 0) else 8 * MIB + 128 * 1024


@pytest.fixture(autouse=True)
def afresh():
    torch._C._cuda_clearCublasWorkspaces()
    torch.cuda.empty_cache()


def requested(what="current"):
    return torch.cuda.memory_stats()[f"requested_bytes.all.{what}"]


def transient(function):
    """The bytes that it held at its peak, beyond what it leaves."""
    torch.cuda.reset_peak_memory_stats()
    result = function()  # noqa: F841
    return requested("peak") - requested()


def test_the_context_is_not_free():
    free, total = torch.cuda.mem_get_info()
    assert (total, total - free) == (
        GPU.card.total_memory,
        GPU.card.context + torch.cuda.memory_reserved(),
    )


def test_cublas_has_a_workspace_for_each_thread_and_stream():
    x = torch.ones(8, 8, device="cuda", requires_grad=True)
    before = requested()
    for _ in range(2):
        x @ x
    assert requested() - before == CUBLAS
    torch.autograd.grad((x @ x).sum(), x)
    assert requested() - before == pytest.approx(2 * CUBLAS, abs=512)  # Autograd lets go late.
    with torch.cuda.stream(torch.cuda.Stream()):
        x @ x
    assert requested() - before == pytest.approx(3 * CUBLAS, abs=512)


def test_cublas_workspace_config(monkeypatch):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":16:8")
    x = torch.ones(8, 8, device="cuda")
    before = requested()
    x @ x
    assert requested() - before == 128 * 1024


def test_cudas_temporaries():
    x = torch.ones(512, 512, device="cuda")
    assert transient(lambda: x @ x.t()) == 0
    assert transient(lambda: x @ x[:1, :1].expand(512, 512)) == MIB
    assert transient(lambda: x.t().softmax(0)) == MIB
    mask, half = x.bool(), x.half()
    assert transient(mask.sum) == 2 * MIB
    assert transient(lambda: half.sum(dtype=torch.float32)) == 0


@pytest.mark.skipif("H100" not in GPU.card.name, reason="The figures were measured on an H100")
@pytest.mark.parametrize(
    ("shape", "dims", "size"),
    [
        ((1000, 768), 0, 0),
        ((1024, 768), 0, 6 * MIB),
        ((8, 256, 768), (0, 1), 12 * MIB),
        ((8, 256, 768), (0, 2), 0),
        ((4, 4096, 256), 1, 32 * MIB),
        ((2048, 1002), 0, 4104192),
        ((8192, 1001), 0, 2178176),
        ((50000, 30), -2, 188160),
        ((1024, 50304), 0, 154533888),
    ],
)
def test_a_long_sum_down_columns(shape, dims, size):
    x = torch.empty(shape, dtype=torch.bfloat16, device="cuda")
    assert transient(lambda: x.sum(dims)) == pytest.approx(size, abs=2048)
    assert transient(lambda: x.mean(dims)) == pytest.approx(size, abs=2048)
    assert transient(lambda: x.amax(dims)) == pytest.approx(size / 2, abs=2048)


@pytest.mark.parametrize(
    ("shape", "size"), [((8, 32000), 8249855), ((200, 8192), 32768255), ((2, 2**20), 21180927)]
)
def test_sorting_long_rows(shape, size):
    assert transient(torch.ones(shape, device="cuda").sort) == pytest.approx(size, rel=0.02)


def test_attention_in_plain_ops_marks_masked_scores():
    x = torch.ones(256, 4096, device="cuda")
    assert transient(lambda: torch._safe_softmax(x, 1)) == pytest.approx(MIB, abs=2048)


@pytest.mark.skipif(GPU.capability < (8, 0), reason="The card has no flash attention")
def test_flash_attentions_gradient_copies_its_result_too():
    x = torch.ones(4, 8, 512, 64, dtype=torch.bfloat16, device="cuda")
    inputs = [x.clone().requires_grad_() for _ in range(3)]
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        result = torch.nn.functional.scaled_dot_product_attention(*inputs, is_causal=True)
        held = transient(lambda: torch.autograd.grad(result, inputs, x))
    assert held == pytest.approx(8.13 * MIB, rel=0.01)


def test_our_own_temporaries():
    x = torch.randn(512, 512)
    on_device, before = x.cuda(), requested()
    assert transient(lambda: on_device.roll((1, 2), (0, 1))) == 0
    rolled = on_device.roll((1, 2), (0, 1))
    assert requested() - before == MIB
    assert torch.equal(rolled.cpu(), x.roll((1, 2), (0, 1)))
