"""Propositions 1 and 2, and the largest deviation that both are stated for."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from cupid_jax import losses, masks
from cupid_jax.fitted import Fitted
from cupid_jax.outputs.protocol import Output
from cupid_jax.pure import model
from cupid_jax.rows.checks import check_parts, check_x
from cupid_jax.splitting import Features, Split
from cupid_jax.theory import common, pictures
from uq_jax.rows import batches

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_VANISHED = 1e-3  # A gradient's norm, beside the 1 that an output's bias alone gives.


class Equivalence(NamedTuple):
    """Proposition 1. Each array is (N,), an L1 distance between outputs.

    Attributes:
        shift: From F(m) to F(m + d): what a change of weights has to imitate.
        rank_one_gap: What is left of it after adding m (d . W) / |m|^2 to the next layer's W.
        paper_gap: The same for Eq. 28, which has no answer for the entries of m that are zero.
        holds: Whether the rank-one change leaves only rounding.
    """

    shift: np.ndarray
    rank_one_gap: np.ndarray
    paper_gap: np.ndarray
    holds: bool

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """What each change of weights leaves of the shift. On the diagonal it explains nothing."""
        gaps = {"rank-one change": self.rank_one_gap, "Eq. 28": self.paper_gap}
        ax = pictures.against(self.shift, gaps, ax)
        return pictures.labelled(ax, "Proposition 1", "shift of the output", "what is left of it")

    def __repr__(self) -> str:
        return (
            f"Proposition 1 {'holds' if self.holds else 'does not hold'}: of a mean shift of "
            f"{self.shift.mean():.2g}, a rank-one change of weights leaves "
            f"{self.rank_one_gap.mean():.0e}, and Eq. 28 leaves {self.paper_gap.mean():.0e}."
        )


class Gradients(NamedTuple):
    """Proposition 2. Each array is (N, 2): at m, then at m + d.

    Attributes:
        output: The norm, over all weights, of the gradient of the top logit or the mean output.
            The paper says 0; with an output bias it is at least 1.
        probability: The same for the top class's probability; None for regression.
        doubt: 1 less that probability, with which its gradient does vanish; None for regression.
    """

    output: np.ndarray
    probability: np.ndarray | None
    doubt: np.ndarray | None

    @property
    def holds(self) -> bool:
        """Whether the output's gradient vanishes at the median row, as the paper says."""
        return bool(np.median(self.output, axis=0).max() < _VANISHED)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The gradients against the doubt; for regression, that at m + d against that at m."""
        if self.doubt is None or self.probability is None:
            ax = pictures.against(self.output[:, 0], {"rows": self.output[:, 1]}, ax)
            return pictures.labelled(ax, "Proposition 2", "gradient at m", "gradient at m + d")
        norms = {"of the top logit": self.output, "of the top probability": self.probability}
        ax = pictures.against(self.doubt, norms, ax)
        return pictures.labelled(ax, "Proposition 2", "1 less the top probability", "gradient")

    def __repr__(self) -> str:
        verdict = (
            f"Proposition 2 {'holds' if self.holds else 'does not hold'}: the output's gradient "
            f"has a median norm of {np.median(self.output):.2g}, and the paper says 0."
        )
        if self.probability is None:
            return verdict
        return f"{verdict} The top probability's has {np.median(self.probability):.2g}."


def largest_deviation(parts: Split, x: Any, *, tolerance: float, radius: float) -> np.ndarray:
    """Eq. 30: a long step d of the activation that moves the output by at most `tolerance`.

    Both norms are Euclidean. The paper has no `radius`, but without one there is no longest step
    when the head has a null space. The step is found by local search, so a longer one may exist.
    """
    check_parts(parts)
    if not (0 < tolerance < np.inf and 0 < radius < np.inf):
        raise ValueError(f"tolerance and radius must be positive, not {tolerance} and {radius}.")
    features = parts.backbone(check_x("x", x))
    return np.asarray(_search(parts, features, tolerance, radius))


def proposition_1(fitted: Fitted, x: Any, *, deviation: Any = None) -> Equivalence:
    """Check that a step d of a flat activation acts like a change in the next layer's weights.

    It does for any d, not only the largest, if a dense layer alone reads the activation. It fails
    if a skip or a normalisation reads it too. `deviation` replaces the plug-in's own d.
    """
    features, deviation = common.probe(fitted, x, deviation)
    parts, rows, width = fitted.parts, len(deviation), deviation.shape[-1]
    # The layer is whichever matrix, in either orientation, explains the first rows best.
    candidates = [
        (slot, axis)
        for slot, weight in enumerate(parts.weights)
        for axis in (0, 1)
        if weight.ndim == 2 and weight.shape[axis] == width
    ]
    if deviation.ndim != 2 or not candidates:
        raise ValueError(
            "Proposition 1 is about a flat activation (N, C) that feeds a dense layer, and the one "
            f"at {parts.at!r} has shape {features.activation.shape}. Cut before a dense layer."
        )
    m, step = np.asarray(features.activation, np.float64), np.asarray(deviation, np.float64)
    head = common.head(parts, features)
    target, before = head(features.activation + deviation), head(features.activation)

    def gap(layer: tuple[int, int], row: int, change: Callable[..., np.ndarray]) -> float:
        (slot, axis), weights = layer, list(parts.weights)
        matrix = np.moveaxis(np.asarray(weights[slot], np.float64), axis, 0)
        matrix = np.moveaxis(matrix + change(matrix, m[row], step[row]), 0, axis)
        weights[slot] = jnp.asarray(matrix, weights[slot].dtype)
        changed = dataclasses.replace(parts, weights=tuple(weights))
        output = changed.head(batches.take(features, slice(row, row + 1)))
        return float(np.abs(np.asarray(output[0], np.float64) - np.asarray(target[row])).sum())

    layer = min(candidates, key=lambda c: sum(gap(c, r, _rank_one) for r in range(min(rows, 4))))
    rank_one, paper = (
        np.array([gap(layer, row, change) for row in range(rows)])
        for change in (_rank_one, _equation_28)
    )
    shift = np.asarray(common.norm(target - before))
    rounding = 100 * jnp.finfo(features.activation.dtype).eps * common.norm(target).mean()
    return Equivalence(shift, rank_one, paper, bool(rank_one.max() <= rounding))


def proposition_2(fitted: Fitted, x: Any, *, deviation: Any = None) -> Gradients:
    """Measure the gradients that Eq. 33 says vanish. `deviation` replaces the plug-in's own."""
    x = common.rows_of(fitted, x)
    _, deviation = common.probe(fitted, x, deviation)
    return jax.device_get(_gradients(fitted.params.layout.kind, fitted.parts, x, deviation))


