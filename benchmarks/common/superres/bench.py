"""The images and the frozen generator that every super-resolution method is given."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
from flax import serialization

import cupid_jax as cupid
from benchmarks.data import superres as images
from benchmarks.data.superres import Pair
from benchmarks.models import generator
from benchmarks.models.generator import Generator, Schedule
from benchmarks.runner import Run

BEFORE, AFTER = "trunk", "upsampling"  # The paper's two places for the plug-in.
NATURAL = ("Set5", "Set14", "BSDS100")
SMALL_SETS = ("Set5", "Set14")  # The only ones in the paper's Tables 15 and 21 to 25.
_FOLDERS = {name: name for name in NATURAL} | {"IXI": "IXI_T1_2mm"}


@dataclasses.dataclass(frozen=True)
class Size:
    """How large a run is. Sides are in pixels of the small image.

    Attributes:
        generator, schedule: The generator, and its training.
        folders: The training sets. The first `validation` images of the last are held out.
        sides: For each test set, the centre square that is scored; None for whole images.
        patches: How many training patches CUPID and BayesCap get.
        bayescap, paper, ablation: The training of BayesCap, of the paper's preset, and of each
            variant in the ablations.
    """

    generator: Generator
    schedule: Schedule
    folders: tuple[str, ...]
    validation: int
    sides: dict[str, int | None]
    patches: int
    bayescap: Schedule
    paper: Schedule
    ablation: Schedule


_TABLE_13 = Schedule(300_000, batch_size=16, side=32, learning_rate=1e-5)
FULL = Size(
    generator=Generator(width=64, blocks=23, fine_width=64),
    schedule=dataclasses.replace(_TABLE_13, learning_rate=1e-4),
    folders=("DIV2K",),
    validation=20,
    sides=dict.fromkeys(_FOLDERS),
    patches=20_000,
    bayescap=dataclasses.replace(_TABLE_13, learning_rate=1e-4),
    paper=_TABLE_13,
    ablation=_TABLE_13,
)
STORED = Size(
    generator=Generator(width=32, blocks=1, fine_width=8),
    schedule=Schedule(4000, batch_size=4, side=24, learning_rate=3e-3),
    folders=("T91", "BSDS200"),
    validation=20,
    # Each shape costs a compilation, so the natural sets share the largest square that fits all.
    sides={"Set5": 57, "Set14": 57, "BSDS100": 57, "IXI": 22},
    patches=2000,
    bayescap=Schedule(1500, batch_size=4, side=24, learning_rate=3e-3),
    paper=Schedule(1000, batch_size=2, side=24, learning_rate=1e-3),
    ablation=Schedule(500, batch_size=4, side=16, learning_rate=3e-3),
)
_GLIMPSE = Schedule(40, batch_size=2, side=16, learning_rate=3e-3)
QUICK = Size(
    generator=Generator(width=16, blocks=0, fine_width=4),
    schedule=dataclasses.replace(_GLIMPSE, steps=400),
    folders=("T91",),
    validation=4,
    sides={"Set5": 16},
    patches=64,
    bayescap=_GLIMPSE,
    paper=dataclasses.replace(_GLIMPSE, steps=20, learning_rate=1e-3),
    ablation=_GLIMPSE,
)


class Bench:
    """A run's images and generator, each read or trained when it is first needed."""

    def __init__(self, run: Run) -> None:
        self.run, self.size = run, QUICK if run.quick else FULL if run.full else STORED
        *others, last = (list(images.read(run.data, name).values()) for name in self.size.folders)
        self._held, rest = last[: self.size.validation], last[self.size.validation :]
        self._training = [pair for folder in (*others, rest) for pair in folder]

    def batches(self, schedule: Schedule, seed: int) -> Iterator[Pair]:
        """Endless batches of patches from the training images."""
        return images.patches(self._training, schedule.batch_size, schedule.side, seed)

    def patches(self, seed: int) -> tuple[Pair, Pair]:
        """One set of patches from the training images, and one from the held-out images."""
        count, side = self.size.patches, self.size.schedule.side
        return (
            next(images.patches(self._training, count, side, seed)),
            next(images.patches(self._held, count // 16, side, seed)),
        )

    @cached_property
    def validation(self) -> list[Pair]:
        """The held-out images, each as a batch of one."""
        return [_alone(pair, self.size.sides["Set5"]) for pair in self._held]

    @cached_property
    def tests(self) -> dict[str, dict[str, Pair]]:
        """By set and by name, each test image as a batch of one."""
        return {
            name: {
                title: _alone(pair, side)
                for title, pair in images.read(self.run.data, _FOLDERS[name]).items()
            }
            for name, side in self.size.sides.items()
        }

    @cached_property
    def trained(self) -> dict[str, Any]:
        """The generator's `weights`."""

        def train() -> dict[str, Any]:
            schedule = self.size.schedule
            batches = self.batches(schedule, 0)
            return {"weights": generator.train(self.size.generator, batches, schedule)}

        return self.kept("generator", (), train)

    @cached_property
    def model(self) -> Callable[[Any], Any]:
        """The frozen generator."""
        return jax.jit(partial(self.size.generator.apply, jax.device_put(self.trained["weights"])))

    @cached_property
    def residuals(self) -> dict[str, dict[str, np.ndarray]]:
        """The generator's output less the target, (H, W, 3), for each of `tests`."""
        return {
            name: {title: (np.asarray(self.model(x)) - y)[0] for title, (x, y) in pairs.items()}
            for name, pairs in self.tests.items()
        }

    def split(self, at: str) -> cupid.Split:
        """The generator, cut at a layer."""
        side = self.size.schedule.side
        return cupid.split(self.model, images.stack([images.centre(self._held[0], side)]).small, at)

    def kept(self, name: str, settings: Any, make: Callable[[], Any]) -> Any:
        """`make()`, or what it left in the cache for the same generator and `settings`."""
        size = self.size
        digest = hashlib.sha256(repr((size.generator, size.schedule, settings)).encode())
        for pair in self._training:
            digest.update(pair.small.tobytes())
        path = self.run.cache / "superres" / f"{name}-{digest.hexdigest()[:16]}.msgpack"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            unfinished = path.with_suffix(".partial")
            unfinished.write_bytes(serialization.msgpack_serialize(make()))
            unfinished.replace(path)
        return serialization.msgpack_restore(path.read_bytes())


def _alone(pair: Pair, side: int | None) -> Pair:
    return images.stack([pair if side is None else images.centre(pair, side)])
