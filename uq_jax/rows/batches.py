"""Rows in batches of few shapes, so that few programs are compiled."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np


def generator(key: jax.Array) -> np.random.Generator:
    """A NumPy generator that `key` decides, for shuffling on the host."""
    return np.random.default_rng(np.asarray(jax.random.key_data(key)))


def bucket(rows: int) -> int:
    """The padded size for `rows` rows: 1, 8, 32, 128, then powers of two."""
    return next((size for size in (1, 8, 32, 128) if rows <= size), 1 << (rows - 1).bit_length())


def count(tree: Any) -> int:
    """The number of rows in a pytree of arrays."""
    return len(jax.tree.leaves(tree)[0])


def take(tree: Any, rows: Any) -> Any:
    """The chosen rows of every array in `tree`."""
    return jax.tree.map(lambda leaf: leaf[rows], tree)


def join(trees: Iterable[Any]) -> Any:
    """The rows of `trees`, one after another, on the host."""
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *trees)


def pad(tree: Any, size: int) -> Any:
    """`tree` with its last row repeated up to `size` rows: zeros might be invalid input."""
    rows = count(tree)
    return tree if rows == size else take(tree, np.minimum(np.arange(size), rows - 1))


def each_chunk(fn: Callable[[Any], Any], arrays: Any, batch_size: int) -> Iterator[Any]:
    """`fn` of each padded chunk of `arrays`, on the host and without the padding."""
    rows = count(arrays)
    # A short last chunk takes the full size: a second shape would cost a compilation.
    size = min(batch_size, bucket(rows))
    started = (
        (start, fn(pad(take(arrays, slice(start, start + size)), size)))
        for start in range(0, rows, size)
    )
    for start, result in one_ahead(started):
        yield on_host(result, min(size, rows - start))


def on_host(tree: Any, rows: int) -> Any:
    """The first `rows` of every array in `tree`, as NumPy's."""
    if jax.default_backend() != "cpu":
        tree = jax.device_get(tree)  # All the copies then start at once.
    return jax.tree.map(lambda leaf: np.asarray(leaf)[:rows], tree)


def one_ahead(items: Iterable[Any]) -> Iterator[Any]:
    """`items`, each given once the next has been made, so that the device always has work."""
    pending: list[Any] = []
    for item in items:
        yield from pending
        pending = [item]
    yield from pending


def map_rows(fn: Callable[[Any], Any], arrays: Any, batch_size: int) -> Any:
    """`fn(arrays)` for a row-wise `fn`, with at most `batch_size` rows on the device at once.

    `arrays` and the result are pytrees of host arrays with rows on the first axis.
    """
    if (rows := count(arrays)) == bucket(rows) <= batch_size:  # As for one row: spare all the rest.
        return jax.tree.map(np.array, fn(arrays))
    return join(each_chunk(fn, arrays, batch_size))


def rechunked(pieces: Iterable[Any], size: int) -> Iterator[Any]:
    """The rows of `pieces`, `size` at a time and then the rest. A loader may reuse its buffers."""
    waiting: list[Any] = []
    held = 0
    for piece in pieces:
        start = 0
        while start < count(piece):
            waiting.append(jax.tree.map(np.copy, take(piece, slice(start, start + size - held))))
            start, held = start + count(waiting[-1]), held + count(waiting[-1])
            if held == size:
                yield waiting[0] if len(waiting) == 1 else join(waiting)
                waiting, held = [], 0
    if waiting:
        yield join(waiting)
