"""Fits the `Scale` to held-out errors. Priors keep it close to a constant where they are few."""

import jax
import numpy as np
from scipy import optimize

from cupid_jax.answers.intervals import scale
from cupid_jax.answers.intervals.scale import (
    Evidence,
    Features,
    Plane,
    Scale,
    Terms,
    Units,
    Usual,
    Weights,
)
from uq_jax.rows import batches

_TAIL = 20  # One row in so many, and at least one, is pulled in at each end before a mean is taken.
_PULLED_IN_SPREAD = 0.9  # What that leaves of a normal deviation.
_MEAN_ERROR = 0.8  # Of a normal error, in deviations.
# An error smaller than this share of the plug-in's deviation counts as that, so 0 has a logarithm.
_LEAST_ERROR = 1e-3
# A deviation under this share of the typical error says nothing. Nor does an `epistemic` under this
# share of its own median, or under the last share of the error, where it is mostly rounding.
_TELLING_DEVIATION, _TELLING_EPISTEMIC, _ROUNDED_EPISTEMIC = 0.45, 0.5, 0.01
_LEAST_SPREAD = 0.25  # Of a logarithm, of novelty, or in typical errors. Less may be rounding.

# The priors, on the change in the log error for one deviation of a feature. They were chosen on the
# development tables of the study `shift`, where a change by half matters little.
_PRIOR_OF_DOUBT = 0.1  # The mean for `epistemic` and `novelty`: errors tend to rise with both.
_PRIOR_WIDTHS = Terms(aleatoric=0.25, epistemic=0.12, novelty=0.12, prediction=0.17)
_PRIOR_OF_COLUMNS, _PRIOR_OF_OFFSET = 0.2, 10  # Widths; the first is for all columns together.
_DISPERSION = 0.8  # Of absolute errors: between a normal's 0.57 and a Laplace's 1.
_OUTLIER = 6  # An error of more than so many expected ones pulls no harder.

# Nine in ten familiar rows get a doubt of at most so many expected errors. If they would get more,
# the model is more exact than the plug-in, and the doubt shrinks by this power of the excess.
_FAMILIAR_SHARE, _MOST_DOUBT, _DISTRUST = 0.9, 1.2, 1.5

_END_ROWS = (
    5  # A column's range is found from the means of so many rows, and so shows none of them.
)
_RIDGE = 0.05  # For each row, on the plane's slopes: it steadies those of columns that go together.


def fit(evidence: Evidence, errors: np.ndarray) -> Scale:
    """From the absolute `errors` (N, D) of rows with this `evidence`. NaN is for a masked one."""
    evidence = jax.tree.map(lambda leaf: np.asarray(leaf, np.float64), evidence)
    promised = _MEAN_ERROR * np.sqrt(evidence.aleatoric)
    errors = np.where(np.isnan(errors).all(axis=0), promised, errors)
    errors = np.maximum(errors, _LEAST_ERROR * np.median(promised, axis=0))
    typical = np.array([_usual(each[~np.isnan(each)]).centre for each in errors.T])
    units = _units(evidence, typical)
    found = scale.features(units, evidence)

    # The plug-in's variance is taken at its word if the errors are as small as it says.
    trust = np.minimum(_usual(promised).centre / typical, 1) ** 2
    each = []
    for output, spread in enumerate(units.scores.aleatoric.spread):
        known = ~np.isnan(errors[:, output])
        own = batches.take(found._replace(scores=found.scores[..., output]), known)
        each.append(_weights(own, errors[known, output], typical[output], trust[output], spread))
    weights = Weights(*(np.stack(part, axis=-1) for part in zip(*each, strict=True)))

    ratio = scale.doubt(units, evidence) / scale.familiar_error(weights, found)
    excess = np.maximum(np.quantile(ratio, _FAMILIAR_SHARE, axis=0) / _MOST_DOUBT, 1)
    fitted = Scale(units, weights, excess**-_DISTRUST, _plane(units, evidence))
    return jax.tree.map(lambda leaf: np.asarray(leaf, np.float32), fitted)


