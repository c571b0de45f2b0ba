"""Follows the drift in the black box's bias.

Several simple forecasters of the residual run side by side: averages of each series' latest
residuals, and regressions on the inputs, which can follow a trend. A regression on their past
forecasts blends them, and says how much of the GP's correction still holds.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from hetgp_jax.tracking.averages import Averages, Regression
from hetgp_jax.tracking.blocks import Cues, Span

# Half-lives in steps of time. The shortest average is worth six rows, so it gives none away.
_LEVEL_LIVES = (2, 10, 50)
_MIDDLE = 1  # The place of the one that is used before the blend has learned better.
_QUICK_LIFE, _SLOW_LIFE, _BLEND_LIFE = 60, 600, 300
# In rows. Lagged inputs are nearly alike, so the regressions' ridge must be slight.
_LINE_RIDGE, _BLEND_RIDGE = 0.5, 40.0
# In usual rows. No row says more of the blend, or a spell of tiny errors would fix it for good.
_MOST_LEVERAGE = 25.0
# A blend that suits calm times follows a jump slowly. So its latest misses are averaged, with this
# half-life, and added once they pass so many of the series' long-run errors, as noise seldom does.
_MISS_LIFE, _JUMP = 3, 1.0
# The shares of the GP's correction and of such a jump that are added, until rows tell.
_FIRST_TRUST, _FIRST_HASTE = 0.5, 0.5
_WILD = 2.5  # In mean absolute errors: a larger error pulls no harder than this (Huber's loss).
# In deviations of the recent inputs. A line says little of a row so far out, such as a typo.
_FAR = 20.0
# Rows are weighed by their precision. Calm rows may outweigh the latest ones by no more than this.
_MOST_WEIGHT = 20.0


class Shift(NamedTuple):
    """A forecast of N residuals.

    Attributes:
        mean: (N,) the forecast.
        doubt: (N,) the variance that comes of not knowing the bias.
        slopes: (N, B) the derivatives of the blend in its coefficients.
        blend: (N,) the forecast, had none been withheld from far rows.
        jump: (N,) the part of it that answers a jump.
        nearness: (N,) from 1 for inputs like the recent ones to 0 for those far from them.
    """

    mean: Any
    doubt: Any
    slopes: Any
    blend: Any
    jump: Any
    nearness: Any


class Followed(NamedTuple):
    """Each series' averages of one quantity: as it is, and less the slow regression."""

    level: Averages
    off_line: Averages

    def forecasts(self, series: Any, quick: Any, slow: Any, xp: Any) -> tuple[Any, Any]:
        """(N,) the first choice, and (N, B - 2) how far 0 and each other forecast lie from it."""
        level, off_line = (xp.asarray(averages.values)[series] for averages in self)
        first, on_line = slow + off_line[:, _MIDDLE], slow[:, None] + off_line
        others = [xp.zeros_like(first), quick, level, xp.delete(on_line, _MIDDLE, axis=1)]
        return first, xp.column_stack(others) - first[:, None]

    def added(self, series: Any, values: Any, off_line: Any, span: Span) -> Self:
        lives = span.in_rows(*_LEVEL_LIVES)
        level = self.level.added(series, values, lives)
        return type(self)(level, self.off_line.added(series, off_line, lives))


