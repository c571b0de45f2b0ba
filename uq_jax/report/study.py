"""What every report does with its rows: compares methods, by segment too, and searches them."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from uq_jax.report import blocks
from uq_jax.report.blocks import Block, Line, Methods
from uq_jax.report.estimates import Arrays, Entries, Figure, Rows, estimate
from uq_jax.report.finding import columns, segments
from uq_jax.report.finding.columns import Column
from uq_jax.report.finding.segments import Segment, Trials

_MOST_NAMED = 3  # The clearest segments are the ones to act on.
_SHOWN_BY_SEGMENT = 2  # The other methods, and the differences, are left to `to_frame`.
INTERVALS = "Under each figure is its 95% interval."


class Study:
    """The held-out `entries`, with the segments `by` or else the columns of `x` to search.

    Args:
        arrays: Of the first method, by which rows are dealt into groups whatever their order.
        extra: (n,) values that are searched like columns of `x`, if each row has one entry.
    """

    def __init__(
        self, entries: Entries, arrays: Arrays, by: Any, x: Any, extra: Mapping[str, np.ndarray]
    ) -> None:
        self.entries, self._lots = entries, entries.lots(arrays)
        self.everything = self.rows(np.ones(len(entries.row), bool))
        self.by: Column | None = None
        count = entries.shape[0]
        if by is None:
            # A trial of the search is a row; or given `by`, a row's part in one segment.
            self._trial, self._trial_count = entries.row, count
            self._columns = list(columns.to_search(x, count))
            if len(entries.row) == self.everything.count:
                place = np.searchsorted(entries.row, np.arange(count)).clip(
                    max=len(entries.row) - 1
                )
                self._columns += [columns.searched(k, v[place]) for k, v in extra.items()]
        else:
            column, shape = columns.given(by, x, entries.shape)
            self.by = column._replace(codes=entries.of(column.codes.reshape(shape)))
            pairs = entries.row * len(column.levels) + self.by.codes
            distinct, self._trial = np.unique(pairs, return_inverse=True)
            self._trial_count = len(distinct)
            self._columns = [column._replace(codes=distinct % len(column.levels))]

    @property
    def size(self) -> str:
        """In words."""
        rows, outputs = self.everything.count, len(self.entries.row)
        return f"{rows:,} held-out rows" + ("" if outputs == rows else f" ({outputs:,} outputs)")

    def rows(self, where: np.ndarray) -> Rows:
        """The entries where this (n,) array is true."""
        return Rows(np.flatnonzero(where), self._lots)

    def by_segment(self, figures: Sequence[Figure], methods: Methods) -> list[Line]:
        """The lines of each segment of `by` that has rows."""
        if self.by is None:
            return []
        codes, names = self.by.codes, self.by.levels
        return [
            line
            for code in np.unique(codes)
            for line in blocks.lines(figures, methods, self.rows(codes == code), names[code])
        ]

    def compare(
        self, figures: Sequence[Figure], methods: Methods, title: str
    ) -> tuple[list[Block], list[Line], list[str]]:
        """The tables to show, all the lines behind them, and a verdict on each other method."""
        found, parts = (
            blocks.lines(figures, methods, self.everything),
            self.by_segment(figures, methods),
        )
        own, paired = found[: len(methods)], found[len(methods) :]
        most_seeds = max(map(len, methods.values()))
        seeded = " Seeds are averaged, and widen it as they differ." if most_seeds > 1 else ""
        tables = [Block(title, own, {"method": "method"}, INTERVALS + seeded)]
        if paired:
            title = f"{own[0].method} minus each other method, on the same rows"
            tables.append(Block(title, paired, {"against": "minus"}))
        if self.by is not None:
            shown = list(methods)[:_SHOWN_BY_SEGMENT]
            some = [line for line in parts if line.against is None and line.method in shown]
            labels = {"segment": self.by.name, "rows": "rows", "method": "method"}
            tables.append(Block(f"By {self.by.name}", some, labels))
        return tables, found + parts, [blocks.verdict(line, figures) for line in paired]

    def search(
        self,
        trials: Trials,
        figure: Figure,
        seeds: Sequence[Arrays],
        words: Callable[[Segment, np.ndarray], str],
        most: int = _MOST_NAMED,
    ) -> Iterator[tuple[Segment, str]]:
        """Each segment whose (n,) `trials` fail, with its `figure`, and in `words`."""
        counts = np.bincount(self._trial, minlength=self._trial_count)
        means = [
            None if each is None else np.bincount(self._trial, each, len(counts)) / counts.clip(1)
            for each in trials
        ]
        found = segments.search(Trials(*means), self._columns, counts > 0)  # type: ignore[arg-type]
        for name, where in itertools.islice(found, most):
            inside = where[self._trial]
            here, elsewhere = (self.rows(side).sample(figure, seeds) for side in (inside, ~inside))
            assert here and elsewhere
            rows = np.bincount(self.entries.row, inside, self.entries.shape[0]) > 0
            segment = Segment(name, rows, figure.name, estimate(here), estimate(elsewhere))
            yield segment, f"Where {name} ({rows.sum():,} rows), {words(segment, inside)}."

    def nothing_found(self, what: str) -> list[str]:
        """The finding that no segment is `what`, if there were any to search."""
        return [f"No segment {what}, beyond what chance explains."] if self._columns else []
