"""A monitor's report: in words, as a table, as JSON's types and as a plot."""

from __future__ import annotations

import dataclasses
import html
import math
import textwrap
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from uq_jax.monitoring import drawing
from uq_jax.monitoring.history import Trace
from uq_jax.monitoring.panels import COLUMNS, KINDS, Kind
from uq_jax.monitoring.readings import LEVEL, PART
from uq_jax.monitoring.state import State, Terms
from uq_jax.table import Table

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_SHOWN = 12  # Signals in the printed table.
# After an alarm, a signal is a suspect at this wealth: alone, it would be significant at 5%.
_SUSPECT = 20
_NOUNS = {"scores": "score", "columns": "column", "answers": "answer", "losses": "labels"}


class Change(NamedTuple):
    """A signal that has changed, or after an alarm is suspected of it.

    Attributes:
        signal: Its name.
        kind: "score", "column", "answer" or "labels".
        change: How it differs from before, in a few words.
        evidence: At present. The alarm is raised at one over `false_alarm`.
        began, found: About where its change began, and the row that proved it; None for a suspect.
    """

    signal: str
    kind: str
    change: str
    evidence: float
    began: int | None
    found: int | None


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """What `monitor.report()` returns. Rows are numbered from 0, over the whole stream.

    Attributes:
        rows, labels: How many of each the monitor has seen.
        alarm, false_alarm, error: As in `Monitor`.
        raised, began: The row that raised the alarm, and about where the change began; or None.
        moved: The columns that have changed, in the order in which that was proved. The chance that
            it ever names one that has not is within `false_alarm`.
        changes: Each signal that has changed, and then the suspects.
        measure: "error rate" or "mean squared error".
        usual_error: That of the calibration rows.
        observed_error, coverage: Of the recent labelled rows, the error and the share within their
            90% intervals. NaN where there are none.
    """

    rows: int
    labels: int
    alarm: bool
    false_alarm: float
    raised: int | None
    began: int | None
    moved: tuple[str, ...]
    changes: tuple[Change, ...]
    measure: str
    error: float
    usual_error: float
    observed_error: float
    coverage: float
    _recent_rows: int
    _recent_labels: int
    _trace: Trace

    def plot(self) -> Figure:
        """A new figure of the evidence and the error along the stream."""
        if not self.rows:
            raise ValueError("There is nothing to draw yet. First call `monitor.update`.")
        marks = drawing.Marks(1 / self.false_alarm, self.usual_error, self.began, self.raised)
        return drawing.stream(self._trace, self.rows, marks, self.measure)

    def to_dict(self) -> dict[str, Any]:
        """The attributes in JSON's types, with None for what is not finite."""
        public = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        unknown = [k for k, v in public.items() if isinstance(v, float) and not math.isfinite(v)]
        lists = {"moved": list(self.moved), "changes": [each._asdict() for each in self.changes]}
        return public | dict.fromkeys(unknown) | lists

    def to_frame(self) -> pd.DataFrame:
        """`changes`, with a row for each signal."""
        import pandas as pd

        frame = pd.DataFrame(list(self.changes), columns=list(Change._fields))
        return frame.astype({"began": "Int64", "found": "Int64"})

    def __repr__(self) -> str:
        lines = [textwrap.fill(sentence, 100) for sentence in self._sentences()]
        return "\n".join([*lines, "", repr(self._table())] if self.changes else lines)

    def _repr_html_(self) -> str:
        words = "<br>".join(map(html.escape, self._sentences()))
        return f"<p>{words}</p>{self._table()._repr_html_() if self.changes else ''}"

    def _sentences(self) -> list[str]:
        said = [f"No alarm after {self.rows:,} rows."]
        if self.alarm:
            said = [
                f"ALARM at row {self.raised:,} of {self.rows:,}. "
                f"The change began at about row {self.began:,}."
            ]
        if self.rows:
            said.append(
                f"Estimated {self.measure} of the last {self._recent_rows:,} rows: "
                f"{self.error:.3g}. At calibration it was {self.usual_error:.3g}."
            )
        if self.labels:
            said.append(
                f"By the last {self._recent_labels:,} labels the {self.measure} is "
                f"{self.observed_error:.3g}."
            )
        if not math.isnan(self.coverage):
            said[-1] += f" The {LEVEL:.0%} intervals cover {self.coverage:.1%}."
        return said

    def _table(self) -> Table:
        shown = self.changes
        if len(shown) > _SHOWN:  # Where the fault lies is told by the columns.
            shown = tuple(sorted(shown, key=lambda each: each.kind != "column"))[:_SHOWN]
            shown = tuple(each for each in self.changes if each in shown)
        rows = [
            (
                each.signal if each.signal.isprintable() else repr(each.signal),
                each.kind,
                each.change if each.found is not None else f"perhaps {each.change}",
                each.began,
                each.found,
            )
            for each in shown
        ]
        title = f"{len(shown)} of {len(self.changes)} signals" * (len(shown) < len(self.changes))
        return Table(["signal", "kind", "change", "began", "found"], rows, title)


def of(terms: Terms, state: State) -> Findings:
    """The report on `state`."""
    alarm = state.alarm
    since = alarm.began if alarm else 0
    recent_rows, (error,) = state.expected.means(since)
    recent_labels, (observed, coverage) = state.observed.means(since)
    changes = [each for kind in KINDS for each in _changes(terms, state, kind)] if alarm else []
    changes.sort(key=lambda each: (each.found is None, each.found, -each.evidence))
    proved = [c for c in changes if c.found is not None and c.kind == _NOUNS[COLUMNS.name]]
    regression = "squared error" in terms.reference.losses.names
    return Findings(
        rows=state.rows,
        labels=int(state.observed.rows),
        alarm=alarm is not None,
        false_alarm=terms.false_alarm,
        raised=alarm.row if alarm else None,
        began=alarm.began if alarm else None,
        moved=tuple(dict.fromkeys(each.signal.partition(PART)[0] for each in proved)),
        changes=tuple(each._replace(signal=each.signal.replace(PART, ": ")) for each in changes),
        measure="mean squared error" if regression else "error rate",
        error=float(error),
        usual_error=float(terms.reference.error),
        observed_error=float(observed),
        coverage=float(coverage) if regression else math.nan,
        _recent_rows=recent_rows,
        _recent_labels=recent_labels,
        _trace=state.trace,
    )


def _changes(terms: Terms, state: State, kind: Kind) -> list[Change]:
    names, evidence = kind.usual(terms.reference).names, state.panel(kind).evidence
    wealth, crossing, worth = evidence.wealth.sum(axis=1), evidence.crossing, kind.worth(len(names))
    found = []
    for signal in np.flatnonzero((crossing.row >= 0) | (wealth >= _SUSPECT)):
        # While a change lasts, more rows tell its form better than those that first proved it.
        lasts = wealth[signal] >= _SUSPECT or crossing.row[signal] < 0
        bet = evidence.wealth[signal].argmax() if lasts else crossing.bet[signal]
        began = row = None
        if crossing.row[signal] >= 0:
            began, row = max(int(crossing.began[signal]) - kind.pool, 0), int(crossing.row[signal])
        words, strength = kind.bets.words[bet], float(worth * wealth[signal])
        found.append(Change(names[signal], _NOUNS[kind.name], words, strength, began, row))
    return found
