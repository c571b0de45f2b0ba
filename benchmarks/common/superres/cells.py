"""The scores of a map over seeds, as the cells of a table."""

from collections.abc import Sequence

from benchmarks.summaries import spread

Seeds = list[dict[str, dict[str, float]]]  # For each seed, by test set and by metric.


def cells(seeds: Seeds, test: str, metrics: Sequence[str]) -> list[str | None]:
    """The mean and deviation of each metric, on the scale that `headings` gives."""
    return [spread(_factor(name) * seed[test][name] for seed in seeds) for name in metrics]


def headings(metrics: Sequence[str]) -> list[str]:
    """Column names for `cells`."""
    return [name if _factor(name) == 1 else f"{name} x{_factor(name)}" for name in metrics]


def _factor(metric: str) -> int:
    return 100 if metric.startswith(("AUSE", "UCE")) else 1
