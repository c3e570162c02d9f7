"""Seeds and generators. The `random` check is about the numbers themselves."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from mapdevice_tools.conformance._checks.contract.feature import (
    Feature,
    delay,
    expect,
    expect_equal,
    filled,
    module_of,
)

# Each takes a tensor of halves and a generator. A backend has a kernel for each, and any of them
# may forget the generator.
_DRAWS: dict[str, Callable[[Tensor, torch.Generator | None], Tensor]] = {
    "uniform_": lambda x, it: x.uniform_(generator=it),
    "normal_": lambda x, it: x.normal_(generator=it),
    "random_": lambda x, it: x.random_(1000, generator=it),
    "exponential_": lambda x, it: x.exponential_(generator=it),
    "bernoulli": lambda x, it: torch.bernoulli(x, generator=it),
    "multinomial": lambda x, it: torch.multinomial(x, 99, True, generator=it),
    "randperm": lambda x, it: torch.randperm(len(x), generator=it, device=x.device),
}


def _draw(name: str, device: torch.device, generator: torch.Generator | None = None) -> Tensor:
    return _DRAWS[name](torch.full((1031,), 0.5).to(device), generator).cpu()


def _seeded(device: torch.device, seed: int = 1) -> torch.Generator:
    return torch.Generator(device).manual_seed(seed)


def _default_state(device: torch.device) -> tuple[Callable[[], Tensor], Callable[[Tensor], None]]:
    module = torch if device.type == "cpu" else module_of(device)
    return module.get_rng_state, module.set_rng_state


generators = Feature("generators", "07-random", _seeded)


@generators.promise
def repeat_from_a_seed(device: torch.device) -> None:
    """The same seed gives the same numbers, and the next call or another seed gives others."""
    for name in _DRAWS:
        generator = _seeded(device)
        first, second = _draw(name, device, generator), _draw(name, device, generator)
        expect_equal(_draw(name, device, _seeded(device)), first, f"{name} from the same seed")
        expect(not first.equal(second), f"Two calls of {name} give the same numbers.")
        # The CPU's own generator takes only a seed's low half.
        for seed in (2,) if device.type == "cpu" else (2, 2**32 + 1):
            other = _draw(name, device, _seeded(device, seed))
            expect(not first.equal(other), f"{name} gives the same for the seeds 1 and {seed}.")
    expect(_seeded(device, 2**40 + 5).initial_seed() == 2**40 + 5, "initial_seed is not the seed.")


@generators.promise
def leave_each_other_alone(device: torch.device) -> None:
    """`torch.manual_seed` sets the default generator, which a draw from another does not move."""
    for name in _DRAWS:
        torch.manual_seed(3)
        expected = _draw(name, device)
        torch.manual_seed(3)
        _draw(name, device, _seeded(device))
        if device.type != "cpu":
            torch.rand(5)
        expect_equal(_draw(name, device), expected, f"{name} from the default generator")


@generators.promise
def never_repeat_a_stretch(device: torch.device) -> None:
    """A call moves the generator past all the numbers that it has used."""
    generator = _seeded(device)
    first, second = (torch.rand(n, generator=generator, device=device).cpu() for n in (70_001, 999))
    # By chance, about four of the second's are among the first's.
    repeated = int(torch.isin(second, first).sum())
    expect(repeated < 100, f"{repeated} of a call's 999 numbers were also in the call before.")


@generators.promise
def restore_their_state(device: torch.device) -> None:
    """A state that was taken after some draws brings back the draws that followed it."""
    own = _seeded(device)
    for generator, (get, put) in [
        (own, (own.get_state, own.set_state)),
        (None, _default_state(device)),
    ]:
        _draw("normal_", device, generator)
        state = get()
        expected = _draw("normal_", device, generator)
        put(state)
        expect_equal(_draw("normal_", device, generator), expected, "A draw from a restored state")


@generators.promise
def are_read_at_the_call(device: torch.device) -> None:
    """A seed that is set later does not reach a kernel that is still queued."""
    generator, tensor = _seeded(device), filled(0, device, 1031)
    delay(device)
    tensor.uniform_(generator=generator)
    generator.manual_seed(2)
    expect_equal(tensor, _draw("uniform_", device, _seeded(device)), "A draw that was queued")


@generators.promise
def replay_dropout_in_a_checkpoint(device: torch.device) -> None:
    """A checkpoint's second forward pass drops the same elements as its first."""
    for is_reentrant in (False, True):
        leaf = filled(1, device).requires_grad_()
        result = checkpoint(lambda x: F.dropout(x, 0.5), leaf, use_reentrant=is_reentrant)
        result.sum().backward()
        assert leaf.grad is not None
        expect_equal(leaf.grad, result, "The gradient through dropout")
