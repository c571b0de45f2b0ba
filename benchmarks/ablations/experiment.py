"""CUPID's Tables 4 to 6, 15 and 17 to 23, and Figure 4: one thing changed at a time."""

from collections.abc import Iterator
from typing import Any

from benchmarks.ablations import classification, superres, variants
from benchmarks.runner import Experiment

_PARTS = {"classification": classification, "superres": superres}


def _each(function: str, figures: dict[str, Any]) -> Iterator[Any]:
    """What the `function` of each part that has run makes of its figures."""
    return (getattr(_PARTS[name], function)(figures[name]) for name in _PARTS if name in figures)


EXPERIMENT = Experiment(
    summary="CUPID's ablations: location, deviation term, joint training, depth and lambda_1.",
    parts={"classification": classification.measure, "superres": variants.measure},
    tables=lambda figures: [table for found in _each("tables", figures) for table in found],
    claims=lambda figures: [claim for found in _each("claims", figures) for claim in found],
    pictures=lambda figures: {
        k: v for found in _each("pictures", figures) for k, v in found.items()
    },
    method=f"One thing is changed at a time.\n\n{classification.METHOD}\n\n{superres.METHOD}",
)
