"""From a detector's statistic along each stream to its false alarms and its delays."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from benchmarks.monitor.cases import Case


class Paths(NamedTuple):
    """A statistic after each row of a case's `clean` and `shifted` streams. Larger is stranger."""

    clean: np.ndarray
    shifted: np.ndarray

    @classmethod
    def of(cls, case: Case, statistic: Callable[[np.ndarray], np.ndarray], window: int) -> Self:
        """For a `statistic` of (streams, rows) that looks back over `window` rows."""
        before = case.clean[:, -window:]
        after = [statistic(np.hstack([before, rows]))[:, window:] for rows in case.shifted]
        return cls(statistic(case.clean), np.stack(after))

    def at(self, limit: float) -> dict[str, Any]:
        """The figures of an alarm that is raised above `limit`."""
        above = self.shifted > limit
        delays = np.where(above.any(axis=-1), above.argmax(axis=-1) + 1, np.inf)
        return figures((self.clean > limit).any(axis=-1), delays)

    def tuned(self) -> dict[str, Any]:
        """At the least limit that no clean stream passes. One more would, with a chance of 1/21."""
        return self.at(self.clean.max())


def figures(false: Any, delays: Any) -> dict[str, Any]:
    """From which clean streams raised an alarm, and (shifts, streams) rows until one; or inf."""
    delays = np.array(delays, float)
    return {
        "false alarms": np.mean(false),
        "caught": np.isfinite(delays).mean(axis=1),
        "delay": np.quantile(delays, 0.5, axis=1, method="inverted_cdf"),
    }
