"""Speed, as ratios to the CPU backend in the same run: `python -m benchmarks`."""
