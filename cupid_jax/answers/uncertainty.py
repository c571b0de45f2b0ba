"""What `predict` returns."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self, cast

import jax
import numpy as np

from cupid_jax import masks, outputs
from cupid_jax.answers import deferring
from cupid_jax.answers.calibration import Calibration
from cupid_jax.answers.deciding import choices, rule, search
from cupid_jax.answers.deciding.rule import Rule
from cupid_jax.answers.intervals import scale, widths
from cupid_jax.answers.measuring import Measures
from cupid_jax.answers.risk import formula
from cupid_jax.outputs.protocol import Classifier, Output, Shape
from uq_jax import checks, conformal, results, thresholds
from uq_jax.carrying import Carried
from uq_jax.rows import alignment
from uq_jax.warning import warn

if TYPE_CHECKING:
    import pandas as pd

# A row that ties with calibration rows must count as one of them, though a batch of another size
# rounds its scores otherwise. So each limit is moved out by what single precision can change: this
# share of a score, this much novelty, and this share of a prediction up to that of the interval.
_ROUNDING, _NOVELTY_ROUNDING = 2e-5, 1e-3
_SCALE_ROUNDING = 1e-3  # Likewise of a learned scale, which reads the novelty.
_LAST_DIGITS, _MOST_WIDENING = 5e-7, 0.01


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Uncertainty:
    """The frozen model's answers for N examples, and how far to trust them. Larger is less sure.

    `u[rows]` is the result for a slice, a mask or a list of rows.

    Attributes:
        prediction: The model's probabilities of each class or label, or its regression output.
            For a large vocabulary, they are worked out when they are first read.
        aleatoric: Eq. 9, with one score for each target. For classes and labels it is the expected
            Brier error, and for regression a variance in squared target units.
        epistemic: Eq. 13, of the same shape. It is a score, not a variance.
        novelty: (N,) how unlike the training data each example is.
    """

    prediction: Any
    aleatoric: Any
    epistemic: Any
    novelty: Any
    _logits: Any
    _clues: Any
    _cues: Any
    _counted: Any
    _calibration: Carried[Calibration] | None
    _kind: Output = dataclasses.field(metadata={"static": True})

    @property
    def novelty_p_value(self) -> Any:
        """(N,) below 0.05 for about 5% of familiar examples. Needs `calibrate`."""
        usual = self._calibrated("novelty_p_value").novelties
        return conformal.p_value(usual, self.novelty - _NOVELTY_ROUNDING)

    @property
    def risk(self) -> Any:
        """The chance that the most probable class, or a label's, is wrong. Needs `calibrate`."""
        mistakes = self._calibrated("risk").mistakes
        return formula.chance(
            mistakes.risk, formula.evidence(self._clues, self.aleatoric, self.novelty)
        )

    @property
    def sequence_risk(self) -> Any:
        """(N,) the share of a row's tokens, pixels or labels that can be expected to be wrong.

        It is the mean `risk` of those that the mask leaves. Needs `calibrate`.
        """
        each, counted = self.risk, self._counted
        axes = tuple(range(1, each.ndim))
        if counted is None:
            return each.mean(axis=axes)
        counted = masks.spread(counted, each.shape)
        return (each * counted).sum(axis=axes) / counted.sum(axis=axes, dtype=each.dtype).clip(1)

    @property
    def variance(self) -> Any:
        """The squared error to expect of a regression, as held-out rows teach. Needs `calibrate`.

        Unlike `aleatoric`, it is right for a model that has memorised its training rows, and it
        grows where a row is novel.
        """
        calibration = self._calibrated("variance")
        if (taught := calibration.widths) is None:
            return self.aleatoric * widths.mean_square(calibration.scores)[None]
        shift, error = self._expected(taught)
        return shift**2 + error**2 * widths.mean_square(taught.scores)[None]

    def label_set(self, level: float = 0.9, *, by_class: bool = False, strata: Any = None) -> Any:
        """True for the classes of a set that holds the true one with probability `level` or more.

        The set always holds the most probable class. Of many labels, it holds that share of the
        true ones, counted row by row or over all rows. Needs `calibrate`.

        Args:
            level: Between 0 and 1.
            by_class: Keep the promise for each true class, and not only on average.
            strata: (N,) groups like those given to `calibrate`, to keep the promise in each.
        """
        calibration, shape = self._calibrated("label_set"), self._shape
        if by_class and strata is not None:
            raise ValueError("Pass by_class or strata, not both.")
        if by_class:
            limit = _limit_by_class(calibration, level, shape)
        else:
            limit = self._limit(calibration, level, strata, len(shape))
        limit = limit + _ROUNDING * (1 + abs(limit))
        return deferring.mapped(cast(Classifier, self._kind).label_set, self._logits, limit)

    def interval(self, level: float = 0.95, *, strata: Any = None) -> tuple[Any, Any]:
        """`(low, high)` about `prediction`, holding the target with probability `level` or more.

        It is centred on `prediction`, unless a column lies beyond the calibration rows' range, and
        always holds it. `strata` are (N,) groups like those given to `calibrate`, to keep the
        promise in each. Needs `calibrate`.
        """
        below, above = map(self._past_rounding, self._reaches(level, strata))
        return self.prediction - below, self.prediction + above

    def to_frame(self, level: float = 0.95, *, strata: Any = None) -> "pd.DataFrame":
        """A line for each row, or for each of its outputs, tokens or pixels that is not masked.

        It has every score that is at hand, and for regression the `interval` at this `level`.
        """
        calibrated, columns = self._calibration is not None, {}
        if self._clues is None:
            columns["prediction"] = self.prediction
            if calibrated:
                columns["low"], columns["high"] = self.interval(level, strata=strata)
                columns["variance"] = self.variance
        else:
            columns["prediction"] = self._clues.label
            columns["probability"] = np.exp(-np.logaddexp(0, self._clues.odds))
            if calibrated:
                columns["risk"] = self.risk
        columns |= {name: getattr(self, name) for name in ("aleatoric", "epistemic", "novelty")}
        if calibrated:
            columns["novelty_p_value"] = self.novelty_p_value
        return results.frame(self, columns, self._counted)

    def __getitem__(self, rows: Any) -> Self:
        return results.take(self, rows)

    def __len__(self) -> int:
        return len(self.novelty)

    def __repr__(self) -> str:
        shapes = {
            name: np.shape(getattr(self, name)) for name in ("aleatoric", "epistemic", "novelty")
        }
        listed = ", ".join(f"{k}={v}" for k, v in {"prediction": self._shape, **shapes}.items())
        return f"Uncertainty({listed}, calibrated={self._calibration is not None})"

    @property
    def _shape(self) -> Shape:
        return np.shape(self.prediction)

    def _choices(self) -> choices.Choices:
        classes = self._calibrated("deferral").mistakes.blocks.shape
        labels = choices.label_numbers(self._kind.task, self.aleatoric.shape, classes)
        return choices.of(self._logits, labels)

    def _reaches(self, level: float, strata: Any) -> tuple[Any, Any]:
        """How far an interval goes below and above. `widths` says why there are two ways to it."""
        calibration = self._calibrated("interval")

        def by_aleatoric() -> Any:
            limit = self._limit(calibration, level, strata, self.prediction.ndim)
            return limit * self.aleatoric**0.5

        if (taught := calibration.widths) is None:
            return (reach := by_aleatoric()), reach
        self._check_strata(strata)
        found = taught.scores.nearest(level, strata)
        limit, too_few = (each[None] if strata is None else each for each in found)
        shift, error = self._expected(taught)
        reach = (1 + _SCALE_ROUNDING) * limit * error
        xp, least = reach.__array_namespace__(), 0
        if not isinstance(too_few, np.ndarray) or too_few.any():
            least = xp.where(too_few, by_aleatoric(), 0)  # With both, no lower level is wider.
        return xp.maximum(reach - shift, least), xp.maximum(reach + shift, least)

    def _past_rounding(self, reach: Any) -> Any:
        last_digits, xp = _LAST_DIGITS * abs(self.prediction), reach.__array_namespace__()
        return reach + (_ROUNDING * reach + xp.minimum(last_digits, _MOST_WIDENING * reach))

    def _expected(self, taught: widths.Widths) -> scale.Expected:
        found = scale.expected(taught.scale, widths.evidence(self, self._cues))
        return scale.Expected(*(each.reshape(self._shape) for each in found))

    def _check_strata(self, strata: Any) -> None:
        if strata is not None:
            alignment.check_against(self, strata=strata)
            checks.same_rows(strata=strata, prediction=self.prediction)

    def _limit(self, calibration: Calibration, level: float, strata: Any, rank: int) -> Any:
        self._check_strata(strata)
        limit = calibration.scores.quantile(level, strata)
        limit = limit[None] if strata is None else limit
        return limit.reshape(limit.shape + (1,) * (rank - limit.ndim))

    def _calibrated(self, answer: str) -> Any:
        held = None if self._calibration is None else self._calibration.value()
        return _require(self._kind, held, answer)


