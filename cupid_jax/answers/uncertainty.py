"""What `predict` returns."""

import dataclasses
from typing import Any

import jax
import numpy as np

from cupid_jax import outputs
from cupid_jax.answers import risk
from cupid_jax.answers.calibration import Calibration
from cupid_jax.answers.measuring import Measures
from cupid_jax.outputs.classes import log_odds_against
from cupid_jax.outputs.protocol import Output
from uq_jax import checks, conformal, thresholds
from uq_jax.carrying import Carried, carried
from uq_jax.rows import alignment
from uq_jax.warning import warn

# A row that ties with calibration rows must count as one of them, though a batch of another size
# rounds its scores otherwise. So each limit is moved out by what single precision can change: this
# share of a score, this much novelty, and this share of a prediction up to that of the interval.
_ROUNDING, _NOVELTY_ROUNDING = 2e-5, 1e-3
_LAST_DIGITS, _MOST_WIDENING = 5e-7, 0.01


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
    _calibration: Carried[Calibration] | None
    _kind: Output = dataclasses.field(metadata={"static": True})

    @property
    def novelty_p_value(self) -> Any:
        """(N,) below 0.05 for about 5% of familiar examples. Needs `calibrate`."""
        usual = self._calibrated("novelty_p_value").novelties
        return conformal.p_value(usual, self.novelty - _NOVELTY_ROUNDING)

    @property
    def risk(self) -> Any:
        """The chance that the most probable class is wrong. Needs `calibrate`."""
        mistakes = self._calibrated("risk").mistakes
        evidence = risk.evidence(self._logits, self._doubt, self.aleatoric)
        return risk.chance(mistakes.risk, evidence, self.novelty)

    def label_set(self, level: float = 0.9, *, by_class: bool = False, strata: Any = None) -> Any:
        """True for the classes of a set that holds the true one with probability `level` or more.

        The set always holds the most probable class. Needs `calibrate`.

        Args:
            level: Between 0 and 1.
            by_class: Keep the promise for each true class, and not only on average.
            strata: (N,) groups like those given to `calibrate`, to keep the promise in each.
        """
        calibration = self._calibrated("label_set")
        odds = log_odds_against(self._logits)
        if by_class and strata is not None:
            raise ValueError("Pass by_class or strata, not both.")
        if by_class:
            mistakes, classes = calibration.mistakes, range(odds.shape[-1])
            groups = conformal.Groups(mistakes.classes, classes, "class", mistakes.blocks)
            scores = calibration.scores.values
            limit = conformal.quantile_by_group(scores, groups, level, np.array(classes))
            limit = limit.reshape((1,) * (odds.ndim - 1) + (-1,))
        else:
            limit = self._limit(calibration, level, strata, odds.ndim)
        limit = limit + _ROUNDING * (1 + abs(limit))
        return (odds <= limit) | (odds == odds.min(axis=-1, keepdims=True))

    def interval(self, level: float = 0.95, *, strata: Any = None) -> tuple[Any, Any]:
        """`(low, high)` about `prediction`, holding the target with probability `level` or more.

        Its width follows the aleatoric deviation. `strata` are (N,) groups like those given to
        `calibrate`, to keep the promise in each. Needs `calibrate`.
        """
        calibration = self._calibrated("interval")
        reach = self._limit(calibration, level, strata, self.prediction.ndim) * self.aleatoric**0.5
        last_digits = _LAST_DIGITS * abs(self.prediction)
        xp = reach.__array_namespace__()
        reach += _ROUNDING * reach + xp.minimum(last_digits, _MOST_WIDENING * reach)
        return self.prediction - reach, self.prediction + reach

    def __repr__(self) -> str:
        shapes = ", ".join(
            f"{name}={np.shape(getattr(self, name))}"
            for name in ("prediction", "aleatoric", "epistemic", "novelty")
        )
        return f"Uncertainty({shapes}, calibrated={self._calibration is not None})"

    def _limit(self, calibration: Calibration, level: float, strata: Any, rank: int) -> Any:
        if strata is not None:
            alignment.check_against(self, strata=strata)
            checks.same_rows(strata=strata, prediction=self.prediction)
        limit = calibration.scores.quantile(level, strata)
        limit = limit[None] if strata is None else limit
        return limit.reshape(limit.shape + (1,) * (rank - limit.ndim))

    def _calibrated(self, answer: str) -> Any:
        held = None if self._calibration is None else self._calibration.value()
        return _require(self._kind, held, answer)


def of(kind: Output, measures: Measures, calibration: Calibration | None) -> Uncertainty:
    """The result for rows with these `measures`."""
    return Uncertainty(
        prediction=measures.prediction,
        aleatoric=measures.aleatoric,
        epistemic=measures.epistemic,
        novelty=measures.novelty,
        _logits=kind.logits(measures.output),
        _doubt=measures.doubt,
        _calibration=None if calibration is None else carried(calibration),
        _kind=kind,
    )


def threshold(
    kind: Output, calibration: Calibration | None, max_error: float, confidence: float
) -> float:
    """What `Fitted.threshold` and `Exported.threshold` return."""
    novelties, scores, held = _require(kind, calibration, "threshold")
    if scores.block == 1 and len(scores.values) > len(novelties):
        warn(
            "This calibration was saved without which pixels or tokens belong to one example, so "
            "the bound takes them to be independent, which they seldom are. Calibrate again."
        )
    found = thresholds.largest(held.risks, held.wrong, held.rows, max_error, confidence)
    return found * (1 + _ROUNDING)


def _require(kind: Output, calibration: Calibration | None, answer: str) -> Any:
    """The calibration that `answer` needs, or an error if there is none or the task is another."""
    tasks = [f"task={task!r}" for task, other in outputs.KINDS.items() if answer in other.offers]
    if tasks and answer not in kind.offers:
        offered = " or ".join(f"`{name}`" for name in kind.offers)
        raise ValueError(f"`{answer}` is for {' or '.join(tasks)}. For this fit use {offered}.")
    if calibration is None:
        raise ValueError(
            f"`{answer}` needs rows that neither the model nor the plug-in was trained on. First "
            "call `fitted = fitted.calibrate(x_held_out, y_held_out)`."
        )
    return calibration
