"""Which class the model chose, and which others it came nearest to choosing."""

from typing import Any, NamedTuple

import numpy as np

from cupid_jax.answers import deferring
from cupid_jax.outputs.protocol import Shape

NO_CLASS = -1  # Of a label that is absent.
# A saved fit keeps the choices of each calibration row. Its exact probabilities could be traced
# back to its input, so only this many rivals are kept, and their log chances in whole nats.
_RIVALS, _LEAST_LOG_CHANCE = 3, -100
# The answers of one row are kept together. Out of more classes than this, their classes would give
# the row away: they are the words of a text, or a patient's diagnoses.
MOST_CLASSES_OF_POSITIONS = 100
_WITHHELD, _ANOTHER_WITHHELD = -2, -3


class Choices(NamedTuple):
    """For answers of any shape. With many labels, a class is the number of a label that is present.

    Attributes:
        predicted: The most probable class.
        rivals: (..., R) the next most probable classes, in order.
        log_chances: (..., R) the model's log probability of each of them, rounded.
    """

    predicted: Any
    rivals: Any
    log_chances: Any


class Decisions(NamedTuple):
    """(n,) answers on the calibration rows, from which a deferral rule is made.

    Attributes:
        risk, choices: What a rule may go by.
        true: The true class.
        row: A number that the positions of one row share.
        vouches: Whether that row was kept from teaching the risk.
    """

    risk: Any
    choices: Choices
    true: Any
    row: Any
    vouches: Any


def of(logits: Any, labels: Any = None) -> Choices:
    """From logits (..., classes). With many labels, `labels` holds the number of each answer's."""
    found = deferring.mapped(_leading, logits)
    classes = named(found[..., 0], None if labels is None else labels[..., None])
    return Choices(classes[..., 0], classes[..., 1:], found[..., 1:, 1].astype(np.int8))


def to_keep(task: str, logits: Any, predicted: Any, y: Any, classes: Shape) -> tuple[Choices, Any]:
    """The choices and true classes of calibration rows, or only whether those two agree."""
    if y.ndim > 1 and np.prod(classes) > MOST_CLASSES_OF_POSITIONS:
        unknown = np.full((*y.shape, 1), _WITHHELD, np.int32)
        true = np.where(predicted == y, _WITHHELD, _ANOTHER_WITHHELD)
        return Choices(unknown[..., 0], unknown, np.zeros(unknown.shape, np.int8)), true
    labels = label_numbers(task, y.shape, classes)
    return of(logits, labels), named(y, labels)


def are_withheld(kept: Decisions) -> bool:
    """Whether `to_keep` left the classes out."""
    return bool(np.any(kept.choices.predicted == _WITHHELD))


def named(classes: Any, labels: Any) -> Any:
    """`classes`; or with many `labels`, where they are 0 and 1, the number of those that are 1."""
    return classes if labels is None else classes * (labels - NO_CLASS) + NO_CLASS


def label_numbers(task: str, shape: Shape, classes: Shape) -> np.ndarray | None:
    """For answers of this `shape`, the `labels` that `of` takes."""
    if task != "multilabel":
        return None
    numbers = np.arange(np.prod(classes), dtype=np.int32)
    return np.broadcast_to(numbers.reshape(classes), shape)


def share(choices: Choices, of_class: int) -> Any:
    """The part of the model's doubt that falls on one class. Past the rivals, the last one's."""
    xp = choices.log_chances.__array_namespace__()
    log_chances = choices.log_chances.astype(np.float32)
    chances = xp.exp(log_chances - log_chances[..., :1])
    own = xp.where(choices.rivals == of_class, chances, 0).sum(axis=-1)
    if chances.shape[-1] == _RIVALS:
        own = xp.maximum(own, chances[..., -1])
    return xp.where(choices.predicted == of_class, 0, own / chances.sum(axis=-1))


def decisions(risk: Any, choices: Choices, true: Any, row: Any, vouches: Any) -> Decisions:
    """Sorted by risk, so that they no longer tell the order of the rows."""
    order = np.argsort(risk)
    choices = Choices(*(array[order] for array in choices))
    true, row = true[order].astype(np.int32), row[order].astype(np.int32)
    return Decisions(risk[order], choices, true, row, vouches[order])


def _leading(logits: Any) -> Any:
    """(..., 1 + R, 2): the leading classes, each with its rounded log chance."""
    xp, found = logits.__array_namespace__(), []
    left = logits - logits.max(axis=-1, keepdims=True)
    left = left - xp.log(xp.exp(left).sum(axis=-1, keepdims=True))
    classes = xp.broadcast_to(xp.arange(left.shape[-1]), left.shape)
    for _ in range(min(1 + _RIVALS, left.shape[-1])):  # Far cheaper than sorting a vocabulary.
        top, log_chance = left.argmax(axis=-1), xp.maximum(left.max(axis=-1), _LEAST_LOG_CHANCE)
        found.append(xp.stack([top, xp.round(log_chance).astype(top.dtype)], axis=-1))
        left = xp.where(classes == top[..., None], -xp.inf, left)
    return xp.stack(found, axis=-2).astype(np.int32)
