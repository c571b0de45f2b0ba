"""Runs the backbone over users' rows, and keeps what training needs on the host."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from tqdm.auto import tqdm

from cupid_jax import masks
from cupid_jax.novelty.views import Pooling, Vectors
from cupid_jax.outputs.layout import Layout
from cupid_jax.pure import model
from cupid_jax.pure.model import Frozen
from cupid_jax.rows.checks import Rows, Shapes, check_output
from cupid_jax.rows.sources import Source
from cupid_jax.splitting import Features, Split
from uq_jax.hardware.compiling import fusing_jit
from uq_jax.hardware.devices import Devices, accelerator_bytes
from uq_jax.rows import batches, packing, seen

_CHUNK_VALUES = 2**21  # In the largest array of a chunk: 8 MB, which a CPU's cache can hold.
# The model's inner arrays are not seen, and those of attention are large. So only a narrow table,
# for which the fixed time of a call would count, gets the larger number of rows.
_MOST_CHUNK_ROWS, _MOST_TABLE_ROWS, _NARROW = 256, 1024, 256
# On an accelerator that array may take one of so many parts of the memory. The layers of an image
# model are some twenty times its input, and several are alive at once.
_MEMORY_PARTS, _MOST_ACCELERATED_ROWS = 512, 4096


class Encoded(NamedTuple):
    """What the frozen model makes of some rows: last its output, `raw` and as its kind reads it.

    For a large vocabulary, those two are None.
    """

    features: Features
    views: Vectors
    raw: Any
    output: Any


class Cache(NamedTuple):
    """Rows as `train_step` takes them: `frozen` is a `Frozen`, or in a batch a `Patched`."""

    frozen: Any
    y: Any
    mask: Any


class Sample(NamedTuple):
    """Rows on the host: the cache, their squared errors and hashes, and of the leading ones more.

    Attributes:
        views, originals: The views, and the rows as they were given; each of as many as was asked.
    """

    cache: Cache
    views: Vectors
    errors: np.ndarray
    hashes: np.ndarray
    originals: Rows


class Chunk(NamedTuple):
    """Some `rows`, their `places` among the numbers that were asked for, and their `result`."""

    places: np.ndarray
    rows: Rows
    result: Any


@jax.jit(static_argnums=(0, 1))
def encode(layout: Layout, pooling: Pooling, parts: Split, x: Any, mask: Any) -> Encoded:
    """One pass of the model."""
    features, taps = parts._backbone_with_taps(x)
    views = pooling.views(layout, x, features, taps, mask)
    output = jax.eval_shape(model.run_head, parts, features).shape
    if layout.defers(features.activation.shape, output):
        return Encoded(features, views, None, None)
    raw = model.run_head(parts, features)
    return Encoded(features, views, raw, layout.kind.read(raw))


_encode_images = fusing_jit(encode, static_argnums=(0, 1))


def run(layout: Layout, pooling: Pooling, parts: Split, x: Any, mask: Any) -> Encoded:
    """`encode`, outside any `jit`. Around a large model, all calls share its compiled form."""
    return (_encode_images if are_images(x) else encode)(layout, pooling, parts, x, mask)


def are_images(x: Any) -> bool:
    """Whether any array of `x` holds images or volumes."""
    return any(leaf.ndim >= 4 for leaf in jax.tree.leaves(x))


def chunk_size(shapes: Shapes, x: Any) -> int:
    """How many rows to run at once on this process's devices: a power of two."""
    return rows_at_once(shapes, x, accelerator_bytes())


