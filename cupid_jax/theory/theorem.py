"""Theorem 1: to first order, the epistemic score is sensitivity times deviation."""

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cupid_jax import masks
from cupid_jax.fitted import Fitted
from cupid_jax.pure import model
from cupid_jax.pure.model import Params
from cupid_jax.rows import activations
from cupid_jax.rows.checks import shapes_of
from cupid_jax.splitting import Features, Split
from cupid_jax.theory import common, pictures
from uq_jax import checks
from uq_jax.rows import batches

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEAST_SLOPE = 1.7  # Between a kink's 1 and a smooth head's 2, with room for rounding.


class Decomposition(NamedTuple):
    """Eq. 18 and 19. All but `deviation` have the shape of `epistemic`.

    Attributes:
        epistemic: Eq. 13, as `predict` gives it.
        first_order: |J (m' - m)|, which is `sensitivity` times `deviation`.
        sensitivity: How much the output moves for a unit step in the direction of m' - m.
        deviation: (N,) the L1 norm of m' - m.
    """

    epistemic: np.ndarray
    first_order: np.ndarray
    sensitivity: np.ndarray
    deviation: np.ndarray

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The score against its first-order form. Rows on the diagonal bear the theorem out."""
        ax = pictures.against(self.first_order, {"rows": self.epistemic}, ax)
        return pictures.labelled(ax, "Theorem 1", "sensitivity times deviation", "epistemic")

    def __repr__(self) -> str:
        scored = self.epistemic > 0
        if not scored.any():
            return "Theorem 1 cannot be checked: every epistemic score is 0."
        gaps = np.abs(self.first_order[scored] / self.epistemic[scored] - 1)
        middle, most = np.quantile(gaps, [0.5, 0.9])
        return (
            f"Theorem 1: sensitivity times deviation is within {middle:.1%} of the epistemic score "
            f"for half of the scores, and within {most:.1%} for nine in ten."
        )


class Remainder(NamedTuple):
    """What Eq. 18 leaves out, as the deviation d is shrunk to `steps` times its length.

    Attributes:
        steps: (S,).
        remainder: (S, N) the L1 norm of F(m + t d) - F(m) - t J d.
        slope: Of its logarithm against the step's, the median over rows. It is 2 on a smooth head,
            1 at a kink or with a wrong gradient, and NaN if the head is linear up to rounding.
        holds: Whether the head is linear, or the remainder shrinks with a slope of at least 1.7.
    """

    steps: np.ndarray
    remainder: np.ndarray
    slope: float
    holds: bool

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The remainder against the step, beside lines of slope 1 and 2."""
        ax = pictures.with_slopes(self.steps, self.remainder, ax)
        return pictures.labelled(ax, "Theorem 1", "share of the deviation", "remainder")

    def __repr__(self) -> str:
        if np.isnan(self.slope):
            return "Theorem 1 holds exactly: the head is linear here, so the check could not fail."
        found = f"the remainder shrinks with slope {self.slope:.1f}, and the theorem says 2"
        if self.holds:
            return f"Theorem 1 holds: {found}."
        return f"Theorem 1 does not hold: {found}. The head has a kink here, or a wrong gradient."


def decompose(fitted: Fitted, x: Any) -> Decomposition:
    """Split each epistemic score into the head's sensitivity and the plug-in's deviation."""
    x = common.rows_of(fitted, x)
    size = activations.chunk_size(shapes_of(fitted.parts, fitted.params.layout.kind, x), x)
    return batches.map_rows(partial(_decompose, fitted.params, fitted.parts), x, size)


def remainder(
    fitted: Fitted, x: Any, *, deviation: Any = None, softmax: bool | None = None
) -> Remainder:
    """Check Theorem 1 on one batch of rows.

    Args:
        fitted: From `fit`.
        x: The rows.
        deviation: Steps of the activation's shape, in place of the plug-in's own.
        softmax: Whether F includes the softmax. By default it does for classification.
    """
    features, deviation = common.probe(fitted, x, deviation)
    checks.choice("softmax", softmax, (None, True, False))
    kind = fitted.params.layout.kind
    ending: Any = kind.read if softmax is False else kind.prediction
    ending = jax.nn.softmax if softmax and "risk" not in kind.offers else ending
    steps = 2.0 ** -np.arange(0, 12, 0.5)
    measured = [_remainder(ending, fitted.parts, features, deviation, step) for step in steps]
    left, rounding = (np.array(values) for values in zip(*measured, strict=True))
    # Each row's slope is read at the smallest steps that rounding has not yet swamped.
    slopes = []
    for row, clear in zip(left.T, np.cumprod(left > 8 * rounding, axis=0).sum(axis=0), strict=True):
        if clear >= 3:
            window = slice(max(clear - 5, 0), clear)
            slopes.append(np.polyfit(np.log(steps[window]), np.log(row[window]), 1)[0])
    slope = float(np.median(slopes)) if slopes else np.nan
    return Remainder(steps, left, slope, not slope < _LEAST_SLOPE)


@jax.jit
def _decompose(params: Params, parts: Split, x: Any) -> Decomposition:
    features = parts.backbone(x)
    result = model.forward(params, parts, features)
    deviations = result.reconstruction - result.activation[:, None]
    head = common.head(parts, features)

    def first_order(step: jax.Array) -> jax.Array:
        change = common.push(lambda m: params.layout.kind.read(head(m)), features.activation, step)
        return params.layout.kind.linear_distance(result.output, change, params.scales.units)

    linear = jax.vmap(first_order, in_axes=1)(deviations).mean(axis=0)
    deviation = common.norm(deviations) / deviations.shape[1]
    sensitivity = linear / jnp.maximum(masks.spread(deviation, linear.shape), 1e-30)
    _, epistemic = model.uncertainties(params, result)
    return Decomposition(epistemic, linear, sensitivity, deviation)  # type: ignore[arg-type]


@jax.jit(static_argnums=0)
@jax.default_matmul_precision("highest")
def _remainder(
    ending: Any, parts: Split, features: Features, deviation: jax.Array, step: float
) -> tuple[jax.Array, jax.Array]:
    """(N,) the remainder of the head and its `ending`, and what rounding alone could make it."""
    head, m = common.head(parts, features), features.activation

    def fn(m: jax.Array) -> jax.Array:
        return ending(head(m))

    left = fn(m + step * deviation) - fn(m) - step * common.push(fn, m, deviation)
    # Outputs near zero are differences of larger numbers, and carry their rounding.
    size = common.norm(fn(m)) + common.norm(fn(m + deviation))
    size += size.mean() + common.norm(common.push(fn, m, jnp.abs(m).astype(deviation.dtype)))
    return common.norm(left), jnp.finfo(m.dtype).eps * size