def _rank_one(matrix: np.ndarray, m: np.ndarray, step: np.ndarray) -> np.ndarray:
    """The smallest change of weights that solves Eq. 27."""
    return np.outer(m, step @ matrix) / (m @ m or np.inf)


def _equation_28(matrix: np.ndarray, m: np.ndarray, step: np.ndarray) -> np.ndarray:
    return matrix * (step / np.where(m == 0, np.inf, m))[:, None]


@jax.jit(static_argnums=0)
def _gradients(kind: Output, parts: Split, x: Any, deviation: jax.Array) -> Gradients:
    def at(row: Any, step: jax.Array) -> Gradients:
        def outputs(parts: Split) -> jax.Array:
            features = parts.backbone(jax.tree.map(lambda leaf: leaf[None], row))
            output = kind.read(common.head(parts, features)(features.activation + step[None]))
            if "risk" not in kind.offers:
                return output.mean()[None]
            doubt = -jnp.expm1(losses.log_softmax(output).max(axis=-1))
            return jnp.stack([output.max(axis=-1).mean(), doubt.mean()])

        def size(index: int) -> jax.Array:
            gradient = jax.grad(lambda parts: outputs(parts)[index], allow_int=True)(parts)
            return optax.tree.norm([g for g in gradient.weights if g.dtype != jax.dtypes.float0])

        values = outputs(parts)
        rest = (size(1), values[1]) if len(values) > 1 else (None, None)
        return Gradients(size(0), *rest)  # type: ignore[arg-type]

    steps = jnp.stack([jnp.zeros_like(deviation), deviation], axis=1)
    return jax.lax.map(lambda pair: jax.vmap(at, in_axes=(None, 0))(*pair), (x, steps))


@jax.jit
def _search(parts: Split, features: Features, tolerance: float, radius: float) -> jax.Array:
    m, head = features.activation, common.head(parts, features)
    output = model.run_head(parts, features)

    def with_length(direction: jax.Array, length: Any) -> jax.Array:
        return direction * masks.spread(length / common.norm(direction, 2), direction.shape)

    def moved(step: jax.Array) -> jax.Array:
        return jnp.square(head(m + step) - output).reshape(len(m), -1).sum(axis=1)

    # First turn a step until it moves the output least. It starts short, where no unit saturates,
    # and grows to its full length, ...
    lengths = radius * np.geomspace(1e-2, 1e2, 500).clip(max=1).astype(np.float32)
    optimizer = optax.adam(optax.cosine_decay_schedule(0.2, 500))

    def turn(carry: Any, length: Any) -> tuple[Any, None]:
        direction, opt_state = carry
        gradient = jax.grad(lambda d: moved(with_length(d, length)).sum() / length**2)(direction)
        update, opt_state = optimizer.update(gradient, opt_state)
        return (direction + update, opt_state), None

    start = jax.random.normal(jax.random.key(0), m.shape)
    (direction, _), _ = jax.lax.scan(turn, (start, optimizer.init(start)), lengths)

    # ... then shorten it, by bisection, until the output is within the tolerance.
    def halve(_: int, bounds: Any) -> Any:
        low, high = bounds
        middle = (low + high) / 2
        within = moved(with_length(direction, middle)) <= tolerance**2
        return jnp.where(within, middle, low), jnp.where(within, high, middle)

    length, _ = jax.lax.fori_loop(0, 24, halve, (jnp.zeros(len(m)), jnp.full(len(m), radius)))
    return with_length(direction, length)
