"""What `fitted.monitor` and `gp.monitor` return, but for how each reads its rows."""

import dataclasses
import os
from typing import Any, Self

import jax
import numpy as np

from uq_jax import checks
from uq_jax.monitoring import files, findings
from uq_jax.monitoring.findings import Findings
from uq_jax.monitoring.readings import Outcomes, Readings
from uq_jax.monitoring.reference import FEWEST_ROWS, Reference
from uq_jax.monitoring.state import State, Terms
from uq_jax.rows import batches

FALSE_ALARM = 0.05
_SMALLEST_FALSE_ALARM = 1e-100  # The wealth that it takes must fit a float many times over.
_CHUNK_VALUES = 2**20  # Bounds the temporary arrays.
_STATIC = {"static": True}


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Monitor:
    """An immutable pytree of a fixed size. `update` gives the next one.

    Attributes:
        false_alarm: The most that the chance can be of `alarm` ever being raised, however long the
            stream, while its rows are independent and like those of `calibrate`.
    """

    _state: State
    _reference: Reference
    false_alarm: float = dataclasses.field(metadata=_STATIC)
    _fit: Any = dataclasses.field(metadata=_STATIC)

    @property
    def alarm(self) -> bool:
        """Whether the rows, or the errors that labels show, have changed. Once raised, it stays."""
        return self._state.alarm is not None

    @property
    def error(self) -> float:
        """The estimated error rate of recent rows or, in regression, their mean squared error.

        It needs no labels. The rows are the last 500 or so, but after an alarm only those since the
        change began. It is NaN before the first row.
        """
        alarm = self._state.alarm
        return float(self._state.expected.means(alarm.began if alarm else 0)[1][0])

    @property
    def rows(self) -> int:
        """How many it has seen."""
        return self._state.rows

    def report(self) -> Findings:
        """When the change began, what moved, and how much harm it does. It can be plotted."""
        return findings.of(self._terms, self._state)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the state to the file `path`, for `monitor(resume=path)` to take up."""
        files.save(path, self._terms, self._state, {})

    def __repr__(self) -> str:
        return f"Monitor(rows={self.rows}, alarm={self.alarm}, error={self.error:.3g})"

    @classmethod
    def _started(
        cls,
        fit: Any,
        reference: Reference | None,
        false_alarm: float | None,
        resume: str | os.PathLike[str] | None,
    ) -> Self:
        """For a calibrated `fit`. The other arguments are those of its `monitor`."""
        if reference is None:
            raise ValueError(
                f"A monitor needs a calibration on at least {FEWEST_ROWS} rows, made by this "
                "release or a later one. Calibrate again, on a few hundred if you can."
            )
        if false_alarm is not None:
            false_alarm = _checked(false_alarm)
        reference = jax.tree.map(np.asarray, reference)
        if resume is None:
            return cls(State.start(reference), reference, false_alarm or FALSE_ALARM, fit)
        saved = files.load(resume, reference)
        if false_alarm not in (None, saved.false_alarm):
            raise ValueError(
                f"{resume} was started with a false-alarm rate of {saved.false_alarm:g}, and the "
                f"bound would not hold if it were changed to {false_alarm:g} on the way. Leave it "
                "out, or start a new monitor."
            )
        return cls(saved.state, reference, saved.false_alarm, fit)

    @property
    def _terms(self) -> Terms:
        return Terms(self._reference, self.false_alarm)

    def _after(
        self,
        readings: Readings | None,
        outcomes: Outcomes | None = None,
        labelled: Any = None,
    ) -> Self:
        """With new rows, of which those that are `labelled` have these `outcomes`.

        With no `readings`, the outcomes are of earlier rows. They are dated by the latest.
        """
        state, terms = self._state, self._terms
        if not all(isinstance(leaf, np.ndarray | np.generic) for leaf in jax.tree.leaves(state)):
            raise TypeError(
                "A monitor counts in 64 bits on the host, and this one has been put on a device or "
                "is being traced. Keep it out of `jit`, `vmap` and `device_put`."
            )
        if readings is not None:
            size = max(_CHUNK_VALUES // (1 + len(readings.columns.names)), 1)
            for start in range(0, len(readings.expected), size):
                state = state.with_rows(terms, batches.take(readings, slice(start, start + size)))
        if outcomes is not None and len(outcomes.errors):
            if readings is None:
                places = np.full(len(outcomes.errors), max(self.rows - 1, 0))
            else:
                places = self.rows + np.flatnonzero(labelled)
            state = state.with_labels(terms, outcomes, places)
        return dataclasses.replace(self, _state=state)


def labelled_rows(y: Any, late: bool) -> tuple[np.ndarray, np.ndarray] | None:
    """A user's `y`, and (N,) which of its rows have a label: those that are not all NaN."""
    if y is None:
        if late:
            raise TypeError("late=True is for labels of rows that were passed before. Pass y too.")
        return None
    if hasattr(type(y), "iloc"):  # pandas' own missing value cannot be turned into a float.
        y = y.astype(object).where(y.notna(), np.nan)
    y = checks.array("y", y)
    return y, (y == y).reshape(len(y), -1).any(axis=1)


def _checked(false_alarm: Any) -> float:
    if np.ndim(false_alarm) != 0 or np.asarray(false_alarm).dtype.kind not in "iuf":
        raise TypeError(f"false_alarm must be one number, such as 0.05, not {false_alarm!r}.")
    if not _SMALLEST_FALSE_ALARM <= false_alarm < 1:
        raise ValueError(
            f"false_alarm must lie between 0 and 1, such as 0.05 for 5%, not {false_alarm}."
        )
    return float(false_alarm)
