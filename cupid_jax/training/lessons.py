"""What the second opinions learn from: the views of training rows and of their spoiled copies."""

import math

import numpy as np

from cupid_jax.novelty.opinions import Lessons
from cupid_jax.rows import activations
from cupid_jax.rows.activations import Encoder, Sample
from cupid_jax.rows.checks import Shapes
from cupid_jax.rows.sources import Source
from cupid_jax.spoiling import copies
from uq_jax.rows import batches

_MOST_COPIES, _MOST_OF_A_ROW = 20_000, 50
# The model may spend so many operations on copies, a second or two; or if that is more, this share
# of what it spent on the rows.
_OPERATIONS, _SHARE_OF_A_PASS = 1e11, 0.2


def has_classes(shapes: Shapes) -> bool:
    """Whether each row has one class, which a second opinion could give."""
    return "label_set" in shapes.layout.kind.offers and len(shapes.scores) == 1


def originals_wanted(source: Source) -> int:
    """How many of the rows to keep until they are copied."""
    return min(copies.room(source.first), _MOST_COPIES) if has_classes(source.shapes) else 0


def clean(sample: Sample) -> Lessons:
    """The rows of `sample` that have views."""
    labels = sample.cache.y[: len(sample.views[0])]
    return Lessons(sample.views, labels, np.zeros(len(labels), bool))


def of(encoder: Encoder, source: Source, sample: Sample, processes: int, seed: int) -> Lessons:
    """One process's share, from a `sample` of the rows in `source`."""
    rows, found = len(source.usable), [clean(sample)]
    affordable = max(_OPERATIONS / _operations(encoder, source), _SHARE_OF_A_PASS * rows)
    count = math.ceil(min(_MOST_COPIES / processes, _MOST_OF_A_ROW * rows, affordable))
    size = activations.step_size(source, rows, encoder.devices)
    made = copies.of(sample.originals, count, size, source.shapes, encoder.pooling, seed)
    for some, encoded in activations.each(encoder.runner(source), made, size, encoder.devices):
        finite = np.isfinite(np.hstack(encoded.views)).all(axis=1)
        found.append(batches.take(Lessons(encoded.views, some.y, finite), finite))
    return batches.join(found)


def _operations(encoder: Encoder, source: Source) -> float:
    """For one row. Only a CPU tells, and an accelerator has time for all the copies."""
    (x, _, mask), layout = source.first, source.shapes.layout
    lowered = activations.encode.lower(layout, encoder.pooling, encoder.parts, x, mask)
    return max((lowered.cost_analysis() or {}).get("flops", 1), 1)
