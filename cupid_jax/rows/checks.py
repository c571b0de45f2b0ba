"""Checks of users' inputs, targets and masks against the shapes that their model gives."""

import weakref
from typing import Any, NamedTuple, cast

import jax
import numpy as np

from cupid_jax import masks
from cupid_jax.outputs.layout import Layout
from cupid_jax.outputs.protocol import Classifier, Output, Shape
from cupid_jax.pure import model
from cupid_jax.splitting import Split, forms
from cupid_jax.splitting.parts import head_is_by_token, input_structure, is_black_box
from uq_jax import checks
from uq_jax.rows import batches
from uq_jax.warning import warn


class Rows(NamedTuple):
    """Checked host arrays. `y` has the scores' shape, and `mask` may be None."""

    x: Any
    y: Any
    mask: Any


class Shapes(NamedTuple):
    """Of the activation (N, ..., C) and of the output, for some N rows.

    `by_token` says that the output is a large vocabulary's, from a head that takes any tokens.
    """

    layout: Layout
    activation: Shape
    output: Shape
    by_token: bool = False

    @property
    def scores(self) -> Shape:
        """The shape of `aleatoric`, `epistemic` and the checked targets."""
        return self.layout.kind.score_shape(self.output)

    @property
    def classes(self) -> Shape:
        """A classifier's: the shape in which its classes are numbered."""
        positions = self.layout.position_axes(len(self.activation))
        return cast(Classifier, self.layout.kind).classes(self.output, positions)

    @property
    def deferred(self) -> bool:
        """Whether the output is a large vocabulary's, which is never held whole."""
        return self.layout.defers(self.activation, self.output)


# Tracing takes a hundred times as long as a small model does for one row.
_ROW_SHAPES: weakref.WeakKeyDictionary[Split, dict[Any, Shapes]] = weakref.WeakKeyDictionary()


def check_parts(parts: Any) -> None:
    """Refuse a model that has not been split."""
    if not isinstance(parts, Split):
        raise TypeError(
            f"parts must be what cupid.split(model, x[:2]) returns, not {type(parts).__name__}."
        )


def check_x(name: str, x: Any, offset: int = 0) -> Any:
    """An array, or a pytree of arrays, on the host: all finite, with the same number of rows."""
    if isinstance(x, np.ndarray):  # The commonest case, and walking a pytree is slow.
        return checks.numeric(name, x, offset=offset)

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


def check_structure(parts: Split, x: Any) -> None:
    """Refuse other arrays than the model was split on: even unused ones would change `novelty`."""
    structure, x = input_structure(parts), x.inputs if is_black_box(parts) else x
    expected, found = (
        ["x" + jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(tree)]
        for tree in (structure.unflatten(range(structure.num_leaves)), x)
    )
    if found != expected:
        raise ValueError(
            f"The model was split on the arrays {', '.join(expected)}, and these are "
            f"{', '.join(found[:5])}. Pass the same ones, with all rows stacked in each."
        )


def shapes_of(parts: Split, kind: Output, x: Any) -> Shapes:
    """The shapes that the model gives for `x`, found without running it."""
    leaves, structure = jax.tree.flatten(x)
    known = _ROW_SHAPES.setdefault(parts, {})
    if (form := (kind, structure, *((a.shape[1:], a.dtype) for a in leaves))) not in known:
        known[form] = _of_one_row(parts, kind, x)
    one, rows = known[form], len(leaves[0])
    return one._replace(activation=(rows, *one.activation[1:]), output=(rows, *one.output[1:]))


def _of_one_row(parts: Split, kind: Output, x: Any) -> Shapes:
    check_structure(parts, x)
    features = jax.eval_shape(Split.backbone, parts, batches.take(x, slice(1)))
    output = jax.eval_shape(model.run_head, parts, features).shape
    layout = model.layout_of(kind, parts, features, output)
    activation = jax.eval_shape(layout.channels_last, features.activation).shape
    by_token = layout.defers(activation, output) and head_is_by_token(parts, features)
    return Shapes(layout, activation, output, by_token)


def check_mask(name: str, mask: Any, shapes: Shapes) -> np.ndarray | None:
    """A boolean mask of rows, of the scores' positions, or of the activation's tokens."""
    if mask is None:
        return None
    mask, scores = checks.numeric(name, mask), shapes.scores
    if (other := (mask != 0) & (mask != 1)).any():
        raise ValueError(f"{name} must be true or false, but row {checks.first_row(other)} is not.")
    allowed = [scores[:rank] for rank in range(1, len(scores) + 1)]
    if len(shapes.activation) == 3 and not shapes.layout.per_position:
        allowed.append(shapes.activation[:2])
    if mask.shape not in allowed and mask.shape[-1] == 1:
        mask = mask[..., 0]
    if mask.shape not in allowed:
        listed = " or ".join(map(str, dict.fromkeys(allowed)))
        raise ValueError(
            f"{name} has shape {mask.shape}, but shape {listed} is expected: it picks among rows, "
            "among targets, or among tokens at the cut. After tokens are pooled, leave it out."
        )
    return mask.astype(bool)


def check_y(name: str, y: np.ndarray, mask: Any, shapes: Shapes, offset: int) -> np.ndarray:
    """Labels or targets in the scores' shape. Masked ones may be anything, and become 0."""
    counted = masks.counted(mask, shapes.scores)
    return shapes.layout.kind.check_targets(name, y, counted, shapes.output, offset)


def warn_if_channels_lead(parts: Split, shapes: Shapes) -> None:
    """A cut at the input has no convolution before it, from which to learn the layout."""
    shape = shapes.activation
    if parts.at == "input" and len(shape) == 4 and shape[1] != shape[2] == shape[3]:
        warn(
            f"Activations of shape {shape[1:]} look channels-first, but are read as (H, W, C). If "
            "so, pass x.transpose(0, 2, 3, 1), and a head that takes that."
        )


def check_output(name: str, result: Any, numbers: np.ndarray) -> None:
    """Refuse rows, whose `numbers` are given, for which the `output` of a `result` is not finite.

    A large vocabulary's output is not held, and shows in whatever else the result has.
    """
    is_held = isinstance(result.output, np.ndarray)
    arrays = [result.output] if is_held else jax.tree.leaves(result)
    if not all(np.isfinite(a).all() for a in arrays):
        finite = np.all([np.isfinite(a).reshape(len(a), -1).all(axis=1) for a in arrays], axis=0)
        raise ValueError(
            f"The model's output is NaN or infinite for row {numbers[~finite].min()} of {name}. "
            "Check that row."
        )


def check_prediction(name: str, measures: Any, numbers: np.ndarray) -> None:
    """`check_output`, and that a classifier's probabilities are still between 0 and 1."""
    check_output(name, measures, numbers)
    if measures.clues is None or measures.prediction is None:
        return
    if (outside := forms.outside(measures.prediction)).any():
        raise ValueError(
            f"The model gave probabilities when it was split, and for row "
            f"{numbers[checks.first_row(outside)]} of {name} it does not. Check that row. If the "
            "model gives logits, end it in their softmax or sigmoid."
        )