@functools.partial(
    jax.tree_util.register_dataclass,
    data_fields=[field.name for field in dataclasses.fields(Uncertainty)][1:-1],
    meta_fields=["_kind"],
)
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class _OnDemand(Uncertainty):
    """For a large vocabulary, whose `_logits` are `Deferred`."""

    prediction: Any = dataclasses.field(init=False)

    def __getattr__(self, name: str) -> Any:
        if name != "prediction":
            return super().__getattribute__(name)
        return vars(self).setdefault(name, self._logits.prediction())

    @property
    def _shape(self) -> Shape:
        return self._logits.shape


def of(
    kind: Output, measures: Measures, calibration: Carried[Calibration] | None, mask: Any
) -> Uncertainty:
    """The result for rows with these `measures`."""
    counted = masks.of_targets(mask, measures.aleatoric.shape)
    cues = measures.cues
    if cues is not None and (calibration is None or calibration.value().widths is None):
        cues = None  # Only learned widths read them.
    fields = {
        "aleatoric": measures.aleatoric,
        "epistemic": measures.epistemic,
        "novelty": measures.novelty,
        "_logits": None if measures.clues is None else measures.output,
        "_clues": measures.clues,
        "_cues": cues,
        "_counted": None if counted is None or counted.ndim == 1 else counted.astype(bool),
        "_calibration": calibration,
        "_kind": kind,
    }
    if measures.prediction is None:
        return _OnDemand(**fields)
    return Uncertainty(measures.prediction, **fields)


