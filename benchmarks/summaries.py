"""Figures of several runs, as one table cell."""

from collections.abc import Iterable

import numpy as np


def spread(values: Iterable[float | None]) -> str | None:
    """The mean and the deviation over seeds, or None if any figure is missing."""
    found = np.array(list(values), float)
    if not np.isfinite(found).all():
        return None
    return f"{found.mean():.3f} ± {found.std():.3f}" if len(found) > 1 else f"{found[0]:.3f}"
