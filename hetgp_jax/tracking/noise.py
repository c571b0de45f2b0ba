"""Follows the drift in the size of the errors.

Its logarithm is a regression on averages of each series' latest absolute errors, and on how far
the GP's variances for a row lie from their own recent averages.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from hetgp_jax.tracking.averages import Averages, Regression
from hetgp_jax.tracking.blocks import Cues, Span

# Half-lives in steps of time.
_QUICK_LIFE, _USUAL_LIFE, _SLOW_LIFE, _BLEND_LIFE = 4, 16, 100, 500
_LIVES = _QUICK_LIFE, _USUAL_LIFE, _SLOW_LIFE
# For a constant, the quick and slow averages, and the GP's noise and doubt: the coefficients until
# rows tell, and in rows how firmly each is held.
_FIRST = np.array([0, 0.25, 0.45, 0.3, 0.5])
_RIDGE = np.array([20, 80, 80, 40, 40.0])
# The coefficients lie between these and 1. More doubt always widens, as an odd row needs.
_LEAST = np.array([-1, 0, 0, 0, 0.25])
_APART = 1.5  # In logarithms. Averages further apart than this are of different times.
_WILD = 4.0  # In mean absolute errors: one larger error says no more of the coefficients.
_LEAST_SIZE = 1e-4  # In the GP's units, so that a series that stood still can be followed again.


class Size(NamedTuple):
    """A forecast of N absolute errors.

    Attributes:
        expected: (N,) the forecast.
        noise: (N,) the same, but for the rise where the GP has more doubt than of late.
        usual, calm: (N,) the recent and the long-run average of each row's series.
        features: (N, 5) of the regression.
    """

    expected: Any
    noise: Any
    usual: Any
    calm: Any
    features: Any


class Noise(NamedTuple):
    """Each series' averages of absolute errors and of the GP's two logarithms, and their blend."""

    errors: Averages
    log_noise: Averages
    log_doubt: Averages
    blend: Regression

    @classmethod
    def of(cls, sizes: np.ndarray, log_noise: np.ndarray) -> Self:
        """From each series' mean absolute error and mean log deviation of the noise."""
        errors = Averages.of(sizes, len(_LIVES))
        logs = Averages.of(log_noise, 1), Averages.of(np.zeros_like(sizes), 1)
        return cls(errors, *logs, Regression.empty(len(_FIRST), 1))

    def forecast(self, cues: Cues, xp: Any) -> Size:
        errors, usual_noise, usual_doubt = (
            xp.asarray(averages.values)[cues.series]
            for averages in (self.errors, self.log_noise, self.log_doubt)
        )
        quick, usual, slow = xp.maximum(errors, _LEAST_SIZE).T
        log_noise, log_doubt = _logarithms(cues, xp)
        more_noise = cues.unseen * (log_noise - usual_noise[:, 0])
        more_doubt = cues.unseen * xp.maximum(log_doubt - usual_doubt[:, 0], 0)
        ratios = (xp.clip(xp.log(other / usual), -_APART, _APART) for other in (quick, slow))
        features = xp.column_stack([xp.ones_like(usual), *ratios, more_noise, more_doubt])

        coefficients = self._coefficients(xp)
        noise = xp.maximum(usual * xp.exp(features[:, :-1] @ coefficients[:-1]), _LEAST_SIZE)
        return Size(noise * xp.exp(more_doubt * coefficients[-1]), noise, usual, slow, features)

    def learned(self, cues: Cues, size: Size, errors: Any, ratios: Any, span: Span) -> Self:
        """With the (N,) absolute errors made, and their `ratios` to what was expected."""
        # One step of Fisher scoring for Laplace errors.
        surprise = np.minimum(ratios, _WILD) - 1
        targets = (size.features @ (self._coefficients(np) - _FIRST) + surprise)[:, None]
        kept, weights = span.kept(_BLEND_LIFE), np.full(len(errors), 1 / span.slowing)
        log_noise, log_doubt = _logarithms(cues, np)
        return type(self)(
            self.errors.added(cues.series, errors, span.in_rows(*_LIVES)),
            self.log_noise.added(cues.series, log_noise, span.in_rows(_USUAL_LIFE)),
            self.log_doubt.added(cues.series, log_doubt, span.in_rows(_QUICK_LIFE)),
            self.blend.added(size.features, targets, weights, kept, _RIDGE),
        )

    def _coefficients(self, xp: Any) -> Any:
        return xp.clip(_FIRST + self.blend.coefficients[:, 0], _LEAST, 1)


def _logarithms(cues: Cues, xp: Any) -> tuple[Any, Any]:
    """Of the noise's deviation, and of the factor by which the GP's doubt widens it."""
    return xp.log(cues.aleatoric) / 2, xp.log1p(cues.epistemic / cues.aleatoric) / 2
