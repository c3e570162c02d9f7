import pytest
import torch
from torch import fft

from support import assert_same, check_against_cpu, sample, to_device

aten = torch.ops.aten
OF_REAL = [fft.fftn, fft.ifftn, fft.rfftn, fft.ihfftn]
OF_COMPLEX = [fft.fftn, fft.ifftn, fft.irfftn, fft.hfftn]
TRANSFORMS = pytest.mark.parametrize(
    ("op", "dtype"),
    [(op, torch.float64) for op in OF_REAL] + [(op, torch.complex128) for op in OF_COMPLEX],
)
LAYOUTS = {
    "contiguous": lambda x: x,
    "permuted": lambda x: x.permute(2, 0, 3, 1),
    "sliced": lambda x: x[1:, :, ::2, 1:].conj(),
    "expanded": lambda x: x[:1, :, :, :1].expand(x.shape),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@TRANSFORMS
def test_values_gradients_and_strides(op, dtype, layout):
    x = layout(sample(3, 4, 5, 6, dtype=dtype)).requires_grad_()
    for dim, norm in [((3,), None), ((1,), "ortho"), ((2, 0), "forward"), ((1, 3, 0, 2), "ortho")]:
        check_against_cpu(lambda x, dim=dim, norm=norm: op(x, dim=dim, norm=norm), x)
        if torch.backends.mkl.is_available() and 0 not in x.stride():
            assert op(to_device(x), dim=dim).stride() == op(x, dim=dim).stride()


# Many signals for the pool, one for the library's threads, and the shortest.
@pytest.mark.parametrize("shape", [(701, 509), (3, 2**17), (1, 2**20), (3, 2)], ids=str)
@pytest.mark.parametrize("op", [fft.fft, fft.rfft, fft.irfft, fft.fft2])
def test_sizes_and_thread_counts(set_threads, op, shape):
    x = sample(*shape)
    expected = op(x, norm="ortho")
    for threads in (1, 2, 5):
        set_threads(threads)
        assert_same(op(to_device(x), norm="ortho"), expected)


def test_one_point():
    check_against_cpu(fft.fft2, sample(3, 1, 1))


def test_no_signals_fare_as_on_the_cpu():
    if torch.backends.mkl.is_available():
        with pytest.raises(RuntimeError, match="at least one signal"):
            fft.rfft(torch.empty(0, 8, device="mapdev"))
    else:
        check_against_cpu(fft.rfft, torch.empty(0, 8))


def test_out():
    def transform(x, out):
        return fft.fft(x, out=out[:, ::2]), out

    x = sample(3, 8, dtype=torch.complex64)
    check_against_cpu(transform, x, x.repeat(1, 2))


def test_a_spectrogram_and_back():
    x, window = sample(2, 1000, dtype=torch.float64), torch.hann_window(64, dtype=torch.float64)

    def spectrogram(x, window):
        return torch.stft(x, 64, window=window, return_complex=True)

    check_against_cpu(spectrogram, x.requires_grad_(), window)
    window = to_device(window)
    assert_same(torch.istft(spectrogram(to_device(x), window), 64, window=window, length=1000), x)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: fft.fft(x.half(), out=x.cfloat()), "to have half precision"),
        (lambda x: aten._fft_r2c(x.bfloat16(), [1], 0, True), "Unsupported dtype"),
        (lambda x: aten._fft_r2c(x, [], 0, True), "at least one dimension"),
        (lambda x: aten._fft_r2c(x, [2], 0, True), "out of range"),
        (lambda x: aten._fft_r2c(x, [1, -1], 0, True), "multiple times"),
        (lambda x: aten._fft_r2c(x[:0], [0], 0, True), "number of data points"),
        (lambda x: aten._fft_r2c(x, [1], 3, True), "normalization"),
        (lambda x: aten._fft_c2c(x, [1], 0, True), "expects a complex input"),
        (lambda x: aten._fft_c2r(x.cfloat(), [1], 0, 8), "needs 5 frequencies"),
        (lambda x: aten._fft_c2r(x.cfloat(), [1], 0, -1), "number of data points"),
    ],
)
def test_bad_arguments_raise_at_once(call, message):
    with pytest.raises((RuntimeError, IndexError), match=message):
        call(torch.ones(3, 4, device="mapdev"))


@pytest.mark.filterwarnings("ignore:ComplexHalf support is experimental")
@pytest.mark.parametrize("kind", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
@pytest.mark.parametrize("dims", ["", "2", "n"])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_half_precision_is_single_precision_rounded(kind, dims, mode):
    op, x = getattr(fft, kind + dims), sample(4, 9).half()
    expected = op(x.float())
    expected = expected.chalf() if expected.is_complex() else expected.half()
    with mode():
        out = torch.empty(0, dtype=expected.dtype, device="mapdev")
        assert_same([op(x.to("mapdev")), op(x.to("mapdev"), out=out)], [expected] * 2)


@pytest.mark.parametrize("length", [263, 4096])
def test_several_dimensions_outside_a_batch(length):
    """MKL corrupts the heap if it is given these whole, so the reference takes one at a time."""
    x = sample(2, length, 3, dtype=torch.complex128)
    partly = fft.ifft(fft.ifft(x, dim=0), dim=1)
    for _ in range(10):
        assert_same(fft.ifftn(x.to("mapdev"), dim=(0, 1)), partly)
        assert_same(fft.irfftn(x.to("mapdev")), fft.irfft(partly))
