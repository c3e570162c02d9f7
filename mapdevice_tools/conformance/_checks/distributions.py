"""The check of random ops: a device's numbers must be distributed as the CPU's are."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from mapdevice_tools.conformance._checks.closeness import TOLERANCES
from mapdevice_tools.conformance._checks.sampling import Sampling
from mapdevice_tools.conformance._checks.trial import MismatchError, Trial

DRAWS = 60_000
# The chance that one test of a correct generator fails.
SIGNIFICANCE = 1e-9
# A value that is drawn more often than this is no rare event.
FREQUENT = 30

# Takes a vector of ones, which gives the device and dtype, and returns independent numbers.
Draw = Callable[[Tensor], Tensor]


def _by_channel(dropout: Callable[..., Tensor], ndim: int) -> list[Draw]:
    def drop(x: Tensor) -> Tensor:
        return dropout(x.view(4, -1, *[1] * (ndim - 2)), 0.3, True)

    def with_gradient(x: Tensor) -> Tensor:
        """It has two values, or four if the backward pass drops other elements."""
        result = drop(x.requires_grad_()).flatten()
        return result.detach() + 3 * torch.autograd.grad(result.sum(), x)[0]

    return [drop, lambda x: with_gradient(x) if x.is_floating_point() else drop(x)]


def _multinomial(x: Tensor, count: int, replacement: bool) -> Tensor:
    weights = x.view(-1, 4) * torch.tensor([1, 2, 0, 5], dtype=x.dtype).to(x.device)
    return torch.multinomial(weights, count, replacement)[:, -1]


def _tokens(x: Tensor, rows: int, count: int) -> Tensor:
    """As after a top-k filter: a large vocabulary, in which a few words have any weight."""
    weights = torch.zeros(rows, 33_000, dtype=x.dtype)
    weights[:, [5, 4099, 17_000, 32_999]] = torch.tensor([0.125, 0.25, 0.125, 0.5], dtype=x.dtype)
    return torch.multinomial(weights.to(x.device), count, replacement=count > 1)


# By OpInfo's name.
OPS: dict[str, list[Draw]] = {
    "bernoulli": [lambda x: torch.bernoulli(x * 0.25), lambda x: x.bernoulli_(0.75)],
    "cauchy": [lambda x: x.cauchy_(1, 2)],
    "exponential": [lambda x: x.exponential_(0.5)],
    "geometric": [lambda x: x.geometric_(0.3)],
    "log_normal": [lambda x: x.log_normal_(0.5, 0.75)],
    "multinomial": [
        lambda x: _multinomial(x, 2, True),
        lambda x: _multinomial(x, 2, False),
        lambda x: _tokens(x, 1, DRAWS),
        lambda x: _tokens(x, 400, 1),
        lambda x: torch.multinomial(x.view(-1, 4), 3, False).sum(1),  # A repeat gives another sum.
    ],
    "normal": [lambda x: torch.normal(x, x * 2), lambda x: torch.normal(x, 3.0)],
    "normal.in_place": [lambda x: x.normal_(1, 2), lambda x: x[::2].normal_()],
    "normal.number_mean": [lambda x: torch.normal(1.0, x * 2)],
    "rand_like": [torch.rand_like],
    "randint": [lambda x: torch.randint(3, 90, x.shape, dtype=x.dtype, device=x.device)],
    "randint_like": [lambda x: torch.randint_like(x, 7)],
    "randn": [lambda x: torch.randn(x.shape, dtype=x.dtype, device=x.device)],
    "randn_like": [torch.randn_like],
    "uniform": [lambda x: x.uniform_(-1, 3)],
    "nn.functional.rrelu": [lambda x: F.rrelu(-x, 0.125, 0.75, training=True)],
    "nn.functional.dropout": _by_channel(F.dropout, 2),
    "nn.functional.dropout2d": _by_channel(F.dropout2d, 4),
    "nn.functional.dropout3d": _by_channel(F.dropout3d, 5),
    "nn.functional.alpha_dropout": _by_channel(F.alpha_dropout, 2),
    "nn.functional.feature_alpha_dropout.with_train": _by_channel(F.feature_alpha_dropout, 4),
}

# Random ops that OpInfo lacks. Their samplers change method with the size of a parameter.
OTHERS: dict[str, list[Draw]] = {
    "distributions.binomial": [
        lambda x: torch.binomial(x * 9, x * 0.25),
        lambda x: torch.binomial(x * 500, x * 0.75),
    ],
    "distributions.dirichlet": [
        lambda x: torch.distributions.Dirichlet(x.view(-1, 3) * 0.5).sample()[:, 0]
    ],
    "distributions.gamma": [
        lambda x: torch.distributions.Gamma(x * 0.25, x).sample(),
        lambda x: torch.distributions.Gamma(x * 6, x).sample(),
    ],
    "distributions.poisson": [lambda x: torch.poisson(x * 2.5), lambda x: torch.poisson(x * 90)],
    "distributions.random_": [lambda x: x.random_(), lambda x: x.random_(-5, 1000)],
    "distributions.randperm": [lambda x: torch.randperm(len(x), dtype=x.dtype, device=x.device)],
}


def distribution_trials(name: str, dtype: torch.dtype, sampling: Sampling) -> Iterator[Trial]:
    for number, draw in enumerate((OPS | OTHERS)[name]):
        yield Statistics(str(number), draw, (torch.ones(DRAWS, dtype=dtype),), seed=sampling.seed)


@dataclass
class Statistics(Trial):
    seed: int = 0

    def run(self, device: str) -> None:
        first, second = self._draw(device, self.seed, calls=2)
        if not torch.equal(first, self._draw(device, self.seed)[0]):
            raise MismatchError("The same seed gives different numbers.")
        rounding = TOLERANCES.get(self.args[0].dtype, (0, 0))[0]
        cpus = self._draw("cpu", self.seed + 1)[0]
        _check_support(first, cpus, rounding)
        _check_distribution(first, cpus, rounding)
        _check_independence("Neighbouring elements", first[1:], first[:-1])
        _check_independence("Successive calls", first, second)
        _check_independence("Successive seeds", first, self._draw(device, self.seed + 1)[0])

    def _draw(self, device: str, seed: int, calls: int = 1) -> list[Tensor]:
        # torch.manual_seed calls into every backend, so the CPU's reference must do without it.
        (torch.default_generator if device == "cpu" else torch).manual_seed(seed)
        results = [self.function(*self.arguments(device)[0]).cpu() for _ in range(calls)]
        return [
            (torch.view_as_real(r) if r.is_complex() else r).double().flatten() for r in results
        ]


def _check_support(ours: Tensor, cpus: Tensor, rounding: float) -> None:
    """Finds impossible numbers, which may be too few to shift the distribution."""
    # A heavy tail overflows half precision now and then.
    if ours.isnan().any() or ours.isinf().sum() > FREQUENT + 2 * cpus.isinf().sum():
        raise MismatchError("Some of the numbers are not finite.")
    for sign in (1, -1):
        # An extreme that the CPU draws often is a bound.
        extreme, beyond = (sign * cpus).max(), (sign * ours).max()
        if (
            sign * cpus == extreme
        ).sum() > FREQUENT and beyond > extreme + rounding * extreme.abs():
            raise MismatchError(
                f"A number is {sign * beyond:g}, past the CPU's {sign * extreme:g}."
            )
    values, counts = cpus.unique(return_counts=True)
    if len(values) <= 16 and counts.min() > FREQUENT:
        gaps = (ours[:, None] - values).abs().amin(1)
        if (strays := ours[gaps > 4 * rounding * ours.abs()]).numel():
            raise MismatchError(
                f"A number is {strays[0]:g}, and the CPU draws only {values.tolist()}."
            )
    permutation = torch.arange(len(cpus), dtype=cpus.dtype)
    if cpus.sort().values.equal(permutation) and not ours.sort().values.equal(permutation):
        raise MismatchError("The numbers are not a permutation.")


def _check_distribution(ours: Tensor, cpus: Tensor, rounding: float) -> None:
    """The two-sample Kolmogorov-Smirnov test."""
    ours, cpus = ours.sort().values, cpus.sort().values
    points = torch.cat([ours, cpus])
    # A point mass, such as dropout's scale, may lie a rounding away from the CPU's.
    reach = points + rounding * points.abs()

    def share_below(values: Tensor, limits: Tensor) -> Tensor:
        return torch.searchsorted(values, limits, right=True) / len(values)

    gaps = torch.maximum(
        share_below(ours, points) - share_below(cpus, reach),
        share_below(cpus, points) - share_below(ours, reach),
    )
    limit = math.sqrt(math.log(2 / SIGNIFICANCE) / len(ours))
    if gaps.max() > limit:
        point = points[gaps.argmax()]
        raise MismatchError(
            f"{share_below(ours, point):.1%} of the numbers are at most {point:.6g}, and "
            f"{share_below(cpus, point):.1%} of the CPU's. Chance explains {limit:.1%}."
        )


def _check_independence(what: str, a: Tensor, b: Tensor) -> None:
    """Correlates the sides of the median on which they fall, as a Cauchy variable has no mean."""
    sides = torch.stack([(values - values.median()).sign() for values in (a, b)])
    correlation = float(torch.corrcoef(sides)[0, 1])
    limit = math.sqrt(2 * math.log(2 / SIGNIFICANCE) / len(a))
    if not abs(correlation) <= limit:
        raise MismatchError(
            f"{what} have a correlation of {correlation:.3f}. Chance explains {limit:.3f}."
        )
