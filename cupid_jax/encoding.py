"""Runs the backbone once over users' rows, and keeps what training needs on the host."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np
from tqdm.auto import tqdm

from cupid_jax import inputs, model
from cupid_jax.inputs import Shapes
from cupid_jax.layout import Layout
from cupid_jax.sources import Source
from cupid_jax.splitting import Features, Split
from cupid_jax.views import Pooling, Vectors
from uq_jax import batches


class Encoded(NamedTuple):
    """What the frozen model makes of some rows."""

    features: Features
    views: Vectors
    output: jax.Array


class Cache(NamedTuple):
    """Rows as `train_step` takes them."""

    features: Features
    y: Any
    mask: Any


class Sample(NamedTuple):
    """Rows on the host: the cache, the views of the leading ones, and each one's squared error."""

    cache: Cache
    views: Vectors
    errors: np.ndarray


@jax.jit(static_argnums=(0, 1))
def encode(layout: Layout, pooling: Pooling, parts: Split, x: Any, mask: Any) -> Encoded:
    """One pass of the model. `fit`, `predict` and `calibrate` share its compiled form."""
    features, taps = parts.backbone_with_taps(x)
    views = pooling.views(layout, x, features, taps, mask)
    return Encoded(features, views, model.run_head(parts, features))


def chunk_size(shapes: Shapes, x: Any) -> int:
    """How many rows to run at once: a power of two that keeps each array near 8 MB."""
    sizes = [shapes.activation, shapes.output, *(leaf.shape for leaf in jax.tree.leaves(x))]
    rows = 2**21 // max(math.prod(shape[1:]) for shape in sizes)
    return min(1 << max(rows.bit_length() - 1, 0), 256)


def row_bytes(pooling: Pooling, parts: Split, source: Source) -> tuple[int, int]:
    """The memory that one row takes in the cache, and in the views."""
    x, y, mask = source.first
    encoded = encode.eval_shape(source.shapes.layout, pooling, parts, x, mask)
    cached, viewed = (
        sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))
        for tree in ((encoded.features, y, mask), encoded.views)
    )
    return cached, viewed


def sample(
    pooling: Pooling, parts: Split, source: Source, numbers: np.ndarray, viewed: int, progress: bool
) -> Sample:
    """The rows with these `numbers`, in that order, with views for the first `viewed` of them."""
    layout, order = source.shapes.layout, np.argsort(numbers)
    size = min(chunk_size(source.shapes, source.first.x), batches.bucket(len(numbers)))
    result, start = None, 0
    with tqdm(total=len(numbers), desc="model", unit="row", disable=not progress) as bar:
        for rows in source.chunks(numbers[order], size):
            places = order[start : (start := start + len(rows.y))]
            encoded = encode(layout, pooling, parts, *batches.pad((rows.x, rows.mask), size))
            features, views, output = batches.take(jax.device_get(encoded), slice(len(places)))
            inputs.check_output(source.name, output, numbers[places])
            cache = Cache(features, rows.y, rows.mask)
            if result is None:
                if layout.classification:
                    inputs.check_logits(output)
                empty = _empty(cache, len(numbers)), _empty(views, min(viewed, len(numbers)))
                result = Sample(*empty, np.empty(len(numbers)))
            _store(result.cache, places, cache)
            _store(result.views, places[places < viewed], batches.take(views, places < viewed))
            result.errors[places] = _errors(layout, output, rows)
            bar.update(len(places))
    assert result is not None
    return result


def _empty(like: Any, rows: int) -> Any:
    return jax.tree.map(lambda leaf: np.empty((rows, *leaf.shape[1:]), leaf.dtype), like)


def _store(target: Any, places: np.ndarray, values: Any) -> None:
    for into, leaf in zip(jax.tree.leaves(target), jax.tree.leaves(values), strict=True):
        into[places] = leaf


def _errors(layout: Layout, output: np.ndarray, rows: inputs.Rows) -> np.ndarray:
    wrong = output.argmax(axis=-1) != rows.y if layout.classification else output - rows.y
    counted = inputs.counted(rows.mask, wrong.shape).reshape(len(wrong), -1)
    squared = np.square(wrong.reshape(counted.shape), dtype=np.float64)
    return (squared * counted).sum(axis=1) / np.maximum(counted.sum(axis=1), 1)
