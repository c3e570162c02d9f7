"""A backend whose kernels are right on OpInfo's own samples, and wrong on what programs give them.

The kinds of fault are those that users have reported of MPS, XPU and NPU backends: limits of size
and of index width, sums in half precision, caches with too short a key, and lost signs of zero.
Each is in an op that no other one's check calls.
"""

import math

import torch

import mapdevice  # noqa: F401

library = torch.library.Library("aten", "IMPL")
aten = torch.ops.aten


def replaces(name):
    """The fault gets the op's own CPU kernel, and CPU copies with the same strides."""
    op = getattr(aten, name.partition(".")[0])

    def register(fault):
        def kernel(first, *args, **kwargs):
            moved = (it.cpu() if isinstance(it, torch.Tensor) else it for it in (first, *args))
            result = fault(op, *moved, **kwargs)
            return result.to(first.device)

        library.impl(name, kernel, "PrivateUse1", allow_override=True)

    return register


def replaces_on_device(name):
    return lambda kernel: library.impl(name, kernel, "PrivateUse1", allow_override=True)


def spoilt(tensor, start, stop=None):
    flat = tensor.flatten().clone()
    flat[start:stop] = 0
    return flat.view(tensor.shape)


@replaces("log1p")
def has_a_grid_of_4096(op, x):
    return spoilt(op(x), 4096)


