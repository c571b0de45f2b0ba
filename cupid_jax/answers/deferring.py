"""The logits of a large vocabulary, worked out a few tokens at a time and only when they are asked.

What is kept instead is the head's input, in pieces. A piece is one token, or one whole row if the
head mixes tokens.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from cupid_jax.outputs.layout import tokens_at_once
from cupid_jax.outputs.protocol import Output, Shape
from cupid_jax.pure import model
from cupid_jax.splitting import Features, Split
from uq_jax.rows import batches

_STATIC = {"static": True}


@jax.jit(static_argnums=0)
def outputs(kind: Output, parts: Split, pieces: Features) -> tuple[jax.Array, jax.Array]:
    """The prediction and the logits of some pieces."""
    raw = model.run_head(parts, pieces)
    return kind.prediction(raw), kind.read(raw)


class Head(NamedTuple):
    """`outputs` for one model. Those of one fit are equal, so that their results can be joined."""

    kind: Output
    parts: Split

    def __call__(self, pieces: Features) -> tuple[jax.Array, jax.Array]:
        return outputs(self.kind, self.parts, pieces)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Deferred:
    """Stands for logits (N, T, classes).

    Attributes:
        pieces: Host arrays (N, P, ...), with P pieces in each row.
        head: `outputs`, from those arrays for (M, ...) pieces.
        row: (T, classes).
    """

    pieces: Any
    head: Any = dataclasses.field(metadata=_STATIC)
    row: Shape = dataclasses.field(metadata=_STATIC)

    @property
    def shape(self) -> Shape:
        """That of the logits."""
        return (batches.count(self.pieces), *self.row)

    def prediction(self) -> np.ndarray:
        """The model's probabilities."""
        return self._collect(lambda prediction, logits, where: prediction)

    def map(self, fn: Callable[..., np.ndarray], *arrays: np.ndarray) -> np.ndarray:
        """`fn(logits, *arrays)`, for arrays (N, T, ...) and an `fn` that takes tokens singly."""
        return self._collect(
            lambda prediction, logits, where: fn(logits, *batches.take(arrays, where))
        )

    def _collect(self, fn: Callable[..., np.ndarray]) -> np.ndarray:
        rows, tokens, classes = self.shape
        pieces = jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), self.pieces)
        size = max(tokens_at_once(classes) * batches.count(pieces) // (rows * tokens), 1)
        result, done = None, 0
        for found in batches.each_chunk(self.head, pieces, size):
            prediction, logits = (array.reshape(-1, classes) for array in found)
            where = np.divmod(done + np.arange(len(logits)), tokens)
            part, done = fn(prediction, logits, where), done + len(logits)
            if result is None:
                result = np.empty((rows, tokens, *part.shape[1:]), part.dtype)
            result[where] = part
        return np.asarray(result)


def mapped(fn: Callable[..., Any], output: Any, *arrays: Any) -> Any:
    """`fn(output, *arrays)`, whether `output` is an array or is `Deferred`."""
    if not isinstance(output, Deferred):
        return fn(output, *arrays)
    return output.map(fn, *(np.broadcast_to(a, output.shape[:2] + a.shape[2:]) for a in arrays))
