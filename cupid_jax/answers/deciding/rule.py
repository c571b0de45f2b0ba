"""Which answers to accept, and which to defer to a person."""

import dataclasses
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from cupid_jax.answers.deciding import choices, search
from cupid_jax.answers.deciding.choices import Decisions
from cupid_jax.answers.risk import formula
from uq_jax import checks, thresholds

_NOTHING = -1.0  # The limit of a rule that accepts nothing: no cost is negative.


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True, repr=False)
class Rule:
    """What `deferral` returns. It is a constant under `jit`.

    Attributes:
        max_error, confidence: As given to `deferral`.
    """

    max_error: float | None
    confidence: float
    _classes: tuple[int, ...]
    _bounds: tuple[float, ...]
    _weights: tuple[float, ...]
    _limit: float
    _mark: float

    @property
    def max_miss(self) -> dict[int, float]:
        """As given to `deferral`, by the number of each class."""
        return dict(zip(self._classes, self._bounds, strict=True))

    def accepts(self, u: Any) -> Any:
        """True for the answers in the result `u` that can stand, in the shape of `u.risk`."""
        if not hasattr(u, "_choices"):
            raise TypeError(f"Pass what `predict` returned, not {type(u).__name__}.")
        mistakes = u._calibrated("deferral").mistakes
        self._check_against(mistakes.decisions)
        chance = formula.cautious(mistakes.risk, u.risk, u.novelty)
        weights = {c: w for c, w in zip(self._classes, self._weights, strict=True) if w}
        return search.cost(chance, u._choices() if weights else None, weights) <= self._limit

    def __repr__(self) -> str:
        nothing = ", accepting nothing" if self._limit == _NOTHING else ""
        return (
            f"Rule(max_error={self.max_error}, max_miss={self.max_miss}, "
            f"confidence={self.confidence}{nothing})"
        )

    def _check_against(self, decisions: Decisions | None) -> None:
        if decisions is not None and isinstance(decisions.risk, jax.core.Tracer):
            return
        if decisions is None or not math.isclose(_mark(decisions), self._mark, rel_tol=1e-9):
            raise ValueError(
                "This rule was made for another fit or calibration, so its bounds say nothing "
                "about these risks. Call `deferral` again, on the fit that predicts."
            )


def of(decisions: Decisions, classes: int, asked: search.Bounds) -> Rule:
    """The rule for a model of so many `classes`."""
    bounds = _checked(asked, classes)
    if bounds.max_miss and choices.are_withheld(decisions):
        raise ValueError(
            f"For tokens, pixels or labels of over {choices.MOST_CLASSES_OF_POSITIONS} classes, a "
            "fit does not keep the classes of a calibration row, which would give that row away. "
            "So it can bound only max_error: leave max_miss out."
        )
    weights, limit = search.best(decisions, bounds)
    return Rule(
        max_error=bounds.max_error,
        confidence=bounds.confidence,
        _classes=tuple(bounds.max_miss),
        _bounds=tuple(bounds.max_miss.values()),
        _weights=tuple(weights[named] for named in bounds.max_miss),
        _limit=_NOTHING if limit is None else limit,
        _mark=_mark(decisions),
    )


def obstacle(rule: Rule, decisions: Decisions, names: Sequence[Any]) -> str | None:
    """Why `rule` accepts nothing, if so: which bounds have too few rows, and how many they need."""
    if rule._limit != _NOTHING:
        return None

    def rows(where: Any) -> int:
        return len(np.unique(decisions.row[where]))

    everything = np.ones_like(decisions.vouches)
    share = rows(decisions.vouches) / rows(everything) or 1
    asked = [("max_error", rule.max_error, "rows", everything)] if rule.max_error else []
    for named, bound in rule.max_miss.items():
        noun = f"rows of class {names[named] if len(names) else named!r}"
        asked.append(("max_miss", bound, noun, decisions.true == named))
    causes = []
    for argument, bound, noun, own in asked:
        needed = thresholds.rows_needed(bound, 1 - rule.confidence)
        if (found := rows(own & decisions.vouches)) < needed:
            causes.append(
                f"A {argument} of {bound:g} needs about {math.ceil(needed / share):,} calibration "
                f"{noun}, and there are {rows(own):,}: {found:,} of them are set aside for the "
                f"test, which needs {needed:,} even if none is wrong."
            )
    cause = " ".join(causes) or (
        "Even the surest answers are wrong too often, or are too few to show that they are not."
    )
    return (
        f"No rule can be shown to keep these bounds, so every row is deferred. {cause} "
        "Calibrate on more rows, or loosen a bound."
    )


def _mark(decisions: Decisions) -> float:
    """A number by which a calibration is known again."""
    return float(np.mean(np.asarray(decisions.risk), dtype=np.float64))


def _checked(asked: search.Bounds, classes: int) -> search.Bounds:
    max_error, max_miss, confidence = asked
    max_miss = {} if max_miss is None else max_miss
    if not isinstance(max_miss, Mapping):
        raise TypeError(
            f"max_miss must be a dict from a class to its bound, like {{1: 0.1}}, not {max_miss!r}."
        )
    if max_error is None and not max_miss:
        raise ValueError("There is nothing to bound. Pass max_error, max_miss or both.")
    for named in max_miss:
        if not (isinstance(named, numbers.Integral) and 0 <= int(named) < classes):
            raise ValueError(
                f"max_miss names the class {named!r}, but the classes are the whole numbers from 0 "
                f"to {classes - 1}, as in y."
            )
    return search.Bounds(
        None if max_error is None else checks.level(max_error, "max_error"),
        {int(c): checks.level(max_miss[c], f"max_miss[{c}]") for c in sorted(max_miss)},
        checks.level(confidence, "confidence"),
    )
