"""Families of distributions for `boosters.distribution`. Parameters are (N, K) and unbounded."""

from typing import NamedTuple, Protocol

import numpy as np
from scipy import special, stats


class Family(Protocol):
    """What a distributional booster needs of its family."""

    def log_prob(self, parameters: np.ndarray, y: np.ndarray) -> np.ndarray:
        """(N,) the log density, or log mass."""

    def information(self, parameters: np.ndarray, y: np.ndarray) -> list[np.ndarray | float]:
        """For each parameter, about the Fisher information of a row. It scales the trees' steps."""

    def quantile(self, parameters: np.ndarray, level: float) -> np.ndarray: ...

    def mean(self, parameters: np.ndarray) -> np.ndarray: ...


class StudentT:
    """The location, the log scale, and the log of the degrees of freedom less 1."""

    def arguments(self, parameters: np.ndarray) -> tuple[np.ndarray, ...]:
        """The degrees of freedom, location and scale, as SciPy takes them."""
        location, log_scale, log_freedom = parameters.T
        return 1 + np.exp(log_freedom.clip(-3, 5)), location, np.exp(log_scale)

    def log_prob(self, parameters: np.ndarray, y: np.ndarray) -> np.ndarray:
        freedom, location, scale = self.arguments(parameters)
        spread = (freedom + 1) / 2 * np.log1p(((y - location) / scale) ** 2 / freedom)
        return -special.betaln(freedom / 2, 0.5) - np.log(scale * freedom**0.5) - spread

    def information(self, parameters: np.ndarray, y: np.ndarray) -> list[np.ndarray | float]:
        freedom, _, scale = self.arguments(parameters)
        return [(freedom + 1) / (freedom + 3) / scale**2, 2 * freedom / (freedom + 3), 0.2]

    def quantile(self, parameters: np.ndarray, level: float) -> np.ndarray:
        return stats.t.ppf(level, *self.arguments(parameters))

    def mean(self, parameters: np.ndarray) -> np.ndarray:
        return parameters[:, 0]


class NegativeBinomial:
    """For counts: the log mean, and the log of the size, which is large for Poisson counts."""

    def _arguments(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, size = np.exp(parameters.clip(-12, 12)).T
        return size, size / (size + mean)

    def log_prob(self, parameters: np.ndarray, y: np.ndarray) -> np.ndarray:
        size, chance = self._arguments(parameters)
        ways = -special.betaln(size, y + 1) - np.log(size + y)
        return ways + size * np.log(chance) + y * np.log1p(-chance)

    def information(self, parameters: np.ndarray, y: np.ndarray) -> list[np.ndarray | float]:
        return [self.mean(parameters) * self._arguments(parameters)[1], 0.3]

    def quantile(self, parameters: np.ndarray, level: float) -> np.ndarray:
        return stats.nbinom.ppf(level, *self._arguments(parameters))

    def mean(self, parameters: np.ndarray) -> np.ndarray:
        return np.exp(parameters[:, 0])


class ZeroOrGamma:
    """For amounts: the log odds of more than 0, and the log mean and log shape of the rest."""

    def log_prob(self, parameters: np.ndarray, y: np.ndarray) -> np.ndarray:
        odds, log_mean, log_shape = parameters.T
        shape, amount = np.exp(log_shape), np.where(y > 0, y, 1)
        scaled = shape * amount * np.exp(-log_mean)
        density = shape * np.log(scaled) - scaled - np.log(amount) - special.gammaln(shape)
        return np.where(y > 0, special.log_expit(odds) + density, special.log_expit(-odds))

    def information(self, parameters: np.ndarray, y: np.ndarray) -> list[np.ndarray | float]:
        chance = special.expit(parameters[:, 0])
        return [chance * (1 - chance), (y > 0) * np.exp(parameters[:, 2]), (y > 0) * 0.6]

    def quantile(self, parameters: np.ndarray, level: float) -> np.ndarray:
        chance, (mean, shape) = special.expit(parameters[:, 0]), np.exp(parameters[:, 1:]).T
        return stats.gamma.ppf(np.maximum(1 - (1 - level) / chance, 0), shape, scale=mean / shape)

    def mean(self, parameters: np.ndarray) -> np.ndarray:
        return special.expit(parameters[:, 0]) * np.exp(parameters[:, 1])


class CensoredNormal(NamedTuple):
    """For scores: the location and log deviation of a Gaussian that is clipped to two bounds."""

    low: float
    high: float

    def log_prob(self, parameters: np.ndarray, y: np.ndarray) -> np.ndarray:
        score = (y - parameters[:, 0]) * np.exp(-parameters[:, 1])
        inside = -0.5 * (score**2 + np.log(2 * np.pi)) - parameters[:, 1]
        on_bound = special.log_ndtr(np.where(y <= self.low, score, -score))
        return np.where((y <= self.low) | (y >= self.high), on_bound, inside)

    def information(self, parameters: np.ndarray, y: np.ndarray) -> list[np.ndarray | float]:
        return [np.exp(-2 * parameters[:, 1]), 2.0]

    def quantile(self, parameters: np.ndarray, level: float) -> np.ndarray:
        return np.clip(parameters[:, 0] + np.exp(parameters[:, 1]) * special.ndtri(level), *self)

    def mean(self, parameters: np.ndarray) -> np.ndarray:
        return np.mean([self.quantile(parameters, q) for q in np.linspace(0.005, 0.995, 100)], 0)
