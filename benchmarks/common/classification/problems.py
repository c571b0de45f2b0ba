"""Classification problems with clean rows, classes never trained on, and foreign inputs.

The rows of a problem are fixed, so that every method and every seed sees the same ones.
"""

import gzip
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from benchmarks.data import locate

MAX_TEST_ROWS = 4000
MAX_NOVEL_ROWS = 1500

Labelled = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Problem:
    """Inputs are float32, (N, columns) or (N, height, width, channels); labels are int32 from 0.

    Inputs are standardised on `train`: tables per column, with binary columns left at 0 and 1,
    and images per channel.
    """

    train: Labelled
    calibration: Labelled
    test: Labelled
    withheld: np.ndarray  # inputs of the classes that the other three leave out
    foreign: np.ndarray  # another data set, or shifted copies of a table's test rows
    classes: int
    elsewhere: Mapping[str, Labelled] = field(default_factory=dict)  # other places or times


def covertype(folder: Path) -> Problem:
    """54 columns, 44 of them one-hot. The three rarest cover types are withheld."""
    with np.load(locate(folder, "covertype.npz")) as file:
        return assemble(file["x"], file["y"], withhold=(3, 4, 5), train=100_000, calibration=2000)


def fashion(folder: Path) -> Problem:
    """28x28 grey images. Pullovers, sandals and bags are withheld; CIFAR-10 is foreign."""
    x, y = fashion_mnist(folder, "train")
    foreign = cifar(folder, side=28, mode="L")
    return assemble(x, y, withhold=(2, 5, 8), train=8000, calibration=2000, foreign=foreign)


def digits(folder: Path) -> Problem:
    """8x8 grey images. The digits 4 and 6 are withheld; Fashion-MNIST is foreign."""
    from sklearn.datasets import load_digits

    x, y = load_digits(return_X_y=True)
    x = x.reshape(-1, 8, 8, 1) * (255 / 16)
    foreign = resized(fashion_mnist(folder, "t10k")[0][:600, ..., 0], side=8, mode="L")
    return assemble(x, y, withhold=(4, 6), train=500, calibration=300, foreign=foreign)


def letter(folder: Path) -> Problem:
    """16 statistics of a printed capital. E, J, O, T and Y are withheld."""
    x, y = mlbench(folder, "LetterRecognition", label="lettr")
    return assemble(x, y, withhold=(4, 9, 14, 19, 24), train=8000, calibration=2000)


def dna(folder: Path) -> Problem:
    """180 binary columns for 60 nucleotides. Exon-to-intron junctions are withheld."""
    x, y = mlbench(folder, "DNA", label="Class")
    return assemble(x, y, withhold=(0,), train=1000, calibration=500)


def satellite(folder: Path) -> Problem:
    """Four spectral bands of a 3x3 Landsat patch. Vegetation stubble is withheld."""
    x, y = mlbench(folder, "Satellite", label="classes")
    return assemble(x, y, withhold=(4,), train=2500, calibration=1000)


def ham10000(folder: Path) -> Problem:
    """24x24 skin lesions. The three rarest diagnoses are withheld; CIFAR-10 is foreign."""
    with np.load(locate(folder, "ham10000.npz")) as file:
        # One image of each lesion, so that no lesion is on both sides of a split.
        _, rows = np.unique(file["lesion_id"], return_index=True)
        x, y = resized(file["x"][rows], side=24, mode="RGB"), file["y"][rows]
    foreign = cifar(folder, side=24, mode="RGB")
    return assemble(x, y, withhold=(0, 3, 6), train=4000, calibration=1000, foreign=foreign)


def binary_fashion(folder: Path) -> Problem:
    """784 black or white pixels. Trousers, coats and boots are withheld; CIFAR-10 is foreign."""
    x, y = fashion_mnist(folder, "t10k")  # none of these images is in `fashion`
    x, foreign = (
        (images > 127).reshape(len(images), -1) for images in (x, cifar(folder, side=28, mode="L"))
    )
    return assemble(x, y, withhold=(1, 4, 9), train=3500, calibration=1000, foreign=foreign)


def vehicle(folder: Path) -> Problem:
    """18 measurements of a silhouette, with very few rows. Vans are withheld."""
    x, y = mlbench(folder, "Vehicle", label="Class")
    return assemble(x, y, withhold=(3,), train=300, calibration=140)


DEVELOPMENT = ("covertype", "fashion", "digits", "letter", "dna")
NEVER_TUNED = ("satellite", "ham10000", "binary_fashion", "vehicle")
PROBLEMS: dict[str, Callable[[Path], Problem]] = {
    "covertype": covertype,
    "fashion": fashion,
    "digits": digits,
    "letter": letter,
    "dna": dna,
    "satellite": satellite,
    "ham10000": ham10000,
    "binary_fashion": binary_fashion,
    "vehicle": vehicle,
}


class Splits(NamedTuple):
    """The numbers of the rows in each part of a `Problem`."""

    train: np.ndarray
    calibration: np.ndarray
    test: np.ndarray
    withheld: np.ndarray


