"""The detectors in common use, at their defaults and with limits tuned on the clean streams."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import stats

from benchmarks.common.timing.environments import environment
from benchmarks.common.timing.processes import call
from benchmarks.monitor.cases import Case
from benchmarks.monitor.judging import Paths, figures
from cupid_jax.answers import signals

_WINDOWS, _MMD_WINDOWS = (10, 20, 50, 200), (5, 10, 20, 50, 100, 200)
_LOOKS = 5  # How often a Kolmogorov-Smirnov window is tested while it slides by its own length.
PLAIN_WINDOW, PLAIN_LEVEL = 100, 0.05
_REQUIREMENTS = {
    "river": ["river==0.26.*"],
    "nannyml": ["nannyml==0.13.*", "statsmodels"],  # It imports that without requiring it.
    "alibi-detect": ["alibi-detect==0.13.*", "torch==2.13.0"],
}


def measure(case: Case, cache: Path, packages: bool) -> dict[str, Any]:
    """Each rival's figures. Without `packages`, only of those that need none."""
    found: dict[str, Any] = {"default": {}, "tuned": {}}
    values = np.column_stack(
        [signals.columns(case.x, [0]), case.probabilities, case.probabilities.max(axis=1)]
    )
    ranks = Ranks(values, values[case.calibration])
    plain = Paths.of(case, partial(ranks.distances, PLAIN_WINDOW, PLAIN_WINDOW), PLAIN_WINDOW)
    found["default"]["Kolmogorov-Smirnov"] = plain.at(ranks.critical(PLAIN_WINDOW, PLAIN_LEVEL))
    for window in _WINDOWS:
        paths = Paths.of(case, partial(ranks.distances, window, window // _LOOKS), window)
        found["tuned"][f"Kolmogorov-Smirnov; {window} rows"] = paths.tuned()
    for name, x in {"inputs": _inputs(case), "last layer": case.features}.items():
        for window, paths in _mmd_paths(case, x).items():
            found["tuned"][f"online MMD; {window} rows of the {name}"] = paths.tuned()
    if packages:
        with tempfile.TemporaryDirectory() as folder:
            _add_packages(found, case, cache, Path(folder, "case.npz"))
    return found


class Ranks:
    """Where (N, C) `values` fall among the `usual` rows, for two-sample tests of each column."""

    def __init__(self, values: np.ndarray, usual: np.ndarray) -> None:
        self.rows, self.columns = usual.shape
        pairs = list(zip(np.sort(usual.T), values.T, strict=True))
        below, up_to = (
            np.column_stack([np.searchsorted(*pair, side) for pair in pairs]).astype(np.int32)
            for side in ("left", "right")
        )
        self._both = below << 16 | up_to  # So that one sort orders both.

    def distances(self, window: int, stride: int, streams: np.ndarray) -> np.ndarray:
        """The largest Kolmogorov-Smirnov distance of any column, at every `stride`-th row."""
        found = np.zeros(streams.shape)
        steps = np.arange(window, dtype=np.int32)[:, None] * self.rows
        for rows, path in zip(streams, found, strict=True):
            windows = sliding_window_view(self._both[rows].T, window, axis=1)[:, ::stride]
            ordered = np.sort(windows).T  # (window, looks, C)
            # The largest gap over the columns, for each place in a window.
            least, most = (ordered & 0xFFFF).min(axis=2), (ordered.max(axis=2) >> 16)
            gaps = np.maximum(steps + self.rows - window * least, window * most - steps)
            path[window - 1 :: stride] = gaps.max(axis=0) / (window * self.rows)
        return found

    def critical(self, window: int, level: float) -> float:
        """The distance at which one window's test has that `level`, by Bonferroni's correction."""
        return stats.kstwo.isf(level / self.columns, round(1 / (1 / window + 1 / self.rows)))


def mmd(kernel: np.ndarray, usual: np.ndarray, window: int, streams: np.ndarray) -> np.ndarray:
    """The unbiased squared MMD of each window from the `usual` rows, as alibi-detect has it."""
    within = kernel[np.ix_(usual, usual)].astype(float)
    constant = (within.sum() - within.trace()) / (len(usual) * (len(usual) - 1))
    across = _moving_sums(kernel[:, usual].mean(axis=1)[streams], window) / window
    pairs = sum(
        _moving_sums(kernel[streams[:, lag:], streams[:, :-lag]], window - lag)
        for lag in range(1, window)
    )
    found = constant + 2 * pairs / (window * (window - 1)) - 2 * across
    return np.pad(found, ((0, 0), (window - 1, 0)))


def gaussian_kernel(x: np.ndarray, usual: np.ndarray, width: float | None = None) -> np.ndarray:
    """By default the `width` follows the median distance between the `usual` rows, as there."""
    squares = np.sum(x**2, axis=1)
    distances = np.maximum(squares[:, None] + squares - 2 * x @ x.T, 0)
    scale = np.median(distances[np.ix_(usual, usual)]) if width is None else 2 * width**2
    return np.exp(-distances / scale)


def _mmd_paths(case: Case, x: np.ndarray) -> dict[int, Paths]:
    """One shift at a time, for a kernel of all rows would be large. Familiar rows come first."""
    familiar = len(case.familiar)
    found: dict[int, list[np.ndarray]] = {}
    clean: dict[int, np.ndarray] = {}
    for rows, streams in zip(case.shifts.values(), case.shifted, strict=True):
        kernel = gaussian_kernel(np.concatenate([x[:familiar], x[rows]]), case.calibration)
        for window in _MMD_WINDOWS:
            statistic = partial(mmd, kernel, case.calibration, window)
            if window not in clean:
                clean[window] = statistic(case.clean)
            both = np.hstack([case.clean[:, -window:], streams - rows[0] + familiar])
            found.setdefault(window, []).append(statistic(both)[:, window:])
    return {window: Paths(clean[window], np.stack(paths)) for window, paths in found.items()}


def _add_packages(found: dict[str, Any], case: Case, cache: Path, file: Path) -> None:
    shared = "y", "probabilities", "held_out", "calibration", "clean", "shifted"
    np.savez(file, inputs=_inputs(case), **{name: getattr(case, name) for name in shared})
    found["versions"] = {}

    def asked(package: str, target: str) -> dict[str, Any]:
        python = environment(cache, package, _REQUIREMENTS[package])
        answer = call(f"monitor.workers.{target}", python, file=file)
        found["versions"] |= answer["versions"]
        return answer

    river = asked("river", "with_river.detect")
    found["default"]["ADWIN"] = figures(**river["default"])
    found["tuned"]["ADWIN; log odds"] = figures(**river["tuned"])

    alibi = asked("alibi-detect", "with_alibi.detect")
    found["default"]["online MMD"] = figures(**alibi["default"])
    _check_mmd(_inputs(case), **alibi["sample"])

    cbpe = asked("nannyml", "with_nannyml.estimate")
    right, chunk = np.array(cbpe["calibration"]["right"]), cbpe["calibration"]["chunk"]
    alerts = partial(_alerts, right, chunk, *cbpe["calibration"]["limits"])
    found["default"]["CBPE"] = Paths.of(case, alerts, chunk).at(0)
    for window in _WINDOWS:
        away = _away(right - right[case.calibration].mean(), window)
        found["tuned"][f"CBPE; {window} rows"] = Paths.of(case, away, window).tuned()
    right = np.array(cbpe["held_out"]["right"])
    found["error"] = [1 - right[rows].mean() for rows in (case.test, *case.shifts.values())]


def _check_mmd(x: np.ndarray, statistic: float, window: Any, usual: Any, width: float) -> None:
    """The tuned detector must have the package's statistic."""
    own = np.arange(len(usual))
    kernel = gaussian_kernel(x[usual + window], own, width)
    ours = mmd(kernel, own, len(window), len(usual) + np.arange(len(window))[None])
    np.testing.assert_allclose(ours[0, -1], statistic, atol=1e-4)


def _alerts(right: Any, chunk: int, low: float, high: float, streams: np.ndarray) -> np.ndarray:
    means, found = _moving_sums(right[streams], chunk)[:, ::chunk] / chunk, np.zeros(streams.shape)
    found[:, chunk - 1 :: chunk] = (means < low) | (means > high)
    return found


def _away(centred: np.ndarray, window: int) -> Callable[[np.ndarray], np.ndarray]:
    return lambda rows: np.pad(abs(_moving_sums(centred[rows], window)), ((0, 0), (window - 1, 0)))


def _moving_sums(values: np.ndarray, window: int) -> np.ndarray:
    sums = np.pad(np.cumsum(values, axis=1, dtype=float), ((0, 0), (1, 0)))
    return sums[:, window:] - sums[:, :-window]


def _inputs(case: Case) -> np.ndarray:
    return case.x.reshape(len(case.x), -1)
