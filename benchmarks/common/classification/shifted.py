"""Classification problems with shifted copies of their test rows, and with real shifts."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from benchmarks.common.classification import faults, problems, texts
from benchmarks.common.classification.problems import Labelled, Problem
from benchmarks.data import locate

ROWS = 1000  # At most, of each shift.
_TEXT_ROWS = 500

Family = Literal["seen", "unseen", "real"]


class Shift(NamedTuple):
    """Shifted rows with their labels. No default was tuned on an "unseen" or a "real" family."""

    x: np.ndarray
    y: np.ndarray
    family: Family


Shifted = tuple[Problem, dict[str, Shift]]


def _with_faults(make: Callable[[Path], Problem], folder: Path, cache: Path) -> Shifted:
    problem = make(folder)
    (x, y), train = (part[:ROWS] for part in problem.test), problem.train[0][: ROWS * 4]
    kind, apply = ("images", faults.of_images) if x.ndim == 4 else ("tables", faults.of_table)
    families: dict[Family, dict[str, faults.Fault]]
    families = {"seen": faults.SEEN[kind], "unseen": faults.UNSEEN[kind]}
    shifts = {
        name: Shift(apply(fault, x, train, np.random.default_rng(0)), y, family)
        for family, each in families.items()
        for name, fault in each.items()
    }
    return problem, shifts | _real(problem)


def _real(problem: Problem) -> dict[str, Shift]:
    return {name: Shift(x[:ROWS], y[:ROWS], "real") for name, (x, y) in problem.elsewhere.items()}


def regions(folder: Path) -> Problem:
    """Covertype in Comanche Peak alone, without the columns of areas. Two classes are withheld."""
    with np.load(locate(folder, "covertype.npz")) as file:
        x, y = file["x"], file["y"]
    areas = np.array(["Rawah", "Neota", "Comanche Peak", "Cache la Poudre"])[x[:, 10:14].argmax(1)]
    home, elsewhere = _parted(np.delete(x, slice(10, 14), axis=1), y, areas, "Comanche Peak")
    return problems.assemble(
        *home, withhold=(3, 4, 5), train=16_000, calibration=2000, elsewhere=elsewhere
    )


def clinics(folder: Path) -> Problem:
    """HAM10000's lesions that were excised. The others were photographed in other settings."""
    with np.load(locate(folder, "ham10000.npz")) as file:
        _, rows = np.unique(file["lesion_id"], return_index=True)
        x, y = problems.resized(file["x"][rows], side=24, mode="RGB"), file["y"][rows]
        ways = np.char.replace(file["dx_type"][rows], "confocal", "consensus")
    home, elsewhere = _parted(x, y, np.char.replace(ways, "_", "-"), "histo")
    foreign = problems.cifar(folder, side=24, mode="RGB")
    return problems.assemble(
        *home, withhold=(0, 3, 6), train=1600, calibration=500, foreign=foreign, elsewhere=elsewhere
    )


def vowels(folder: Path) -> Problem:
    """Nine measurements of a spoken vowel, from eleven speakers. Two vowels are withheld."""
    x, y = problems.mlbench(folder, "Vowel", label="Class")
    speakers = np.where(x[:, 0] < 11, "known", "other speakers")
    home, elsewhere = _parted(x[:, 1:], y, speakers, "known")
    return problems.assemble(
        *home, withhold=(2, 7), train=280, calibration=150, elsewhere=elsewhere
    )


def _parted(
    x: np.ndarray, y: np.ndarray, places: np.ndarray, home: str
) -> tuple[Labelled, dict[str, Labelled]]:
    found = {str(place): (x[places == place], y[places == place]) for place in np.unique(places)}
    return found.pop(home), found


def quotations(folder: Path, cache: Path) -> Shifted:
    """A saying's topic, of eight. Food and law are withheld."""
    return _of_texts(texts.quotations(folder), {}, cache, (8, 9), train=2400, calibration=800)


def artworks(folder: Path, cache: Path) -> Shifted:
    """A work's medium, from its title and artist, up to 2003. Two media are withheld."""
    x, y, years = texts.artworks(folder)
    home, elsewhere = _parted(x, y, np.where(years <= 2003, "early", "later years"), "early")
    return _of_texts(home, elsewhere, cache, (5, 6), train=600, calibration=250)


def _of_texts(
    rows: Labelled,
    elsewhere: Mapping[str, Labelled],
    cache: Path,
    withhold: Sequence[int],
    train: int,
    calibration: int,
) -> Shifted:
    def embedded(x: np.ndarray, y: np.ndarray) -> Labelled:
        return texts.embedded(list(x), cache), y

    test = problems.splits(rows[1], withhold, train, calibration).test[:_TEXT_ROWS]
    spoiled, rng = {}, np.random.default_rng(0)
    for name, fault in (texts.SEEN | texts.UNSEEN).items():
        spoiled[name] = np.array([fault(text, rng) for text in rows[0][test]]), rows[1][test]
    others = {name: embedded(*each) for name, each in {**spoiled, **elsewhere}.items()}
    problem = problems.assemble(
        *embedded(*rows), withhold=withhold, train=train, calibration=calibration, elsewhere=others
    )
    shifts = _real(problem)
    for name in spoiled:
        shifts[name] = shifts[name]._replace(family="seen" if name in texts.SEEN else "unseen")
    return problem, shifts


DEVELOPMENT = ("regions", "fashion", "digits", "letter", "dna", "quotations")
NEVER_TUNED = ("satellite", "clinics", "binary_fashion", "vehicle", "vowels", "artworks")
_OWN = {"regions": regions, "clinics": clinics, "vowels": vowels}
# Each takes the data folder, and a folder in which to keep embeddings.
PROBLEMS: dict[str, Callable[[Path, Path], Shifted]] = {
    name: {"quotations": quotations, "artworks": artworks}.get(name)
    or partial(_with_faults, (problems.PROBLEMS | _OWN)[name])
    for name in DEVELOPMENT + NEVER_TUNED
}
