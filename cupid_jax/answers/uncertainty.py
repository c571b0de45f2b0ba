"""What `predict` returns."""

import dataclasses
from typing import Any

import jax
import numpy as np

from cupid_jax.answers import risk
from cupid_jax.answers.calibration import Calibration
from uq_jax import checks, conformal
from uq_jax.warning import warn


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Uncertainty:
    """The frozen model's answers for N examples, and how far to trust them. Larger is less sure.

    Attributes:
        prediction: The model's class probabilities, or its regression output.
        aleatoric: Eq. 9. For classes it is the expected Brier error, of shape `logits.shape[:-1]`;
            for regression a variance in squared target units, of the output's shape.
        epistemic: Eq. 13, of the same shape. It is a score, not a variance.
        novelty: (N,) how unlike the training data each example is.
    """

    prediction: Any
    aleatoric: Any
    epistemic: Any
    novelty: Any
    _logits: Any
    _doubt: Any
    _calibration: Calibration | None = dataclasses.field(metadata={"static": True})

    @property
    def novelty_p_value(self) -> Any:
        """(N,) below 0.05 for about 5% of familiar examples. Needs `calibrate`."""
        return conformal.p_value(self._calibrated("novelty_p_value").novelties, self.novelty)

    @property
    def risk(self) -> Any:
        """The chance that the most probable class is wrong. Needs `calibrate`."""
        fitted = self._calibrated("risk", "classification").risk
        assert fitted is not None
        evidence = risk.evidence(self._logits, self._doubt, self.aleatoric)
        return risk.chance(fitted, evidence, self.novelty)

    def label_set(self, level: float = 0.9, *, by_class: bool = False, strata: Any = None) -> Any:
        """True for the classes of a set that holds the true one with probability `level` or more.

        The set always holds the most probable class. Needs `calibrate`.

        Args:
            level: Between 0 and 1.
            by_class: Keep the promise for each true class, and not only on average.
            strata: (N,) groups like those given to `calibrate`, to keep the promise in each.
        """
        calibration = self._calibrated("label_set", "classification")
        odds = risk.log_odds_against(self._logits)
        if by_class and strata is not None:
            raise ValueError("Pass by_class or strata, not both.")
        if by_class:
            scores = conformal.Scores.of(calibration.scores.values, calibration.classes)
            limit = scores.quantile(level, np.arange(odds.shape[-1]))
            limit = limit.reshape((1,) * (odds.ndim - 1) + (-1,))
        else:
            limit = self._limit(calibration, level, strata, odds.ndim)
        return (odds <= limit) | (odds == odds.min(axis=-1, keepdims=True))

    def interval(self, level: float = 0.95, *, strata: Any = None) -> tuple[Any, Any]:
        """`(low, high)` about `prediction`, holding the target with probability `level` or more.

        Its width follows the aleatoric deviation. `strata` are (N,) groups like those given to
        `calibrate`, to keep the promise in each. Needs `calibrate`.
        """
        calibration = self._calibrated("interval", "regression")
        reach = self._limit(calibration, level, strata, self.prediction.ndim) * self.aleatoric**0.5
        return self.prediction - reach, self.prediction + reach

    def __repr__(self) -> str:
        shapes = ", ".join(
            f"{name}={np.shape(getattr(self, name))}"
            for name in ("prediction", "aleatoric", "epistemic", "novelty")
        )
        return f"Uncertainty({shapes}, calibrated={self._calibration is not None})"

    def _limit(self, calibration: Calibration, level: float, strata: Any, rank: int) -> Any:
        if strata is not None:
            checks.same_rows(strata=strata, prediction=self.prediction)
        limit = calibration.scores.quantile(level, strata)
        limit = limit[None] if strata is None else limit
        return limit.reshape(limit.shape + (1,) * (rank - limit.ndim))

    def _calibrated(self, what: str, task: str | None = None) -> Calibration:
        return _require(self._calibration, self._logits is not None, what, task)


def threshold(
    calibration: Calibration | None, task: str, max_error: float, confidence: float
) -> float:
    """What `Fitted.threshold` and `Exported.threshold` return."""
    held = _require(calibration, task == "classification", "threshold", "classification")
    if len(held.classes) > len(held.novelties):
        warn(
            "The bound takes positions to be independent. Those of one example seldom are, so "
            "check the threshold on other examples."
        )
    return conformal.risk_threshold(held.risks, held.wrong, max_error, confidence)


def _require(
    calibration: Calibration | None, classification: bool, what: str, task: str | None
) -> Calibration:
    """The calibration that `what` needs, or an error if there is none or the task is another."""
    if task is not None and classification != (task == "classification"):
        other = "`label_set` or `risk`" if classification else "`interval`"
        raise ValueError(f"`{what}` is for task={task!r}. For this fit use {other}.")
    if calibration is None:
        raise ValueError(
            f"`{what}` needs rows that neither the model nor the plug-in was trained on. First "
            "call `fitted = fitted.calibrate(x_held_out, y_held_out)`."
        )
    return calibration
