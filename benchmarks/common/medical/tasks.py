"""A problem with its fine-tuned network and that network's activations, kept on disk."""

import dataclasses
import hashlib
import json
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import serialization

from benchmarks.data.medical import SPLITS, Images
from benchmarks.models import resnet
from benchmarks.models.fine_tuning import Network, Recipe, fine_tune
from benchmarks.summaries import timed
from uq_jax.rows import batches

CUTS = ("stage2", "stage3", "stage4")
_CHUNK = 32
_run = jax.jit(Network.activations)


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    """One network, shared by every method and seed.

    Attributes:
        folder: Holds the network, its activations and the rivals' scores.
    """

    images: Images
    network: Network
    folder: Path

    def activations(self, cut: str) -> np.ndarray:
        """Every row's output of a stage in `CUTS`; or, for "pooled", the classifier's input."""
        return self._pooled if cut == "pooled" else np.load(self.folder / f"{cut}.npy", "r")

    def describe(self) -> dict[str, Any]:
        """The sizes and the network's cost, for a result file."""
        images, test = self.images, self.images.split == "test"
        jax.block_until_ready(_run(self.network, chunk := images.x[:_CHUNK]))
        return {
            "name": images.name,
            "rows": [len(images.rows(split)) for split in SPLITS],
            "foreign": {name: np.sum(test & (images.origin == name)) for name in images.foreign},
            "side": self.network.side,
            "seconds": timed(lambda: _run(self.network, chunk))[1] * test.sum() / _CHUNK,
        }

    @cached_property
    def logits(self) -> np.ndarray:
        return np.asarray(self.network.classify(self._pooled), np.float64)

    @cached_property
    def _pooled(self) -> np.ndarray:
        return np.asarray(self.activations("stage4").mean(axis=(1, 2)))


def prepare(images: Images, recipe: Recipe, cache: Path) -> Task:
    """Fine-tune and run the network, or load what the same images and recipe left in `cache`."""
    digest = hashlib.sha256(repr(recipe).encode())
    for array in (images.x, images.y, images.split):
        digest.update(array.tobytes())
    folder = cache / "medical" / digest.hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    weights = folder / "network.msgpack"
    # Each .json file is written last, so a stopped run starts that work again.
    kept(folder / "network.json", lambda: _tune(images, recipe, weights))
    variables = jax.device_put(serialization.msgpack_restore(weights.read_bytes()))
    network = Network(variables, recipe.side)
    kept(folder / "activations.json", lambda: _store(network, images.x, folder))
    return Task(images, network, folder)


def kept(path: Path, work: Callable[[], Any]) -> Any:
    """What `work` returns, as JSON values, or what it left at `path` in an earlier run."""
    if not path.exists():
        path.write_text(json.dumps(work()), encoding="utf-8")
    return json.loads(path.read_bytes())


def _tune(images: Images, recipe: Recipe, path: Path) -> None:
    rows = images.rows("train")
    variables = fine_tune(resnet.load(), recipe, images.x[rows], images.y[rows], images.classes)
    path.write_bytes(serialization.to_bytes(variables))


def _store(network: Network, x: np.ndarray, folder: Path) -> None:
    shapes = _run.eval_shape(network, x)
    files = {
        cut: np.lib.format.open_memmap(folder / f"{cut}.npy", "w+", np.float32, shapes[cut].shape)
        for cut in CUTS
    }
    for index, chunk in enumerate(batches.each_chunk(lambda rows: _run(network, rows), x, _CHUNK)):
        for cut, file in files.items():
            file[index * _CHUNK : (index + 1) * _CHUNK] = chunk[cut]
    for file in files.values():
        file.flush()
