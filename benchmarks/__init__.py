"""Experiments on a shared runner: `python -m benchmarks list`."""
