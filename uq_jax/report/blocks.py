"""The tables of a report: each method's figures on some rows, and how they are written."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from uq_jax.report import estimates
from uq_jax.report.estimates import Arrays, Estimate, Figure, Rows
from uq_jax.table import Table, readable

Methods = Mapping[str, Sequence[Arrays]]  # For each method, what it said under each seed.

_FEWEST_TO_COMPARE = 20  # Fewer rows may all lack the rare miss that decides a figure.
_STEPS_IN_AN_INTERVAL = 3  # Its ends are rounded outwards, to at most this part of its width.


class Line(NamedTuple):
    """The `figures` of a `method` on so many `rows`, less those of the one that it is `against`.

    `segment` is None for all rows. A figure that does not apply is None.
    """

    segment: str | None
    rows: int
    method: str
    against: str | None
    figures: dict[str, Estimate | None]


class Block(NamedTuple):
    """One table, whose lines are told apart by its `labels`: fields of `Line` under a heading."""

    title: str
    lines: list[Line]
    labels: Mapping[str, str]
    note: str = ""

    @property
    def figures(self) -> list[str]:
        return list(self.lines[0].figures)

    def labels_of(self, line: Line) -> dict[str, str]:
        """The first cells of a line, by field."""
        segment = "all" if line.segment is None else line.segment
        written = line._replace(segment=segment)._asdict() | {"rows": f"{line.rows:,}"}
        return {field: written[field] for field in self.labels}

    def table(self, *, intervals: bool) -> Table:
        """The values, each over its interval or without it."""
        rows: list[list[Any]] = []
        for line in self.lines:
            found = line.figures.values()
            rows.append([*self.labels_of(line).values(), *(each and each.value for each in found)])
            if intervals and any(ends := [span(each) for each in found]):
                rows.append([""] * len(self.labels) + ends)
        return Table([*self.labels.values(), *self.figures], rows, self.title, readable)


def lines(
    figures: Sequence[Figure], methods: Methods, rows: Rows, segment: str | None = None
) -> list[Line]:
    """One for each method, and then one for the first against each other."""
    samples = {
        name: {figure.name: rows.sample(figure, seeds) for figure in figures}
        for name, seeds in methods.items()
    }
    found = []
    for name, own in samples.items():
        each = {figure: sample and estimates.estimate(sample) for figure, sample in own.items()}
        found.append(Line(segment, rows.count, name, None, each))
    (first, ours), *others = samples.items()
    for name, theirs in others:
        pairs = {figure: (ours[figure], theirs[figure]) for figure in ours}
        each = {figure: a and b and estimates.difference(a, b) for figure, (a, b) in pairs.items()}
        found.append(Line(segment, rows.count, first, name, each))
    return found


def verdict(line: Line, figures: Sequence[Figure]) -> str:
    """In words, which differences in this line are beyond chance."""
    if line.rows < _FEWEST_TO_COMPARE:
        return f"So few rows cannot tell {line.method} from {line.against}."
    sides: dict[str, list[str]] = {"better": [], "worse": []}
    for figure in figures:
        found = line.figures[figure.name]
        if figure.better and found and (found.low > 0 or found.high < 0):
            sides["better" if figure.better * found.value > 0 else "worse"].append(figure.name)
    said = [f"{side} in {', '.join(names)}" for side, names in sides.items() if names]
    outcome = "is " + ", and ".join(said) if said else "is no better or worse than chance explains"
    return f"Against {line.against}, {line.method} {outcome}."


def span(found: Estimate | None) -> str:
    """The interval in words, with no more digits than it is sure of; empty if there is none."""
    if found is None or not found.high - found.low > 1e-9 * abs(found.value):
        return ""
    digits = math.ceil(-math.log10((found.high - found.low) / _STEPS_IN_AN_INTERVAL))
    step = 10.0**-digits
    ends = math.floor(found.low / step) * step, math.ceil(found.high / step) * step
    style = f",.{max(digits, 0)}f" if -10 < digits <= 6 else ".3g"
    return " to ".join(format(end, style) for end in ends)
