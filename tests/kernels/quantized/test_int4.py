"""CUDA's weights of 4-bit integers, against their definition."""

import pytest
import torch

from support import assert_same, sample


def tiles_of(codes, inner):
    return torch._convert_weight_to_int4pack(
        (codes[:, ::2] << 4 | codes[:, 1::2]).to("mapdev"), inner
    )


def test_the_tiles_are_cudas():
    """In int4mm.cu, thread 4 * row + t holds the pairs t, t + 4, t + 8 and t + 12 of 32 codes."""
    codes = torch.randint(16, (13, 128), dtype=torch.uint8)
    tiles = tiles_of(codes, 4).cpu()
    assert tiles.shape == (2, 2, 32, 2)
    for row, tile, t, word in [(0, 0, 0, 0), (12, 1, 3, 0), (5, 1, 2, 1)]:
        mine = codes[row, 64 * tile + 32 * word + 2 * t :].tolist()
        nibbles = [mine[8 * i + odd] for odd in (0, 1) for i in range(4)]
        found = tiles[row // 8, tile, 4 * (row % 8) + t, word].item() % 2**32
        assert found == sum(it << 4 * i for i, it in enumerate(nibbles))


def on_the_cpu(x, codes, group, pairs):
    packed = torch._convert_weight_to_int4pack_for_cpu(codes.int(), 1)
    return torch._weight_int4pack_mm_for_cpu(x, packed, group, pairs)


@pytest.mark.parametrize(
    ("rows", "inner", "group"),
    [(1, 8, 128), (5, 2, 32), (70, 4, 256), (0, 8, 64), (2, 8, 32), (31, 2, 64)],
)
def test_the_product(rows, inner, group):
    """The CPU takes only multiples of 16 columns, and here the last panel is short."""
    codes = torch.randint(16, (144, 512), dtype=torch.uint8)
    x = sample(rows, 512, dtype=torch.bfloat16)
    pairs = sample(512 // group, 144, 2, dtype=torch.bfloat16)
    ours = x.to("mapdev"), tiles_of(codes[:136], inner), group, pairs[:, :136].to("mapdev")
    expected = on_the_cpu(x, codes, group, pairs)[:, :136]
    assert_same(torch._weight_int4pack_mm(*ours), expected, rtol=2**-7, atol=1e-3)


@pytest.mark.parametrize("value", [torch.inf, torch.nan, 2e38, 1e-30])
def test_an_extreme_input(value):
    codes, pairs = torch.randint(16, (32, 64), dtype=torch.uint8), torch.full((2, 32, 2), 1 / 32)
    x, pairs = torch.zeros(2, 64, dtype=torch.bfloat16), pairs.bfloat16()
    x[1, 30] = value
    got = torch._weight_int4pack_mm(x.to("mapdev"), tiles_of(codes, 2), 32, pairs.to("mapdev"))
    assert_same(got, on_the_cpu(x, codes, 32, pairs), rtol=2**-7, atol=0)


@pytest.mark.parametrize("spread", [0, 3, 20])
def test_no_input_is_rounded_however_small_beside_the_others(spread):
    """Each column picks one input, so it must get that very number."""
    x = (sample(3, 256) * (spread * sample(3, 256, seed=1)).exp2()).bfloat16()
    x[0, :3] = torch.tensor([255 * 2.0**40, -255 * 2.0**40, 0])
    tiles = tiles_of(8 + torch.eye(256, dtype=torch.uint8), 8)
    pairs = torch.tensor([1.0, 0.0]).expand(4, 256, 2).to("mapdev", torch.bfloat16)
    assert_same(torch._weight_int4pack_mm(x.to("mapdev"), tiles, 64, pairs), x, rtol=0, atol=0)


@pytest.mark.parametrize(("code", "zero"), [(8, 0), (7, 0.013)])
def test_a_large_input_adds_nothing_through_a_weight_of_zero(code, zero):
    x, codes = torch.full((2, 64), 0.01).bfloat16(), torch.full((32, 64), 10, dtype=torch.uint8)
    x[:, 5], codes[:, 5] = 1e6, code
    pairs = torch.tensor([0.013, zero]).bfloat16().repeat(1, 32, 1)
    got = torch._weight_int4pack_mm(x.to("mapdev"), tiles_of(codes, 2), 64, pairs.to("mapdev"))
    assert_same(got, on_the_cpu(x, codes, 64, pairs), rtol=2**-7, atol=0)


def test_an_infinite_scale_gives_nan_where_it_meets_a_zero():
    x, codes = torch.ones(2, 64).bfloat16(), torch.full((32, 64), 9, dtype=torch.uint8)
    x[1, 7], codes[3, 20] = 0, 8
    pairs = torch.tensor([torch.inf, 0]).bfloat16().repeat(1, 32, 1)
    expected = torch.full((2, 32), torch.inf, dtype=torch.bfloat16)
    expected[1] = expected[:, 3] = torch.nan
    got = torch._weight_int4pack_mm(x.to("mapdev"), tiles_of(codes, 2), 64, pairs.to("mapdev"))
    assert_same(got, expected)


@pytest.mark.parametrize("rows", [1, 3, 9])
def test_packed_codes_and_scales_follow_their_sources(rows):
    x = sample(rows, 1024, dtype=torch.bfloat16).round()
    x[:, 900:] = 0  # As torchao pads it.
    codes, pairs = torch.randint(16, (136, 1024)), torch.randint(-2, 3, (32, 136, 2))
    tiles, ours = tiles_of(codes.byte(), 8), pairs.bfloat16().to("mapdev")
    for change in (lambda: ours.copy_(pairs.neg_()), lambda: (tiles.zero_(), codes.zero_()), int):
        scales, zeros = pairs.permute(2, 1, 0).repeat_interleave(32, 2)
        expected = (x.double() @ ((codes - 8) * scales + zeros).double().T).bfloat16()
        for _ in range(6):
            got = torch._weight_int4pack_mm(x.to("mapdev"), tiles, 32, ours)
            assert_same(got, expected, rtol=0, atol=0)
        change()


def test_a_weight_that_is_not_a_number_shows_through_an_input_of_zero():
    x, pairs = torch.zeros(1, 1024), torch.ones(32, 136, 2)
    pairs[-1, 5, 0] = torch.nan
    x, pairs = x.to("mapdev", torch.bfloat16), pairs.to("mapdev", torch.bfloat16)
    tiles = tiles_of(torch.zeros(136, 1024, dtype=torch.uint8), 8)
    for _ in range(6):
        assert torch._weight_int4pack_mm(x, tiles, 32, pairs).cpu().isnan().nonzero().tolist() == [
            [0, 5]
        ]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize(("rows", "depth", "block"), [(1, 2240, 64), (4, 96, 32), (11, 512, 256)])
def test_codes_with_a_table(rows, depth, block, dtype):
    """bitsandbytes' format, whose weights are rounded to the input's dtype."""
    codes, table = torch.randint(256, (67 * depth // 2,)), sample(16)
    scales, bias = sample(67 * depth // block, seed=1), sample(67, dtype=dtype)
    x, values = sample(rows, depth, dtype=dtype), table[torch.stack([codes // 16, codes % 16], 1)]
    weight = (values.view(-1, block) * scales[:, None]).to(dtype).view(67, depth)
    there = [it.to("mapdev") for it in (x, codes.byte(), scales, table)]
    got = torch.ops.mapdev.multiply_blocks(*there, block, 67, bias.to("mapdev"))
    expected = (x.double() @ weight.double().T + bias).to(dtype)
    assert_same(got, expected, rtol=torch.finfo(dtype).eps, atol=1e-4)


def test_sizes_that_do_not_fit_are_refused():
    tiles = tiles_of(torch.zeros(8, 64, dtype=torch.uint8), 2)
    x = torch.zeros(1, 128, dtype=torch.bfloat16, device="mapdev")
    with pytest.raises(RuntimeError, match="depth of 128"):
        torch._weight_int4pack_mm(x, tiles, 32, x.new_zeros(4, 8, 2))
    with pytest.raises(RuntimeError, match=r"size \(2, 8, 2\)"):
        torch._weight_int4pack_mm(x[:, :64], tiles, 32, x.new_zeros(1, 8, 2))
