"""faiss's exact search among CUPID's reference points, for rows that are already projected."""

from typing import Any

import faiss
import numpy as np

from benchmarks.common.timing.measuring import medians

PACKAGES = ("faiss-cpu",)
_MORE_REPEATS = 50  # For one row, whose calls are brief.


def calls(points: str, repeats: int) -> dict[str, Any]:
    """The seconds to find the nearest point in every view."""
    arrays, views = [np.ascontiguousarray(each) for each in np.load(points).values()], []
    for known, rows in zip(arrays[::2], arrays[1::2], strict=True):
        index = faiss.IndexFlatL2(known.shape[1])
        index.add(known)
        views.append((index, rows))

    def search(count: int | None) -> list[Any]:
        return [index.search(rows[:count], 1) for index, rows in views]

    return medians({"bulk": lambda: search(None)}, repeats) | medians(
        {"one row": lambda: search(1)}, _MORE_REPEATS * repeats
    )
