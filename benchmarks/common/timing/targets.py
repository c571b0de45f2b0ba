"""A figure beside the target that it was meant to reach."""

import operator
from collections.abc import Iterable
from typing import Literal, NamedTuple

from uq_jax.table import Table

_TESTS = {"at least": operator.ge, "at most": operator.le, "below": operator.lt}


class Target(NamedTuple):
    """`figure` is None if it could not be measured, which counts as a miss."""

    what: str
    figure: float | None
    side: Literal["at least", "at most", "below"]
    limit: float

    @property
    def met(self) -> bool:
        return self.figure is not None and _TESTS[self.side](self.figure, self.limit)


def rounded(number: float | None) -> str | None:
    """Three significant digits, which is more than a clock here repeats to."""
    if number is None:
        return None
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"


def table(targets: Iterable[Target]) -> Table:
    rows = [
        [t.what, rounded(t.figure), f"{t.side} {rounded(t.limit)}", "met" if t.met else "missed"]
        for t in targets
    ]
    return Table(["what", "figure", "target", "verdict"], rows, "Targets")