def rows_at_once(shapes: Shapes, x: Any, memory: int | None) -> int:
    """`chunk_size` for an accelerator with so many bytes of `memory`, or with None for a CPU."""
    leaves = jax.tree.leaves(x)
    is_table = all(a.ndim == 2 and a.shape[1] <= _NARROW and a.dtype.kind == "f" for a in leaves)
    values, most = _CHUNK_VALUES, _MOST_TABLE_ROWS if is_table else _MOST_CHUNK_ROWS
    if memory is not None:
        values, most = max(memory // _MEMORY_PARTS // 4, values), _MOST_ACCELERATED_ROWS
    sizes = [shapes.activation, shapes.output, *(leaf.shape for leaf in leaves)]
    rows = values // max(math.prod(shape[1:]) for shape in sizes)
    return min(1 << max(rows.bit_length() - 1, 0), most)


def over(
    fn: Callable[[Any], Any], source: Source, numbers: np.ndarray, devices: Devices
) -> Iterator[Chunk]:
    """The rows with these `numbers` in chunks, with `fn((x, mask))` of each on the host.

    They come in the source's order, and the `output` of each result is checked.
    """
    order, size = np.argsort(numbers), step_size(source, len(numbers), devices)
    found = each(fn, source.chunks(numbers[order], size), size, devices)
    for index, (rows, result) in enumerate(found):
        places = order[index * size : (index + 1) * size]
        check_output(source.name, result, numbers[places])
        yield Chunk(places, rows, result)


def step_size(source: Source, rows: int, devices: Devices) -> int:
    """How many of so many `rows` these `devices` take at once."""
    size = chunk_size(source.shapes, source.first.x) * devices.local_count
    return devices.share(min(size, batches.bucket(rows)))


def each(
    fn: Callable[[Any], Any], chunks: Iterable[Rows], size: int, devices: Devices
) -> Iterator[tuple[Rows, Any]]:
    """`chunks` of at most `size` rows, with `fn((x, mask))` of each on the host."""
    started = ((rows, fn(devices.shard(batches.pad((rows.x, rows.mask), size)))) for rows in chunks)
    for rows, result in batches.one_ahead(started):
        yield rows, packing.unpacked(batches.on_host(result, len(rows.y)))


@dataclasses.dataclass(frozen=True)
class Encoder:
    """Runs the frozen model over a source's rows, on the devices of this process."""

    parts: Split
    pooling: Pooling
    devices: Devices
    progress: bool

    def row_bytes(self, source: Source) -> tuple[int, int]:
        """The memory that one row takes in the cache, and in the views."""
        cache, views = self._outline(source)
        return _bytes(cache), _bytes(views)

    def runner(self, source: Source) -> Callable[[Any], Encoded]:
        """From `(x, mask)` like those of `source` to what the model makes of them."""
        layout, parts = source.shapes.layout, self.devices.replicate(self.parts)
        return lambda batch: run(layout, self.pooling, parts, *batch)

    def sample(self, source: Source, numbers: np.ndarray, viewed: int, kept: int = 0) -> Sample:
        """The rows with these `numbers`, in that order. The first are `viewed`, and `kept`."""
        layout = source.shapes.layout
        cache, views = self._outline(source)
        count = len(numbers)
        cache, views = _empty(cache, count), _empty(views, min(viewed, count))
        originals = _empty(source.first, min(kept, count))
        sample = Sample(cache, views, np.zeros(count), np.zeros(count, np.uint64), originals)
        chunks = over(self.runner(source), source, numbers, self.devices)
        hidden = None if self.progress else True
        with tqdm(total=count, desc="model", unit="row", disable=hidden) as bar:
            for index, (places, rows, encoded) in enumerate(chunks):
                if index == 0 and encoded.output is not None:
                    layout.kind.check_sample(encoded.output, rows.y)
                _store(sample.cache, places, Cache(_kept(encoded), rows.y, rows.mask))
                in_view = places < viewed
                _store(sample.views, places[in_view], batches.take(encoded.views, in_view))
                _store(originals, places[places < kept], batches.take(rows, places < kept))
                if encoded.output is not None:
                    sample.errors[places] = _errors(layout, encoded.output, rows)
                if source.reader.streamed:  # Arrays keep their rows' numbers, and need none.
                    sample.hashes[places] = seen.hashes((rows.x, rows.y))
                bar.update(len(places))
        return sample

    def _outline(self, source: Source) -> tuple[Cache, Vectors]:
        """The shapes and types of one row's cache and views."""
        x, y, mask = source.first
        encoded = encode.eval_shape(source.shapes.layout, self.pooling, self.parts, x, mask)
        y = y.astype(jax.dtypes.canonicalize_dtype(y.dtype))
        return Cache(_kept(encoded), y, mask), encoded.views


def _kept(encoded: Encoded) -> Frozen:
    """Keeping the output saves a pass of the head at each step, unless it would fill the cache."""
    small = _bytes(encoded.raw) <= _bytes(encoded.features)
    return Frozen(encoded.features, encoded.raw if small else None)


def _bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def _empty(like: Any, rows: int) -> Any:
    return jax.tree.map(lambda leaf: np.empty((rows, *leaf.shape[1:]), leaf.dtype), like)


def _store(target: Any, places: np.ndarray, values: Any) -> None:
    for into, leaf in zip(jax.tree.leaves(target), jax.tree.leaves(values), strict=True):
        into[places] = leaf


def _errors(layout: Layout, output: np.ndarray, rows: Rows) -> np.ndarray:
    counted = masks.counted(rows.mask, rows.y.shape).reshape(len(output), -1)
    squared = np.square(layout.kind.errors(output, rows.y).reshape(counted.shape), dtype=np.float64)
    return (squared * counted).sum(axis=1) / np.maximum(counted.sum(axis=1), 1)
