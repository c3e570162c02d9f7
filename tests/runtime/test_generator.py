"""Seeds and states. The distributions have tests of their own."""

import io
import struct

import pytest
import torch


def draw(device="mapdev", **options):
    return torch.rand(8, device=device, **options).tolist()


def test_the_state_is_the_seed_then_the_offset():
    torch.manual_seed(2**63 + 5)
    assert struct.unpack("<QQ", bytes(torch.mapdev.get_rng_state())) == (2**63 + 5, 0)
    draw()
    offset = torch.mapdev.default_generators[0].get_offset()
    assert offset > 0
    assert struct.unpack("<QQ", bytes(torch.mapdev.get_rng_state())) == (2**63 + 5, offset)


def test_a_saved_state_replays_the_draws():
    draw()
    file = io.BytesIO()
    torch.save(torch.mapdev.get_rng_state_all(), file)
    expected = draw(), draw("mapdev:1")
    file.seek(0)
    torch.mapdev.set_rng_state_all(torch.load(file))
    assert (draw(), draw("mapdev:1")) == expected


def test_generators_are_independent():
    cpu_state = torch.get_rng_state()
    first = draw()
    assert draw(generator=torch.Generator("mapdev").manual_seed(0)) == first
    assert draw("mapdev:1") == first
    assert torch.equal(torch.get_rng_state(), cpu_state)
    with torch.random.fork_rng(device_type="mapdev", devices=[0]):
        inside = draw()
    assert draw() == inside != first


def test_seeding_one_device_or_all():
    torch.mapdev.manual_seed(7)
    assert [g.initial_seed() for g in torch.mapdev.default_generators] == [7, 0]
    torch.mapdev.seed_all()
    assert {g.initial_seed() for g in torch.mapdev.default_generators} == {
        torch.mapdev.initial_seed()
    }
    assert torch.mapdev.initial_seed() not in (0, 7)


def test_a_bad_state_or_generator_is_refused():
    before = torch.mapdev.get_rng_state()
    with pytest.raises(RuntimeError, match="wrong size"):
        torch.mapdev.set_rng_state(torch.get_rng_state())
    with pytest.raises(RuntimeError, match="multiple of 4"):
        torch.mapdev.set_rng_state(torch.ones(16, dtype=torch.uint8))
    with pytest.raises(TypeError, match="ByteTensor"):
        torch.mapdev.set_rng_state(before.to("mapdev"))
    with pytest.raises(RuntimeError, match="Expected a 'mapdev' device type for generator"):
        draw(generator=torch.Generator())
    assert torch.equal(torch.mapdev.get_rng_state(), before)
