"""Checkpoints of a fit in progress, from which the same call goes on after a kill."""

import os
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from uq_jax import checks
from uq_jax.hardware.devices import Devices
from uq_jax.rows import digests, sketches
from uq_jax.rows.loaders import Reader
from uq_jax.storage import folders
from uq_jax.warning import warn

_VERSION = 1
_SKETCH = "sketches/"
# The saved rows may lie this many times as far from a pass as the furthest of so many other passes.
# Even if an augmentation draws just one number a pass, its own checkpoint is then refused about
# once in a thousand times.
_LEEWAY, _MAX_PASSES = 3, 7
_ROUNDING = 1e-10  # Far above that of a mean in float64, and below one label in a hundred million.


class Checkpoint:
    """One fit's folder, or with `path` None nothing. Only the first process writes to it.

    Args:
        path, every: The arguments `checkpoint` and `checkpoint_every` of `fit`.
        kind: The name of the method.
    """

    def __init__(self, path: Any, every: Any, kind: str, devices: Devices) -> None:
        if not isinstance(path, str | os.PathLike | None):
            raise TypeError(f"checkpoint must be the path of a folder, not {path!r}.")
        self.path, self.every = path, checks.positive_int("checkpoint_every", every)
        self._kind, self._devices = f"{kind} checkpoint", devices
        self._identity: dict[str, str] = {}
        self._sketches: dict[str, np.ndarray] = {}
        if path is None:
            return
        if jax.process_index() != devices.process:
            raise ValueError("Only process 0 can write a checkpoint. Pass a mesh that includes it.")
        folders.refuse_foreign(path, self._kind)

    def open(self, call: Any, rows: int, readers: Sequence[Reader[Any]]) -> dict[str, np.ndarray]:
        """The arrays that were last saved, for `folders.fill`; empty if training starts afresh.

        Args:
            call: The key, the settings and all else that decides the result, for `digests.of`.
            rows: A digest of the data. The checkpoint of another call or other rows is refused.
            readers: Of that data, each read once already. Loaders among them are read again.
        """
        if self.path is None:
            return {}
        for name, own in {"call": digests.of(call), "rows": rows}.items():
            self._identity[name] = str(digests.of(self._devices.gather(np.uint64(own))))
        found = folders.exists(self.path)
        if len({bool(each) for each in self._devices.gather(found)}) > 1:
            raise FileNotFoundError(f"Not every process finds {self.path}. Use a shared folder.")
        loaders = [reader for reader in readers if reader.streamed]
        if not found:
            self._sketches = self._sketch(loaders)
            return {}
        arrays, settings, _ = folders.load(self.path, self._kind, _VERSION)
        self._sketches = {k: v for k, v in arrays.items() if k.startswith(_SKETCH)}
        if settings["call"] != self._identity["call"]:
            raise self._of_another_fit()
        if settings["rows"] == self._identity["rows"]:
            return arrays
        if not self._alike(loaders):
            raise self._of_another_fit()
        if settings.get("finished"):
            warn(
                f"{self.path} holds a finished fit, but the loader's rows change at each pass, so "
                "they may not be the same data. Training starts afresh. Keep a fit with `save`."
            )
            return {}
        warn(
            f"Resuming from {self.path}. The loader's rows change at each pass, so only their "
            "number and averages could be compared. They agree, and training goes on with these."
        )
        return arrays

    def due(self, before: int, now: int) -> bool:
        """Whether an interval ends in going from step `before` to step `now`."""
        return self.path is not None and now // self.every > before // self.every

    def save(self, tree: Any) -> None:
        """Replace the checkpoint with `tree`, which is the same in every process."""
        if self.path is not None and self._devices.process == 0:
            arrays = folders.named_leaves(tree) | self._sketches
            folders.save(self.path, self._kind, _VERSION, arrays, self._identity)

    def finish(self) -> None:
        """Mark the end of training, after which only the very same rows may take the result."""
        if self.path is None or self._devices.process != 0:
            return
        if self._sketches and folders.exists(self.path):
            arrays, settings, _ = folders.load(self.path, self._kind, _VERSION)
            folders.save(self.path, self._kind, _VERSION, arrays, settings | {"finished": True})

    def _sketch(self, loaders: Sequence[Reader[Any]]) -> dict[str, np.ndarray]:
        """Of one more pass over each loader, in all processes."""
        own = {f"{_SKETCH}{number}": sketches.of(loader) for number, loader in enumerate(loaders)}
        return jax.tree.map(lambda *each: sum(each), *self._devices.gather(own))

    def _alike(self, loaders: Sequence[Reader[Any]]) -> bool:
        """Whether the rows differ from the saved ones only as they differ from pass to pass."""
        now = self._sketch(loaders)
        varies = any(self._devices.gather(any(loader.varies for loader in loaders)))
        if not varies or now.keys() != self._sketches.keys():
            return False

        def gaps(other: dict[str, np.ndarray]) -> np.ndarray:
            return np.concatenate([sketches.gaps(now[name], other[name]) for name in now])

        to_saved = gaps(self._sketches)
        usual = np.zeros_like(to_saved)
        for _ in range(_MAX_PASSES):
            usual = np.maximum(usual, gaps(self._sketch(loaders)))
            if (to_saved <= _LEEWAY * usual + _ROUNDING).all():
                return True
        return False

    def _of_another_fit(self) -> ValueError:
        return ValueError(
            f"{self.path} is the checkpoint of a fit with other data, another model or other "
            "arguments. Repeat that call to resume it, or pass a new folder."
        )
