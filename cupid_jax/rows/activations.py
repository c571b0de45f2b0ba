"""Runs the backbone over users' rows, and keeps what training needs on the host."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from tqdm.auto import tqdm

from cupid_jax.novelty.views import Pooling, Vectors
from cupid_jax.outputs.layout import Layout
from cupid_jax.pure import model
from cupid_jax.pure.model import Frozen
from cupid_jax.rows import checks as inputs
from cupid_jax.rows.checks import Rows, Shapes
from cupid_jax.rows.sources import Source
from cupid_jax.splitting import Features, Split
from uq_jax.hardware.compiling import fusing_jit
from uq_jax.hardware.devices import Devices
from uq_jax.rows import batches


class Encoded(NamedTuple):
    """What the frozen model makes of some rows."""

    features: Features
    views: Vectors
    output: jax.Array


class Cache(NamedTuple):
    """Rows as `train_step` takes them."""

    frozen: Frozen
    y: Any
    mask: Any


class Sample(NamedTuple):
    """Rows on the host: the cache, the views of the leading ones, and each one's squared error."""

    cache: Cache
    views: Vectors
    errors: np.ndarray


@jax.jit(static_argnums=(0, 1))
def encode(layout: Layout, pooling: Pooling, parts: Split, x: Any, mask: Any) -> Encoded:
    """One pass of the model."""
    features, taps = parts._backbone_with_taps(x)
    views = pooling.views(layout, x, features, taps, mask)
    return Encoded(features, views, model.run_head(parts, features))


_encode_images = fusing_jit(encode, static_argnums=(0, 1))


def run(layout: Layout, pooling: Pooling, parts: Split, x: Any, mask: Any) -> Encoded:
    """`encode`, outside any `jit`. `fit`, `predict` and `calibrate` share its compiled form."""
    images = any(leaf.ndim >= 4 for leaf in jax.tree.leaves(x))
    return (_encode_images if images else encode)(layout, pooling, parts, x, mask)


def chunk_size(shapes: Shapes, x: Any) -> int:
    """How many rows to run at once: a power of two that keeps each array near 8 MB."""
    sizes = [shapes.activation, shapes.output, *(leaf.shape for leaf in jax.tree.leaves(x))]
    rows = 2**21 // max(math.prod(shape[1:]) for shape in sizes)
    return min(1 << max(rows.bit_length() - 1, 0), 256)


def over(
    fn: Callable[[Any], Any], source: Source, numbers: np.ndarray, devices: Devices
) -> Iterator[tuple[Rows, Any]]:
    """Chunks of the rows with these rising `numbers`, each with `fn((x, mask))` on the host."""
    size = chunk_size(source.shapes, source.first.x) * devices.local_count
    size = devices.share(min(size, batches.bucket(len(numbers))))
    started = (
        (rows, fn(devices.shard(batches.pad((rows.x, rows.mask), size))))
        for rows in source.chunks(numbers, size)
    )
    for rows, result in batches.one_ahead(started):
        result = batches.take(jax.device_get(result), slice(len(rows.y)))
        inputs.check_output(source.name, result.output, numbers[: len(rows.y)])
        numbers = numbers[len(rows.y) :]
        yield rows, result


@dataclasses.dataclass(frozen=True)
class Encoder:
    """Runs the frozen model over a source's rows, on the devices of this process."""

    parts: Split
    pooling: Pooling
    devices: Devices
    progress: bool

    def row_bytes(self, source: Source) -> tuple[int, int]:
        """The memory that one row takes in the cache, and in the views."""
        x, y, mask = source.first
        encoded = encode.eval_shape(source.shapes.layout, self.pooling, self.parts, x, mask)
        return _bytes((_kept(encoded), y, mask)), _bytes(encoded.views)

    def sample(self, source: Source, numbers: np.ndarray, viewed: int) -> Sample:
        """The rows with these `numbers`, in that order, with views for the first `viewed`."""
        layout, order = source.shapes.layout, np.argsort(numbers)
        parts = self.devices.replicate(self.parts)
        chunks = over(
            lambda rows: run(layout, self.pooling, parts, *rows),
            source,
            numbers[order],
            self.devices,
        )
        result, start = None, 0
        hidden = None if self.progress else True
        with tqdm(total=len(numbers), desc="model", unit="row", disable=hidden) as bar:
            for rows, encoded in chunks:
                places = order[start : (start := start + len(rows.y))]
                cache, views = Cache(_kept(encoded), rows.y, rows.mask), encoded.views
                if result is None:
                    if layout.classification:
                        inputs.check_logits(encoded.output)
                    empty = _empty(cache, len(numbers)), _empty(views, min(viewed, len(numbers)))
                    result = Sample(*empty, np.empty(len(numbers)))
                _store(result.cache, places, cache)
                _store(result.views, places[places < viewed], batches.take(views, places < viewed))
                result.errors[places] = _errors(layout, encoded.output, rows)
                bar.update(len(places))
        assert result is not None
        return result


def _kept(encoded: Encoded) -> Frozen:
    """Keeping the output saves a pass of the head at each step, unless it would fill the cache."""
    small = _bytes(encoded.output) <= _bytes(encoded.features)
    return Frozen(encoded.features, encoded.output if small else None)


def _bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def _empty(like: Any, rows: int) -> Any:
    return jax.tree.map(lambda leaf: np.empty((rows, *leaf.shape[1:]), leaf.dtype), like)


def _store(target: Any, places: np.ndarray, values: Any) -> None:
    for into, leaf in zip(jax.tree.leaves(target), jax.tree.leaves(values), strict=True):
        into[places] = leaf


def _errors(layout: Layout, output: np.ndarray, rows: Rows) -> np.ndarray:
    wrong = output.argmax(axis=-1) != rows.y if layout.classification else output - rows.y
    counted = inputs.counted(rows.mask, wrong.shape).reshape(len(wrong), -1)
    squared = np.square(wrong.reshape(counted.shape), dtype=np.float64)
    return (squared * counted).sum(axis=1) / np.maximum(counted.sum(axis=1), 1)
