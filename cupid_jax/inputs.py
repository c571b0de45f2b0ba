"""Users' rows, as arrays or as batches: checked once, then read by row number."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from cupid_jax import model
from cupid_jax.layout import Layout, Shape, target_mask
from cupid_jax.splitting import Split
from uq_jax import batches, checks


class Rows(NamedTuple):
    """Checked host arrays. `y` has the scores' shape, and `mask` may be None."""

    x: Any
    y: Any
    mask: Any


class Shapes(NamedTuple):
    """Of the activation (N, ..., C) and of the output, for some N rows."""

    layout: Layout
    activation: Shape
    output: Shape


def check_parts(parts: Any) -> None:
    """Refuse a model that has not been split."""
    if not isinstance(parts, Split):
        raise TypeError(
            f"parts must be what cupid.split(model, x[:2]) returns, not {type(parts).__name__}."
        )


def check_x(name: str, x: Any, offset: int = 0) -> Any:
    """An array, or a pytree of arrays, on the host: all finite, with the same number of rows."""

    def is_array(node: Any) -> bool:  # Nested lists of numbers are one array.
        return isinstance(node, list) and not any(np.ndim(v) for v in jax.tree.leaves(node[:1]))

    named = {}

    def check(path: Any, leaf: Any) -> np.ndarray:
        label = name + jax.tree_util.keystr(path)
        named[label] = checks.numeric(label, leaf, offset=offset)
        return named[label]

    x = jax.tree.map_with_path(check, x, is_leaf=is_array)
    if not named:
        raise TypeError(f"{name} holds no arrays. Pass one row for each example.")
    checks.same_rows(**named)
    return x


def shapes_of(parts: Split, task: str, x: Any) -> Shapes:
    """The shapes that the model gives for `x`, found without running it."""
    features = jax.eval_shape(Split.backbone, parts, batches.take(x, slice(1)))
    output = jax.eval_shape(model.run_head, parts, features).shape
    if task == "classification" and (len(output) < 2 or output[-1] < 2):
        raise ValueError(
            "The model returns a single logit, and classification needs one for each class on the "
            "last axis. Split `lambda x: model(x).reshape(-1, 1) * jnp.array([[0.0, 1.0]])`, "
            "whose softmax is the same sigmoid."
        )
    layout = Layout.of(task, features.activation.shape, output, parts.channel_axis)
    activation = jax.eval_shape(layout.channels_last, features.activation).shape
    rows = batches.count(x)
    return Shapes(layout, (rows, *activation[1:]), (rows, *output[1:]))


def check_mask(name: str, mask: Any, shapes: Shapes) -> np.ndarray | None:
    """A boolean mask of rows, of the scores' positions, or of the activation's tokens."""
    if mask is None:
        return None
    mask, scores = checks.numeric(name, mask), shapes.layout.score_shape(shapes.output)
    if (other := (mask != 0) & (mask != 1)).any():
        raise ValueError(f"{name} must be true or false, but row {checks.first_row(other)} is not.")
    allowed = [scores[:rank] for rank in range(1, len(scores) + 1)]
    allowed += [shapes.activation[:2]] * (len(shapes.activation) == 3)
    if mask.shape not in allowed and mask.shape[-1] == 1:
        mask = mask[..., 0]
    if mask.shape not in allowed:
        listed = " or ".join(map(str, dict.fromkeys(allowed)))
        raise ValueError(f"{name} has shape {mask.shape}, but shape {listed} is expected.")
    return mask.astype(bool)


def counted(mask: Any, scores: Shape) -> np.ndarray:
    """True, in the scores' shape, where a score counts."""
    if (mask := target_mask(mask, scores)) is None:
        return np.broadcast_to(True, scores)
    return np.broadcast_to(mask.reshape(mask.shape + (1,) * (len(scores) - mask.ndim)), scores)


def check_y(name: str, y: Any, mask: Any, shapes: Shapes, offset: int) -> np.ndarray:
    """Labels or targets in the scores' shape. Masked ones may be anything, and become 0."""
    y, scores = checks.array(name, y), shapes.layout.score_shape(shapes.output)
    one_hot = shapes.layout.classification and y.shape == shapes.output
    y = y if one_hot else checks.like(name, y, scores)
    counts = counted(mask, scores)[..., None] if one_hot else counted(mask, scores)
    y = checks.numeric(name, np.where(counts, y, 0), offset=offset)
    if not shapes.layout.classification:
        return y.astype(jax.dtypes.canonicalize_dtype(float))
    classes = shapes.output[-1]
    if one_hot:
        bad = counts & (((y != 0) & (y != 1)) | (y.sum(axis=-1, keepdims=True) != 1))
        fault = "is not one-hot. Pass whole class numbers."
    else:
        bad = (y < 0) | (y >= classes) | (y % 1 != 0)
        fault = (
            f"has the label {y[bad][:1].tolist()}, but the model's {classes} logits need whole "
            f"labels from 0 to {classes - 1}. Renumber them, or leave positions out with mask=."
        )
    if bad.any():
        raise ValueError(f"{name} in row {checks.first_row(bad) + offset} {fault}")
    return (y.argmax(axis=-1) if one_hot else y).astype(np.int32)


def check_logits(output: np.ndarray) -> None:
    """Refuse probabilities, whose softmax would be wrong without looking it."""
    if output.min() >= 0 and np.allclose(output.sum(axis=-1), 1, atol=0.02):
        raise ValueError(
            "The model returns probabilities, and classification needs logits. Split it without "
            "its softmax, or split `lambda x: jnp.log(model(x) + 1e-30)`."
        )


