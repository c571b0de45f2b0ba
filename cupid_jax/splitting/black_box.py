"""A model that is only ever called, on the host, and gives probabilities.

Its rows are `Answered` before they go to the device. There `stand_in` takes its place: a JAX
function whose activation is the inputs beside the log odds, and whose output is the model's own.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cupid_jax.splitting import forms, verification
from cupid_jax.splitting.traces.marks import tag
from cupid_jax.splitting.traces.tracing import Example, as_batch
from uq_jax import checks
from uq_jax.rows import batches

CUT = "output"
MAX_OUTPUTS = 2**16  # For one row. The plug-in has weights for each.
_WIDTH = 1024  # The plug-in sees a larger array of input averaged down to so many numbers.
_SUREST = 1e-4  # It sees a probability nearer to 0 or 1 as this near.
_LARGEST_SHIFT = 15  # Of the log odds by a reconstruction, so that their exponential is finite.


class Answered(NamedTuple):
    """Rows of input in single precision, with the model's probabilities for them."""

    inputs: Any
    output: Any


def answered(x: Any, output: Any, name: str = "x", offset: int = 0) -> Answered:
    """Host rows `x`, with an `output` that is checked. `offset` rows came before them."""
    if isinstance(output, list) and np.ndim(output[0]) == 2:
        raise TypeError(
            "The model returns a list of arrays, as scikit-learn does for several labels. Split "
            "lambda x: np.stack([p[:, 1] for p in model(x)], axis=1)."
        )
    called = f"The model's output for {name}"
    output = checks.array(called, output)
    checks.same_rows(**{name: jax.tree.leaves(x)[0], "the model's output": output})
    if (outside := forms.outside(output)).any():
        raise ValueError(
            f"A black box must return probabilities, but gives {output[outside][0]:g} for row "
            f"{checks.first_row(outside) + offset} of {name}. Put scipy.special.softmax or expit "
            "around logits, and np.exp around log probabilities. For regression, use hetgp_jax."
        )
    checks.numeric(called, output, offset=offset)
    if output[0].size > MAX_OUTPUTS:
        raise ValueError(
            f"A black box may return {MAX_OUTPUTS:,} probabilities for a row, and this gives "
            f"{output[0].size:,}. Write its last layer in JAX, and split that at='input'."
        )
    most = np.finfo(np.float32).max
    inputs = jax.tree.map(lambda a: np.clip(np.asarray(a, float), -most, most).astype("f"), x)
    return Answered(inputs, np.clip(output, 0, 1).astype(np.float32))


class BlackBox:
    """A `function` that takes batches like `x`: NumPy arrays, or a data frame."""

    def __init__(self, function: Callable[[Any], Any], x: Any) -> None:
        self._function = function
        self._frame = x.head(0) if _is_frame(x) else None
        self._example = Example.of(_arrays(x))
        self._dtypes = jax.tree.map(lambda leaf: leaf.dtype, _arrays(x))

    def first_rows(self, x: Any) -> Answered | None:
        """The first rows of `x` with their answers; None for the raw output of a JAX function."""
        given = x.head(verification.MAX_ROWS) if _is_frame(x) else None
        x = verification.first_rows(_arrays(x))
        output = self._call(x, given)
        if isinstance(output, jax.Array) and forms.outside(np.asarray(output)).any():
            return None
        rows = answered(x, output)
        alone = self.answer(batches.take(x, slice(1)), None if given is None else given.head(1))
        if np.abs(alone.output - rows.output[:1]).max() > forms.SLACK:
            raise ValueError(
                "model gives a row other probabilities alone than in a batch, so it mixes rows or "
                "is random. Scale each row by fixed numbers, and turn any dropout off."
            )
        return rows

    def answer(self, x: Any, given: Any = None, name: str = "x", offset: int = 0) -> Answered:
        """For the arrays `x`, which the user has `given` as they are or as a data frame."""
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(x)):
            raise TypeError(
                "A black box cannot run under jit, grad or vmap. Call `predict`, or give the pure "
                "functions parts.backbone(x) in place of x."
            )
        x = _arrays(x)
        found, expected = Example.of(x), self._example
        if (found.structure, found.shapes) != (expected.structure, expected.shapes):
            raise ValueError(
                f"The rows of {name} are {found}, and the model was split on rows of {expected}. "
                "Pass the same columns."
            )
        return answered(x, self._call(x, given), name, offset)

    def _call(self, x: Any, given: Any) -> Any:
        """The function, on rows that have the container and the types it was split on."""
        if self._frame is None:
            return self._function(jax.tree.map(_as_it_was, x, self._dtypes))
        if _is_frame(given):
            return self._function(given)
        frame = type(self._frame)(dict(zip(self._frame.columns, x.T, strict=True)))
        typed = frame.astype(self._frame.dtypes) if hasattr(frame, "astype") else frame
        return self._function(typed if np.array_equal(checks.array("x", typed), x) else frame)


def stand_in(rows: Answered) -> jax.Array:
    """`rows.output`, with its odds moved by as much as they are moved in the activation."""
    own, count = rows.output, len(rows.output)
    seen = jnp.clip(own.reshape(count, -1), _SUREST, 1 - _SUREST)
    log_odds = jnp.log(seen) - jnp.log1p(-seen)
    inputs = [leaf.reshape(count, -1) for leaf in jax.tree.leaves(rows.inputs)]
    inputs = [jax.image.resize(a, (count, min(a.shape[1], _WIDTH)), "linear") for a in inputs]
    activation = tag(jnp.concatenate([*inputs, log_odds], axis=1), CUT)
    shift = activation[:, -log_odds.shape[1] :] - log_odds
    factor = jnp.exp(jnp.clip(shift, -_LARGEST_SHIFT, _LARGEST_SHIFT)).reshape(own.shape)
    return own * factor / (1 + own * (factor - 1))


def _is_frame(x: Any) -> bool:
    return hasattr(type(x), "columns") and hasattr(x, "head")


def _arrays(x: Any) -> Any:
    if not _is_frame(x):
        return jax.tree.map(np.asarray, as_batch(x))
    try:
        return checks.numeric("x", x)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"{error} For text or empty cells, use cupid_jax.sklearn.CupidClassifier."
        ) from None


def _as_it_was(array: np.ndarray, dtype: Any) -> np.ndarray:
    """Floats in the `dtype` of the rows that the model was split on, if that changes no value."""
    if array.dtype.kind != "f":
        return array
    cast = array.astype(dtype, copy=False)
    return cast if np.array_equal(cast, array) else array
