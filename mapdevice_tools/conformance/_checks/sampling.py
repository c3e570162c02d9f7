"""Makes samples the same in every process, and chooses a share of them."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy
import torch

T = TypeVar("T")


@dataclass(frozen=True)
class Sampling:
    seed: int
    limit: int | None  # The most samples for one case.

    def by_default(self, limit: int) -> "Sampling":
        return self if self.limit else replace(self, limit=limit)

    def chooser(self, *key: object) -> random.Random:
        """A generator that depends on the seed and `key` alone."""
        return random.Random(repr((self.seed, *key)))

    def seed_generators(self, *key: object) -> None:
        """Seed all that PyTorch's sample functions draw from."""
        seed = self.chooser(*key).getrandbits(32)
        torch.default_generator.manual_seed(seed)
        random.seed(seed)
        numpy.random.seed(seed)

    def choose(self, samples: Sequence[T], *key: object) -> list[tuple[int, T]]:
        """The share of `samples` to run, each with its number among them all."""
        numbered = list(enumerate(samples))
        if self.limit is None or self.limit >= len(samples):
            return numbered
        return [
            numbered[i] for i in sorted(self.chooser(*key).sample(range(len(samples)), self.limit))
        ]