def check_output(name: str, output: np.ndarray, numbers: np.ndarray) -> None:
    """Refuse rows, whose `numbers` are given, for which the model's own output is not finite."""
    if not (finite := np.isfinite(output)).all():
        row = numbers[~finite.reshape(len(finite), -1).all(axis=1)].min()
        raise ValueError(
            f"The model's output is NaN or infinite for row {row} of {name}. Check that row, and "
            "mask impossible classes with a large negative logit, not an infinite one."
        )


def hold_back(
    rows: np.ndarray, groups: np.ndarray | None, share: float, room: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Part row numbers into most, and a `share` of at most `room`. Each is in random order."""
    names, codes = np.unique(rows if groups is None else groups[rows], return_inverse=True)
    if len(names) < 2:
        raise ValueError(
            f"At least two {'rows' if groups is None else 'groups'} are needed, so that one can "
            "be held back. Pass more, or pass validation=."
        )
    order, sizes = rng.permutation(len(names)), np.bincount(codes)
    wanted = min(math.ceil(share * len(rows)), room)
    # Groups too large to hold back go last, or one of them could take most of the rows.
    order = order[np.argsort(sizes[order] > 2 * wanted, kind="stable")]
    count = np.searchsorted(np.cumsum(sizes[order]), wanted, side="right")
    held = np.isin(codes, order[: np.clip(count, 1, len(names) - 1)])
    return rng.permutation(rows[~held]), rng.permutation(rows[held])[:room]


class Source:
    """Arrays `x` and `y`, or with `y` None a re-iterable of `(x, y)` or `(x, y, mask)` batches.

    Attributes:
        name: What to call the inputs in an error.
        shapes: For the first batch.
        count: The number of rows.
        usable: The numbers of the rows in which the mask leaves something.
        first: The first row.
    """

    def __init__(
        self, parts: Split, task: str, x: Any, y: Any, mask: Any, prefix: str = ""
    ) -> None:
        self._parts, self._task, self._prefix, self.name = parts, task, prefix, f"{prefix}x"
        self._arrays: Rows | None = None
        self._shapes: Shapes | None = None
        if y is not None:
            self._arrays = self._check(x, y, mask, 0)
        elif hasattr(x, "shape") or isinstance(x, dict):
            raise TypeError(f"{prefix}y is missing. Pass arrays x and y, or batches of (x, y).")
        elif mask is not None:
            raise TypeError("With batches, put each mask in its batch: (x, y, mask).")
        else:
            self._stream: Iterable[Any] = batches.reiterable(self.name, x)
        usable = []
        for rows in self._read():
            if not usable:
                self.first: Rows = batches.take(rows, slice(1))
            mask = np.ones(len(rows.y), bool) if rows.mask is None else rows.mask
            usable.append(mask.reshape(len(mask), -1).any(axis=1))
        if self._shapes is None:
            raise ValueError(f"{self.name} yields no batches.")
        self.shapes, self.count = self._shapes, sum(map(len, usable))
        self.usable = np.flatnonzero(np.concatenate(usable))
        if not len(self.usable):
            raise ValueError("mask is false everywhere. It must be true where a position counts.")

    @property
    def whole(self) -> Rows:
        """All the rows at once."""
        return batches.join(self._read())

    def chunks(self, numbers: np.ndarray, size: int) -> Iterator[Rows]:
        """The rows with these rising `numbers`, `size` at a time."""
        waiting: list[Rows] = []
        start = 0
        for rows in self._read():
            low, high = np.searchsorted(numbers, [start, start + len(rows.y)])
            for first in range(low, high, size):
                waiting.append(batches.take(rows, numbers[first : min(first + size, high)] - start))
                if sum(len(piece.y) for piece in waiting) >= size:
                    joined = batches.join(waiting)
                    yield batches.take(joined, slice(size))
                    waiting = [batches.take(joined, slice(size, None))]
            start += len(rows.y)
        if start != self.count:
            raise ValueError(
                f"{self.name} gave {self.count} rows, and {start} when read again. Pass a list of "
                "batches, or a loader that gives as many rows each time it is iterated."
            )
        if sum(len(piece.y) for piece in waiting):
            yield batches.join(waiting)

    def _read(self) -> Iterator[Rows]:
        if self._arrays is not None:
            yield self._arrays
            return
        offset, expected = 0, None
        for number, batch in enumerate(self._stream):
            if not isinstance(batch, tuple | list) or len(batch) not in (2, 3):
                raise TypeError(
                    f"Without y, {self.name} must yield batches (x, y) or (x, y, mask), but item "
                    f"{number} is a {type(batch).__name__}."
                )
            rows = self._check(batch[0], batch[1], batch[2] if len(batch) == 3 else None, offset)
            found = jax.tree.map(lambda leaf: str(leaf.shape[1:]), rows)
            if found != (expected := expected or found):
                raise ValueError(
                    f"Batch {number} has rows of shapes {found}, and the first has {expected}. "
                    "Pad them to one shape, and mark the padding with a mask."
                )
            offset += len(rows.y)
            yield rows

    def _check(self, x: Any, y: Any, mask: Any, offset: int) -> Rows:
        x, y = check_x(self.name, x, offset), checks.array(f"{self._prefix}y", y)
        checks.same_rows(**{self.name: jax.tree.leaves(x)[0], f"{self._prefix}y": y})
        shapes = self._shapes = shapes_of(self._parts, self._task, x)
        mask = check_mask(f"{self._prefix}mask", mask, shapes)
        return Rows(x, check_y(f"{self._prefix}y", y, mask, shapes, offset), mask)


def validation_source(parts: Split, task: str, validation: Any) -> Source | None:
    """The rows of a `validation=` argument."""
    if validation is None:
        return None
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        raise TypeError("validation must be a pair of arrays (x, y), or (x, y, mask).")
    x, y, mask = (*validation, None)[:3]
    return Source(parts, task, x, checks.array("validation y", y), mask, "validation ")
