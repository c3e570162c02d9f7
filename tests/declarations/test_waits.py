"""Each op that ops.yaml marks with `waits` can really wait. test_accesses.py asks the reverse."""

import types

import pytest
import torch
import waiting
from torch.utils._pytree import tree_map_only

from mapdevice_tools._ops import LAYOUTS

pytestmark = pytest.mark.filterwarnings("ignore")
aten = torch.ops.aten


@pytest.fixture(scope="module")
def given():
    square, counts = torch.eye(4) + 0.5, torch.tensor([1, 3])
    tensors = {
        "square": square,
        "counts": counts,
        "mask": torch.tensor([[True, False], [True, True]]),
        "scores": torch.randn(4, 2, 3).log_softmax(2),
        "labels": torch.tensor([[1, 1, 2], [2, 1, 1]]),
        "csr": square.to_sparse_csr(),
        "csc": square.to_sparse_csc(),
        "coalesced": square.to_sparse(),
        "coo": torch.sparse_coo_tensor([[0, 0, 1], [1, 1, 2]], [0.1, 0.2, 0.3], (4, 4)),
    }
    return types.SimpleNamespace(**tree_map_only(torch.Tensor, torch.Tensor.mapdev, tensors))


def ctc_backward(op, it):
    lengths = it.counts + 1, it.counts.clamp(max=1)
    loss, alphas = it.square[0, :2], it.square.new_zeros(2, 4, 3)
    return op(loss, it.scores, it.labels, *lengths, loss, alphas, 0)


def conversions(operand):
    blocks = {"_to_sparse_bsr": [[2, 2]], "_to_sparse_bsc": [[2, 2]]}
    names = ["_to_sparse_csr", "_to_sparse_csc", *blocks]
    return {n: lambda op, it, n=n: op(getattr(it, operand), *blocks.get(n, [])) for n in names}


# How to make each wait, where one operand is not enough.
CALLS = {
    "dense": conversions("square")
    | {
        "_copy_from": lambda op, it: op(it.square, torch.empty(4, 4)),
        "_copy_from_and_resize": lambda op, it: op(it.square, torch.empty(0)),
        "_ctc_loss": lambda op, it: op(it.scores, it.labels, it.counts + 1, it.counts.clamp(max=1)),
        "_ctc_loss_backward": ctc_backward,
        "_histogramdd_bin_edges": lambda op, it: op(it.square, [2] * 4),
        "_histogramdd_from_bin_cts": lambda op, it: op(it.square, [2] * 4),
        "_index_put_impl": lambda op, it: op(
            it.square[:2, :2].clone(), [it.mask], it.square[0, :3]
        ),
        "_nested_tensor_from_mask": lambda op, it: op(it.scores[:2], it.mask),
        "_nested_tensor_from_mask_left_aligned": lambda op, it: op(it.scores[:2], it.mask),
        "_padded_dense_to_jagged_forward": lambda op, it: op(it.scores[:1], [it.counts - 1]),
        "_spdiags": lambda op, it: op(it.square[:2], it.counts, [4, 4]),
        "_validate_compressed_sparse_indices": lambda op, it: op(
            True, it.csr.crow_indices(), it.csr.col_indices(), 4, 4, 16
        ),
        "bincount": lambda op, it: op(it.counts),
        "equal": lambda op, it: op(it.square, it.square + 1),
        "index": lambda op, it: op(it.square[:2, :2], [it.mask]),
        "index_fill": lambda op, it: op(it.square.clone(), 0, it.counts, it.square[0, 0]),
        "linalg_lstsq": lambda op, it: op(it.square, it.square),
        "masked_select": lambda op, it: op(it.square[:2, :2], it.mask),
        "normal": lambda op, it: op(it.square, it.square),
        "repeat_interleave": lambda op, it: op(it.counts),
        "segment_reduce": lambda op, it: op(it.square, "sum", lengths=it.counts),
        "unique_dim": lambda op, it: op(it.square, 0),
        "unique_dim_consecutive": lambda op, it: op(it.square, 0),
    },
    "sparse_coo": conversions("coo")
    | dict.fromkeys(["add", "sub", "mul"], lambda op, it: op(it.coalesced, it.coalesced))
    | dict.fromkeys(
        ["_sparse_softmax", "_sparse_log_softmax"], lambda op, it: op.default(it.coo, 0, False)
    )
    | dict.fromkeys(
        ["_sparse_softmax_backward_data", "_sparse_log_softmax_backward_data"],
        lambda op, it: op(it.coo, it.coo, 0, it.coo),
    )
    | dict.fromkeys(["floor_divide", "pow"], lambda op, it: op(it.coo, 2))
    | {
        "_sparse_mask_projection": lambda op, it: op(it.coo, it.coo),
        "_sparse_sum_backward": lambda op, it: op(it.square[0], it.coo, [0]),
        "_to_sparse": lambda op, it: op(it.coo, layout=torch.sparse_csr),
        "_sparse_sparse_matmul": lambda op, it: op(it.coo, it.coo),
        "hspmm": lambda op, it: op(it.coo, it.square),
        "index_select": lambda op, it: op(it.coo, 0, it.counts),
        "div": lambda op, it: op(it.coo, 2, rounding_mode="floor"),
        "narrow_copy": lambda op, it: op(it.coo, 0, 0, 1),
        "norm": lambda op, it: op(it.coo, 2, []),
        "sparse_mask": lambda op, it: op(it.coo.clone(), it.coo),
        "sum": lambda op, it: op(it.coo, [0]),
        "threshold_backward": lambda op, it: op(it.coo, it.coo, 0),
    },
    "sparse_compressed": conversions("csr")
    | dict.fromkeys(["add", "mul"], lambda op, it: op(it.csr, it.csr.clone()))
    | dict.fromkeys(["select", "select_copy"], lambda op, it: op(it.csr, 0, 1))
    | dict.fromkeys(
        ["sum", "_sparse_csr_sum", "_sparse_csr_prod"], lambda op, it: op(it.csr, [0], True)
    )
    | {
        "_to_sparse": lambda op, it: op(it.csr, layout=torch.sparse_bsr, blocksize=[2, 2]),
        "_to_sparse_csr": lambda op, it: op(it.csc),
        "sparse_mask": lambda op, it: op(it.square, it.csr),
    },
}


def packets(layout):
    """The forms of one op, in place and out of place, share their code."""
    names = {it.removeprefix("aten::").partition(".")[0] for it in waiting.marked(layout)}
    return {name.removesuffix("_"): name for name in sorted(names, reverse=True)}


def waits(layout, name, packet, given, audit):
    operand = {"dense": given.square, "sparse_coo": given.coo}.get(layout, given.csr)
    call = CALLS[layout].get(name, lambda op, it: op(operand))
    with audit() as found:
        call(getattr(aten, packet), given)
    return bool(found.waits)


@pytest.mark.parametrize(
    ("layout", "name", "packet"), [(it, *names) for it in LAYOUTS for names in packets(it).items()]
)
def test_an_op_that_is_marked_can_wait(layout, name, packet, given, audit):
    assert waits(layout, name, packet, given, audit)


def test_a_wrong_mark_is_found_either_way(given, audit, monkeypatch):
    assert not waits("dense", "exp", "exp", given, audit)

    with audit() as found:
        given.square.nonzero()
    assert waiting.unmarked(found.waits) == set()
    without_it = waiting.marked("dense") - {"aten::nonzero"}
    monkeypatch.setattr(waiting, "marked", lambda layout: without_it)
    assert waiting.unmarked(found.waits) == {"aten::nonzero"}