def splits(
    y: np.ndarray,
    withhold: Sequence[int],
    train: int,
    calibration: int,
) -> Splits:
    """Rows with labels `y`, shuffled and dealt out."""
    order = np.random.default_rng(0).permutation(len(y))
    is_withheld = np.isin(y[order], withhold)
    known = order[~is_withheld][: train + calibration + MAX_TEST_ROWS]
    first, second, third = np.split(known, [train, train + calibration])
    return Splits(first, second, third, order[is_withheld][:MAX_NOVEL_ROWS])


def assemble(
    x: np.ndarray,
    y: np.ndarray,
    *,
    withhold: Sequence[int],
    train: int,
    calibration: int,
    foreign: np.ndarray | None = None,
    elsewhere: Mapping[str, Labelled] | None = None,
) -> Problem:
    """Shuffle, split and standardise. Without `foreign`, shifted test rows stand in for it."""
    rng, dealt = np.random.default_rng(0), splits(y, withhold, train, calibration)
    names = np.unique(y[np.concatenate([dealt.train, dealt.calibration, dealt.test])])

    reference = x[dealt.train].reshape(-1, x.shape[-1]).astype(np.float64)
    binary = np.asarray(np.isin(reference, (0, 1)).all(axis=0))
    centre = np.where(binary, 0, reference.mean(axis=0))
    scale = np.where(binary, 1, reference.std(axis=0))

    def standardise(rows: np.ndarray) -> np.ndarray:
        return ((rows - centre) / scale).astype(np.float32)

    def labelled(x: np.ndarray, y: np.ndarray) -> Labelled:
        return standardise(x), np.searchsorted(names, y).astype(np.int32)

    def of_known_classes(x: np.ndarray, y: np.ndarray) -> Labelled:
        rows = np.random.default_rng(0).permutation(np.flatnonzero(np.isin(y, names)))
        return labelled(x[rows[:MAX_TEST_ROWS]], y[rows[:MAX_TEST_ROWS]])

    training, held_out, test = (labelled(x[rows], y[rows]) for rows in dealt[:3])
    return Problem(
        train=training,
        calibration=held_out,
        test=test,
        withheld=standardise(x[dealt.withheld]),
        elsewhere={name: of_known_classes(*rows) for name, rows in (elsewhere or {}).items()},
        foreign=(
            _shifted(test[0][:MAX_NOVEL_ROWS], binary, rng)
            if foreign is None
            else standardise(foreign[:MAX_NOVEL_ROWS])
        ),
        classes=len(names),
    )


def _shifted(x: np.ndarray, binary: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rows take three faults in turn, so that any leading part is an even mix.

    Shuffled: every column keeps its distribution, but they no longer belong together.
    Noisy: 0.7 deviations of noise; a binary column flips at half the rate of its rarer value.
    Faulty: a fifth of the row's columns are off by three deviations, or flipped.
    """
    shuffled = rng.permuted(x, axis=0)

    flips = rng.random(x.shape) < np.minimum(x.mean(axis=0), 1 - x.mean(axis=0)) / 2
    noisy = np.where(binary, np.where(flips, 1 - x, x), x + rng.normal(0, 0.7, x.shape))

    broken = rng.random(x.shape).argsort(axis=1) < max(1, x.shape[1] // 5)
    faulty = np.where(broken, np.where(binary, 1 - x, x + rng.choice([-3, 3], x.shape)), x)

    rows = np.arange(len(x))
    return np.stack([shuffled, noisy, faulty])[rows % 3, rows].astype(np.float32)


def mlbench(folder: Path, name: str, label: str) -> Labelled:
    """A table of R's mlbench, without the repeated rows that would leak across a split."""
    import rdata

    frame = rdata.read_rda(locate(folder, f"mlbench/{name}.rda"), default_encoding="ascii")[name]
    frame = frame.drop_duplicates()
    return frame.drop(columns=label).astype(float).to_numpy(), frame[label].cat.codes.to_numpy()


def fashion_mnist(folder: Path, part: str) -> Labelled:
    def read(name: str, header_bytes: int) -> np.ndarray:
        path = locate(folder, f"fashion-mnist/{part}-{name}-ubyte.gz")
        return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes)

    return read("images-idx3", 16).reshape(-1, 28, 28, 1), read("labels-idx1", 8)


def cifar(folder: Path, side: int, mode: str) -> np.ndarray:
    with np.load(locate(folder, "cifar10_test.npz")) as file:
        return resized(file["x"][:MAX_NOVEL_ROWS], side, mode)


def resized(images: np.ndarray, side: int, mode: str) -> np.ndarray:
    """uint8 images as (N, side, side, channels), in Pillow's `mode`: "L" or "RGB"."""
    resized = [
        Image.fromarray(image).convert(mode).resize((side, side), Image.Resampling.BOX)
        for image in images
    ]
    return np.array(resized).reshape(len(images), side, side, -1)
