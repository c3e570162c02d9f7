"""Statistical tests of samples, strict enough to run on a fixed seed."""

import math

import torch


def assert_distributed(values, cdf):
    """Kolmogorov and Smirnov's test, at a level of about 1e-4."""
    ordered = values.cpu().double().flatten().sort().values
    steps = (torch.arange(len(ordered)) + 0.5) / len(ordered)
    assert (cdf(ordered) - steps).abs().max() < 2.23 / math.sqrt(len(ordered))


def assert_frequencies(values, probabilities):
    """Each count is within 4.5 standard deviations, and so exact if its probability is 0 or 1."""
    p = torch.as_tensor(probabilities, dtype=torch.float64)
    counts = values.cpu().long().flatten().bincount(minlength=len(p))
    n = values.numel()
    assert ((counts - n * p).abs() <= 4.5 * (n * p * (1 - p)).sqrt()).all()
