"""One problem, one start and one stopwatch for every library's heteroscedastic sparse GP."""

import statistics
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from benchmarks.common.timing.measuring import timed
from benchmarks.common.timing.simulated import known_noise

VARIANCE, LENGTH, NOISE_LEVEL = 0.8, 2.0, -0.5
JITTER = 3e-5 * VARIANCE


class Problem(NamedTuple):
    """Rows, and where both GPs start: inducing points (M, C), and whitened posteriors.

    Those have `means` (2, M) and lower Cholesky factors `roots` (2, M, M), for f and then g. No
    entry is trivial, so that equal bounds at the start are evidence.
    """

    x: np.ndarray
    y: np.ndarray
    test_x: np.ndarray
    test_y: np.ndarray
    inducing: np.ndarray
    means: np.ndarray
    roots: np.ndarray

    @classmethod
    def draw(cls, shape: Sequence[int], dtype: str) -> "Problem":
        (rows, columns, points), rng = shape, np.random.default_rng(0)
        train, test = known_noise(rng, rows, columns), known_noise(rng, 1000, columns)
        means = 0.1 * rng.normal(size=(2, points))
        roots = 0.3 * np.eye(points) + np.tril(0.01 * rng.normal(size=(2, points, points)))
        fields = train.x, train.residual, test.x, test.residual, train.x[:points], means, roots
        return cls(*(field.astype(dtype) for field in fields))


class Trainer(NamedTuple):
    """A library's model in training.

    Attributes:
        bound: The evidence lower bound on all rows, now.
        advance: Takes some full-batch steps, waits for them, and returns their number.
        marginals: The mean and variance of f, and then of g, at the test rows.
    """

    bound: Callable[[], Any]
    advance: Callable[[], int]
    marginals: Callable[[], Any]


def nlpd(y: np.ndarray, marginals: Any) -> float:
    """The mean negative log density of `y`, with the log noise variance g integrated out."""
    mean, variance, noise, doubt = np.asarray(marginals, float).reshape(4, -1, 1)
    nodes, weights = np.polynomial.hermite_e.hermegauss(32)
    deviation = np.sqrt(variance + np.exp(noise + np.sqrt(doubt) * nodes))
    each = stats.norm.logpdf(y[:, None], mean, deviation)
    return -special.logsumexp(each, b=weights / weights.sum(), axis=1).mean()


def race(trainer: Trainer, problem: Problem, seconds: float, steps: int) -> dict[str, Any]:
    """Train until `seconds` or `steps` are spent, and at least long enough for a median.

    The curve holds the steps and the test NLPD, whose time is not counted.
    """
    bound = float(trainer.bound())
    first, count = timed(trainer.advance)
    times: list[float] = []
    curve = []
    while len(times) < 3 or (sum(times) < seconds and count * (len(times) + 1) < steps):
        times.append(timed(trainer.advance)[0])
        if (taken := count * (len(times) + 1)) % 5 == 0:
            curve.append((taken, nlpd(problem.test_y, trainer.marginals())))
    step = statistics.median(times) / count
    return {"bound": bound, "compile s": first - count * step, "step s": step, "curve": curve}
