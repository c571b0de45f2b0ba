"""The calibration rows that teach `risk`, and their spoiled copies.

Nothing of the other rows goes into a copy, so that they can still vouch for a bound.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from cupid_jax import masks
from cupid_jax.answers.risk import formula, learning
from cupid_jax.novelty.views import Pooling
from cupid_jax.rows import activations
from cupid_jax.rows.activations import Chunk
from cupid_jax.rows.checks import Rows
from cupid_jax.rows.sources import Source
from cupid_jax.splitting import Split
from cupid_jax.splitting.parts import is_black_box, with_answers
from cupid_jax.spoiling import copies
from uq_jax.hardware.devices import Devices
from uq_jax.rows import batches
from uq_jax.rows.packing import Packed
from uq_jax.warning import warn

# Copies of each row, or of one that has many answers; and the most copies and answers in all.
_OF_A_ROW, _OF_MANY_ANSWERS, _MOST_COPIES, _MOST_ANSWERS = 8, 2, 8000, 100_000
_MOST_TEACHERS = 1500  # Half of the rows teach, but past so many a bound gains more from them.

# For rows that only their owner can spoil: from the numbers of some, a count and a size, to that
# many answered copies, so many at a time.
Copier = Callable[[np.ndarray, int, int], Iterable[Rows]]


class Teachers:
    """Keeps the teaching rows as they pass, and then has the model answer copies of them.

    Args:
        measure: From `(x, mask)` to their `Measures`.
        copier: What makes the copies, if not `copies.of`.

    Attributes:
        aliases: A random number for each usable row. Those with the lowest teach.
    """

    def __init__(
        self,
        source: Source,
        parts: Split,
        pooling: Pooling,
        measure: Callable[[Any], Packed],
        copier: Copier | None,
    ) -> None:
        self._source, self._parts, self._pooling = source, parts, pooling
        self._measure, self._copier = measure, copier
        self.aliases = np.random.default_rng(1).permutation(len(source.usable))
        self._count = min(math.ceil(len(self.aliases) / 2), _MOST_TEACHERS)
        self._kept: list[tuple[np.ndarray, Rows]] = []

    def teach(self, places: np.ndarray) -> np.ndarray:
        """Whether the rows at these `places` among the usable ones do."""
        return self.aliases[places] < self._count

    def keep(self, chunk: Chunk) -> None:
        """Remember the rows of `chunk` that will be copied."""
        wanted = self.aliases[chunk.places] < min(self._count, copies.room(chunk.rows))
        self._kept.append(batches.take((chunk.places, chunk.rows), wanted))

    def spoiled(self, fresh: np.ndarray) -> learning.Answers | None:
        """The answers to copies of those kept rows that are `fresh`, if any can be had."""
        places, rows = batches.join(self._kept)
        order = np.argsort(self.aliases[places])
        places, originals = batches.take((places, rows), order[fresh[places[order]]])
        source = self._source
        if not len(places):
            return None
        answers = source.positions / len(source.usable)
        count = len(places) * (_OF_A_ROW if answers == 1 else _OF_MANY_ANSWERS)
        count, rng = min(count, _MOST_COPIES), np.random.default_rng(2)
        size = activations.step_size(source, len(source.usable), Devices())
        if self._copier is not None:
            made = _until_refused(self._copier(source.usable[places], count, size))
        else:
            made = copies.of(originals, count, size, source.shapes, self._pooling, seed=3)
            if is_black_box(self._parts):
                made = _until_refused(
                    r._replace(x=with_answers(self._parts, r.x.inputs)) for r in made
                )
        found = []
        for (_, y, mask), measures in activations.each(self._measure, made, size, Devices()):
            evidence = formula.evidence(measures.clues, measures.aleatoric, measures.novelty)
            kept = masks.counted(mask, y.shape) & np.isfinite(sum(evidence))
            kept &= rng.random(y.shape) < _MOST_ANSWERS / math.ceil(count * answers)
            found.append(batches.take(learning.Answers(evidence, measures.clues.label != y), kept))
        return batches.join(found) if any(len(each.wrong) for each in found) else None


def _until_refused(answered: Iterable[Rows]) -> Iterator[Rows]:
    try:
        yield from answered
    except Exception as cause:  # A black box is the user's code, and may raise anything.
        warn(
            "The model refused spoiled copies of the calibration rows, so `risk` is too high on "
            "inputs that are novel but harmless. Let it take any mixture of the values in its "
            f"columns. {cause!s:.200}"
        )