@replaces("erfc")
def drops_the_tail_of_its_unrolled_loop(op, x):
    return spoilt(op(x), x.numel() // 64 * 64) if x.numel() > 64 else op(x)


@replaces("exp2")
def counts_elements_in_16_bits(op, x):
    return op(x.flatten()[torch.arange(x.numel()) % 2**16].view(x.shape))


@replaces("atanh")
def loses_an_element_between_threads(op, x):
    threads = torch.get_num_threads()
    return spoilt(op(x), x.numel() // threads * threads) if x.numel() > 32768 else op(x)


@replaces("gather")
def narrows_its_indices(op, x, dim, index, sparse_grad=False):
    return op(x, dim, index % 2**16)


@replaces("argmax")
def returns_a_16_bit_index(op, x, dim=None, keepdim=False):
    return op(x, dim, keepdim).short().long()


@replaces("nansum")
def sums_in_half_precision(op, x, dim=None, keepdim=False, *, dtype=None):
    result = op(x, dim, keepdim, dtype=dtype)
    if x.dtype != torch.float16 or dtype or not x.ndim or x.numel() < 1000 * result.numel():
        return result
    dims = list(dim or range(x.ndim))
    rows = x.nan_to_num(0).movedim(dims, list(range(len(dims)))).reshape(-1, result.numel())
    return torch.from_numpy(rows.numpy().cumsum(0, dtype="float16")[-1]).view(result.shape)


@replaces("mv")
def stops_at_a_depth_of_256(op, a, b):
    return op(a[:, :256], b[:256])


@replaces("bmm")
def misreads_a_transposed_tile(op, a, b):
    is_tiled = min(a.shape[1:]) > 16 and not a.is_contiguous()
    return op(a.mT.reshape(a.shape) if is_tiled else a, b)


@replaces("addmv")
def leaves_rows_past_1024(op, x, a, b, *, beta=1, alpha=1):
    return spoilt(op(x, a, b, beta=beta, alpha=alpha), 1024)


@replaces("cumsum")
def forgets_the_carry_between_blocks(op, x, dim, *, dtype=None):
    blocks = x.split(1024, dim) if x.ndim and x.numel() else [x]
    return torch.cat([op(it, dim, dtype=dtype) for it in blocks], dim) if x.ndim else op(x, dim)


@replaces("_log_softmax_backward_data")
def sums_only_one_block_of_a_gradient(op, grad, output, dim, dtype):
    if not grad.ndim or grad.shape[dim] <= 2048:
        return op(grad, output, dim, dtype)
    return grad - output.exp() * grad.narrow(dim, 0, 2048).sum(dim, keepdim=True)


@replaces_on_device("avg_pool2d")
def ignores_the_offset_of_channels_last(x, *args):
    if x.ndim == 4 and not x.is_contiguous() and x.is_contiguous(memory_format=torch.channels_last):
        x = x.as_strided(x.shape, x.stride(), 0)
    return aten.avg_pool2d(x.cpu(), *args).to(x.device)


@replaces_on_device("log10.out")
def stores_a_whole_last_vector(x, *, out):
    is_vectorised = out.numel() > 64 and out.is_contiguous()
    out.resize_(x.shape).copy_(x.cpu().log10())
    if is_vectorised:
        out.as_strided((1,), (1,), out.storage_offset() + out.numel()).zero_()
    return out


@replaces("trunc")
def goes_through_integers(op, x):
    return op(x) + 0


@replaces("copysign.Tensor")
def takes_minus_zero_for_positive(op, x, sign):
    return op(x, sign + 0 if torch.is_tensor(sign) and sign.is_floating_point() else sign)


@replaces("roll")
def copies_by_adding_to_zeros(op, x, *args):
    return op(x, *args) + 0


@replaces_on_device("sub_.Tensor")
def negates_before_it_reads(x, other, *, alpha=1):
    if not isinstance(other, torch.Tensor):
        return x.add_(-other * alpha)
    x.cpu().sub_(other.cpu(), alpha=alpha)  # For its checks.
    return x.neg_().add_(other, alpha=alpha).neg_()


@replaces_on_device("hypot.out")
def uses_its_output_as_scratch(x, y, *, out):
    out.resize_(torch.broadcast_shapes(x.shape, y.shape)).copy_(x)
    return out.copy_(torch.hypot(out.cpu(), y.cpu()))


@replaces_on_device("atan2_")
def does_not_look_for_overlap(x, y):
    if x.data_ptr() == y.data_ptr() + x.itemsize:
        x.view(-1)[0].copy_(x.view(-1)[0].atan2(y.view(-1)[0]))
        return x.view(-1)[1:].copy_(x.view(-1)[1:].atan2(y.view(-1)[1:]))
    return x.copy_(x.cpu().atan2_(y.cpu()))


@replaces("baddbmm")
def multiplies_by_a_beta_of_zero(op, x, a, b, *, beta=1, alpha=1):
    return op(x, a, b, beta=beta, alpha=alpha) + (x * 0 if beta == 0 else 0)


@replaces("remainder.Tensor")
def divides_integers_as_floats(op, x, y):
    is_integral = torch.is_tensor(y) and x.dtype == y.dtype == torch.int64
    return op(x.float(), y.float()).long() if is_integral else op(x, y)


@replaces("var.correction")
def takes_one_pass(op, x, dim=None, *, correction=None, keepdim=False):
    result = op(x, dim, correction=correction, keepdim=keepdim)
    if x.dtype != torch.float32 or x.numel() <= result.numel() or x.mean().abs() < 20:
        return result
    squares, mean = (it.mean(dim, keepdim) for it in (x * x, x))
    return squares - mean * mean


@replaces("_softmax")
def does_not_subtract_the_maximum(op, x, dim, half_to_float):
    powers = x.float().exp()
    return (powers / powers.sum(dim, keepdim=True)).to(x.dtype) if x.numel() else x


@replaces("round")
def rounds_halves_away_from_zero(op, x):
    return (
        (x.float().abs() + 0.5).floor().copysign(x).to(x.dtype)
        if x.dtype == torch.float32
        else op(x)
    )


@replaces("fmod.Tensor")
def indexes_four_dimensions(op, x, y):
    result = op(x, y)
    return spoilt(result, math.prod(result.shape[-4:]))


PACKED, RESULTS, GRAPHS = {}, {}, {}


@replaces_on_device("leaky_relu")
def binds_its_scalar_once(x, slope=0.01):
    if GRAPHS.get("input") is not x:
        GRAPHS.update(input=x, slope=slope)
    return aten.leaky_relu(x.cpu(), GRAPHS["slope"]).to(x.device)


@replaces_on_device("dot")
def packs_a_weight_once(x, weight):
    if PACKED.get("weight") is not weight:
        PACKED.update(weight=weight, packed=weight.cpu())
    return torch.dot(x.cpu(), PACKED["packed"]).to(x.device)


@replaces_on_device("sinc")
def returns_one_buffer_each_time(x):
    result = x.cpu().sinc()
    buffer = RESULTS.setdefault((result.shape, result.dtype), result.to(x.device))
    return buffer.copy_(result).detach()


@replaces("avg_pool3d")
def is_wrong_in_a_dtype_that_the_cpu_lacks(op, x, *args):
    return op(x.double(), *args).to(x.dtype) * (1.1 if x.dtype == torch.float16 else 1)


@replaces_on_device("native_batch_norm")
def declares_statistics_and_gets_them_wrong(x, weight, bias, mean, variance, is_training, *rest):
    """Outside training the CPU returns none."""
    statistics = () if mean is None else (mean, variance)
    result, mean, scale = aten._native_batch_norm_legit(
        x, weight, bias, *statistics, is_training, *rest
    )
    return result, mean if is_training else mean + 1, scale


@replaces_on_device("native_group_norm_backward")
def needs_the_inputs_gradient_for_the_weights(*args):
    *args, wanted = (it.cpu() if isinstance(it, torch.Tensor) else it for it in args)
    results = aten.native_group_norm_backward(*args, wanted)
    return tuple(it if it is None else it.to("mapdev") * wanted[0] for it in results)


@replaces_on_device("mish_backward")
def reads_a_repeated_gradient_once(grad, x):
    read = grad.cpu() if any(grad.stride()) else spoilt(grad.cpu(), 1)
    return aten.mish_backward(read, x.cpu()).to(x.device)


@replaces("nextafter")
def takes_the_first_arguments_strides_for_both(op, x, y):
    is_dense = y.shape == x.shape and y.ndim > 1 and y.mT.is_contiguous()
    return op(x, y.as_strided(x.shape, x.stride()) if is_dense and x.is_contiguous() else y)


@replaces("logcumsumexp")
def reaches_only_the_last_four_dimensions(op, x, dim):
    return op(x, max(dim % max(x.ndim, 1), x.ndim - 4))


@replaces_on_device("digamma")
def has_no_device_guard(x):
    is_current = x.device.index == torch.mapdev.current_device()
    return x.cpu().digamma().to(x.device) if is_current else torch.zeros_like(x)