def _units(evidence: Evidence, typical: np.ndarray) -> Units:
    """For errors of this (D,) `typical` size."""
    least = (
        _TELLING_DEVIATION * typical,
        _TELLING_EPISTEMIC * _usual(evidence.epistemic).centre + _ROUNDED_EPISTEMIC * typical,
    )
    floors = Terms(_LEAST_SPREAD, _LEAST_SPREAD, _LEAST_SPREAD, _LEAST_SPREAD * typical)
    scores = map(_usual, scale.scores(evidence, *least), floors)
    columns = _usual(evidence.columns)
    # A column that hardly ever varies is left out, by an endless unit.
    spread = np.where(columns.spread > 0, columns.spread, np.inf)
    return Units(*least, Terms(*scores), columns._replace(spread=spread))


def _plane(units: Units, evidence: Evidence) -> Plane:
    columns = _pulled_in(units.columns.standardised(evidence.columns), 1)
    ends = []
    for ordered in (np.sort(columns, axis=0), np.sort(columns, axis=0)[::-1]):
        outer, inner = ordered[: 2 * _END_ROWS].reshape(2, _END_ROWS, -1).mean(axis=1)
        ends.append(outer + (outer - inner))  # One step further out, so that few new rows pass it.
    within, predictions = columns.clip(*ends), _pulled_in(evidence.prediction, 1)
    centred = within - within.mean(axis=0)
    gram = centred.T @ centred + _RIDGE * len(within) * np.eye(within.shape[1])
    slopes = np.linalg.solve(gram, centred.T @ predictions)
    return Plane(ends[0], ends[1], (predictions - within @ slopes).mean(axis=0), slopes)


def _usual(values: np.ndarray, least: np.ndarray | float = 0.0) -> Usual:
    """Along the first axis, with the extremes pulled in so that no one row shows or rules."""
    inner = _pulled_in(values, max(len(values) // _TAIL, 1))
    spread = np.where(np.ptp(inner, axis=0) > 0, inner.std(axis=0) / _PULLED_IN_SPREAD, 0)
    return Usual(inner.mean(axis=0), np.maximum(spread, least))


def _pulled_in(values: np.ndarray, count: int) -> np.ndarray:
    """With so many of the largest and of the smallest along the first axis moved to the rest."""
    count = min(count, (len(values) - 1) // 2)
    return values.clip(*np.sort(values, axis=0)[[count, -1 - count]])


def _weights(
    found: Features, errors: np.ndarray, typical: float, trust: float, spread: float
) -> Weights:
    """The most probable weights of one output, if its (n,) absolute `errors` are exponential.

    Args:
        found: With scores (n, 4).
        trust: The power of the plug-in's deviation to expect, between 0 and 1.
        spread: Of the logarithm of that deviation.
    """
    columns = found.columns.shape[1]
    means = Weights(
        offset=[np.log(typical)],
        scores=Terms(trust * spread, _PRIOR_OF_DOUBT, _PRIOR_OF_DOUBT, 0),
        columns=np.zeros(columns),
    )
    widths = Weights(
        offset=[_PRIOR_OF_OFFSET],
        scores=_PRIOR_WIDTHS._replace(aleatoric=_PRIOR_WIDTHS.aleatoric * min(spread, 1)),
        columns=np.full(columns, _PRIOR_OF_COLUMNS / np.sqrt(columns)),
    )
    design = np.column_stack([np.ones(len(errors)), *found])
    mean, width = np.concatenate(means), np.concatenate(widths)
    is_column = np.arange(len(mean)) >= len(mean) - columns
    left, whitened = np.log(errors) - design @ mean, design * width

    def objective(steps: np.ndarray) -> tuple[float, np.ndarray]:
        log_ratio = left - whitened @ steps
        past = np.maximum(log_ratio - np.log(_OUTLIER), 0)
        ratio = np.exp(log_ratio - past)
        # The columns' prior has heavy tails, so that one which sets the noise can stand out.
        prior = np.where(is_column, np.log1p(steps**2 / 2), steps**2 / 2)
        pull = np.where(is_column, steps / (1 + steps**2 / 2), steps)
        loss = np.sum(ratio * (1 + past) - log_ratio) / _DISPERSION + prior.sum()
        return loss, whitened.T @ (1 - ratio) / _DISPERSION + pull

    steps = optimize.minimize(objective, np.zeros_like(mean), jac=True, method="L-BFGS-B").x
    offset, *rest = np.split(mean + width * steps, np.cumsum([len(part) for part in means[:-1]]))
    return Weights(offset[0], *rest)