class Bias(NamedTuple):
    """The forecasters and their blend.

    They follow the GP's correction as they do the residual: it is the regressions' second target.
    What they miss of it is what the GP has to add. `misses` are the blend's own latest errors.
    """

    quick: Regression
    slow: Regression
    residual: Followed
    correction: Followed
    blend: Regression
    misses: Averages

    @classmethod
    def empty(cls, series: int, inputs: int) -> Self:
        zero = Averages.of(np.zeros(series), len(_LEVEL_LIVES))
        line, followed = Regression.empty(inputs, 2), Followed(zero, zero)
        blend = Regression.empty(3 + 2 * len(_LEVEL_LIVES), 1)
        return cls(line, line, followed, followed, blend, Averages.of(np.zeros(series), 1))

    def forecast(self, cues: Cues, calm_size: Any, xp: Any) -> Shift:
        """For rows whose series have had errors of `calm_size` in the long run."""
        quick, slow = (cues.inputs @ line.coefficients for line in (self.quick, self.slow))
        shares, (trust, haste) = self.blend.coefficients[:-2, 0], self.blend.coefficients[-2:, 0]
        residual, of_residual = self.residual.forecasts(cues.series, quick[:, 0], slow[:, 0], xp)
        correction, of_correction = self.correction.forecasts(
            cues.series, quick[:, 1], slow[:, 1], xp
        )
        sureness = cues.unseen * cues.aleatoric / (cues.aleatoric + cues.epistemic)
        missed = sureness * (cues.correction - correction - of_correction @ shares)
        trust = trust + _FIRST_TRUST
        miss = xp.asarray(self.misses.values)[cues.series, 0]
        clear = miss * (1 - 1 / xp.maximum((miss / (_JUMP * calm_size)) ** 2, 1))
        jump = (haste + _FIRST_HASTE) * clear
        blend = residual + of_residual @ shares + trust * missed + jump
        slopes = of_residual - (trust * sureness)[:, None] * of_correction

        line_variance = xp.sum((cues.inputs @ self.quick.whitening) ** 2, axis=1)
        squared_distance = line_variance * self.quick.gram[0, 0]
        nearness = 1 / xp.hypot(1, squared_distance / _FAR**2) ** 2
        # What holds for a row whatever its inputs is its series' recent bias.
        recent = xp.asarray(self.residual.level.values)[cues.series, _MIDDLE]
        withheld = (1 - nearness) * (blend - recent)
        slopes = xp.column_stack([slopes, missed, clear])
        return Shift(blend - withheld, line_variance + withheld**2, slopes, blend, jump, nearness)

    def learned(
        self, cues: Cues, shift: Shift, residual: Any, size: Any, usual_size: Any, span: Span
    ) -> Self:
        """With the (N,) residuals. `size` is a row's expected error, `usual_size` its series'."""
        error = (residual - shift.blend) / size
        slopes = shift.slopes / size[:, None]
        leverage = np.sum(slopes[:, 1:] ** 2, axis=1)  # The first is as large as the bias itself.
        weights = shift.nearness * _tamed(error) / np.maximum(leverage / _MOST_LEVERAGE, 1)
        blend = self.blend.added(
            slopes,
            slopes @ self.blend.coefficients + error[:, None],
            weights / span.slowing,
            span.kept(_BLEND_LIFE),
            _BLEND_RIDGE,
        )
        targets, precision = np.column_stack([residual, cues.correction]), usual_size**-2.0

        def refitted(line: Regression, targets: np.ndarray, half_life: int) -> Regression:
            off = (targets[:, 0] - cues.inputs @ line.coefficients[:, 0]) / size
            kept = span.kept(half_life)
            most = _MOST_WEIGHT * precision.sum() / (1 - kept)
            kept *= most / max(line.gram[0, 0], most)
            weights = precision * np.sqrt(shift.nearness) * _tamed(off)
            return line.added(cues.inputs, targets, weights, kept, _LINE_RIDGE * precision.mean())

        # The slow line is fitted about each series' recent level, or a jump would bend it for long.
        followed = self.residual, self.correction
        levels = np.column_stack([each.off_line.values[cues.series, _MIDDLE] for each in followed])
        quick = refitted(self.quick, targets, _QUICK_LIFE)
        slow = refitted(self.slow, targets - levels, _SLOW_LIFE)
        near = shift.nearness[:, None]
        off_line = near * (targets - cues.inputs @ slow.coefficients) + (1 - near) * levels
        miss = residual - (shift.mean - shift.nearness * shift.jump)
        return type(self)(
            quick,
            slow,
            self.residual.added(cues.series, residual, off_line[:, 0], span),
            self.correction.added(cues.series, cues.correction, off_line[:, 1], span),
            blend,
            self.misses.added(cues.series, miss, span.in_rows(_MISS_LIFE)),
        )


def _tamed(error: np.ndarray) -> np.ndarray:
    return _WILD / np.maximum(np.abs(error), _WILD)
