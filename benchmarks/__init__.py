"""Speed, as ratios to other backends in the same run: `python -m benchmarks`."""