def _limit_by_class(calibration: Calibration, level: float, shape: Shape) -> Any:
    """Each class's own limit, ready to broadcast against sets of this `shape`."""
    mistakes: Any = calibration.mistakes
    classes = mistakes.blocks.shape or shape[-1:]  # Version 1 saved one block for all.
    numbers = np.arange(math.prod(classes))
    groups = conformal.Groups(mistakes.classes, numbers.tolist(), "class", mistakes.blocks.ravel())
    limit = conformal.quantile_by_group(calibration.scores.values, groups, level, numbers)
    return limit.reshape((1,) * (len(shape) - len(classes)) + classes)


def threshold(
    kind: Output, calibration: Calibration | None, max_error: float, confidence: float
) -> float:
    """What `Fitted.threshold` and `Exported.threshold` return."""
    known = _require(kind, calibration, "threshold")
    scores, held = known.scores, known.mistakes
    if scores.block == 1 and len(scores.values) > len(known.novelties):
        warn(
            "This calibration was saved without which pixels or tokens belong to one example, so "
            "the bound takes them to be independent, which they seldom are. Calibrate again."
        )
    found = thresholds.largest(held.risks, held.wrong, held.rows, max_error, confidence)
    return found * (1 + _ROUNDING)


def deferral(
    kind: Output, calibration: Calibration | None, asked: search.Bounds, names: Sequence[Any] = ()
) -> Rule:
    """What `Fitted.deferral` and `Exported.deferral` return. A warning uses any class `names`."""
    mistakes = _require(kind, calibration, "deferral").mistakes
    if mistakes.decisions is None:
        raise ValueError(
            "This calibration was saved by an earlier release, without the classes of its rows, "
            "which `deferral` needs. Calibrate again."
        )
    decisions = jax.device_get(mistakes.decisions)
    found = rule.of(decisions, mistakes.blocks.size, asked)
    if cause := rule.obstacle(found, decisions, names):
        warn(cause)
    return found


def with_rule(kind: Output, calibration: Calibration | None, given: Rule) -> Calibration:
    """`calibration`, now keeping a rule that was made from it."""
    known = _require(kind, calibration, "deferral")
    if not isinstance(given, Rule):
        raise TypeError(f"Pass what `deferral` returned, not {type(given).__name__}.")
    given._check_against(known.mistakes.decisions)
    return known._replace(rule=given)


def _require(kind: Output, calibration: Calibration | None, answer: str) -> Any:
    """The calibration that `answer` needs, or an error if there is none or the task is another."""
    tasks = [f"task={task!r}" for task, offers in outputs.TASKS.items() if answer in offers]
    if tasks and answer not in kind.offers:
        offered = " or ".join(f"`{name}`" for name in kind.offers)
        raise ValueError(f"`{answer}` is for {' or '.join(tasks)}. For this fit use {offered}.")
    if calibration is None:
        raise ValueError(
            f"`{answer}` needs rows that neither the model nor the plug-in was trained on. First "
            "call `fitted = fitted.calibrate(x_held_out, y_held_out)`."
        )
    return calibration
