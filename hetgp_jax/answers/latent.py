"""The distribution of many targets as the GPs give it, before any calibration or support."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hetgp_jax.answers import predictive, quantiles
from hetgp_jax.answers.sharing import Shared
from hetgp_jax.likelihoods import Components
from uq_jax.hardware.compiling import quick_jit
from uq_jax.rows import batches

# Each target takes a grid of about a thousand numbers, so few are on the device at once.
_CHUNK_ROWS, _CHUNK_TARGETS = 512, 8192
_CHUNK_DRAWS = 2**19


class Latent(NamedTuple):
    """Every array has the targets' shape. On the host the methods work in float64.

    Attributes:
        centre: The mean.
        aleatoric, epistemic: The variances of the noise and of the residual mean.
        log_noise_variance: Of g.
        components: The noise's shape, with one more axis over its Gaussians.
    """

    centre: Any
    aleatoric: Any
    epistemic: Any
    log_noise_variance: Any
    components: Components

    @property
    def deviation(self) -> Any:
        return (self.aleatoric + self.epistemic) ** 0.5

    def quantile(self, tail: Any, side: Any) -> Any:
        """The value beyond which a share `tail` lies: below it for `side` -1, above it for 1."""
        # An upper quantile is a lower one of the mirror image, which keeps small tails accurate.
        standard = self.across(quantiles.lower_quantile, tail, mirror=-side)
        return self.centre - side * self.deviation * standard

    def central(self, tail: float) -> tuple[Any, Any, Any]:
        """The median, and the lower and upper `quantile` of `tail`, for less than three calls."""
        standard = self.across(quantiles.central, tail)
        median, low, high = (self.centre + self.deviation * each for each in standard)
        return median, low, high

    def tail(self, value: Any, side: Any) -> Any:
        """The inverse of `quantile`. `value` may have one more first axis than the targets."""
        if np.ndim(value) <= self.centre.ndim:
            return self.across(quantiles.lower_tail, -side * self.standard(value), mirror=-side)
        xp, errors = namespace(self, value), (value - self.centre[None]) / self.deviation[None]
        found = self.across(quantiles.lower_tails, xp.moveaxis(-side * errors, 0, -1), -side)
        return xp.moveaxis(found, -1, 0)

    def log_prob(self, value: Any) -> Any:
        """The log density."""
        standard = self.each(predictive.log_prob, self.standard(value))
        return standard - namespace(self).log(self.deviation)

    def draws(self, key: jax.Array, count: int, shared: Shared) -> Any:
        """(count, ...) draws, in each of which all rows have one error of the residual mean."""
        common, own = jax.random.split(key)
        rows = self._standardised(1), shared
        if namespace(self, key) is jnp:
            standard = _draws(common, own, rows[0], shared.loadings(), count)
        else:
            starts = iter(range(len(self.centre)))

            def chunk(part: tuple[Any, Shared]) -> jax.Array:
                fresh = jax.random.fold_in(own, next(starts))
                return _draws_on_device(common, fresh, part[0], part[1].loadings(), count)

            size = _CHUNK_DRAWS // (count * math.prod(self.centre.shape[1:]))
            standard = batches.map_rows(chunk, rows, int(np.clip(size, 1, _CHUNK_ROWS)))
        by_draw = namespace(standard).moveaxis(standard, -1, 0)
        return self.centre[None] + self.deviation[None] * by_draw

    def standard(self, value: Any) -> Any:
        """`value` in its target's deviations from the mean, so that float32 is enough."""
        return (value - self.centre) / self.deviation

    def each(self, function: Callable[..., Any], argument: Any, mirror: Any = 1) -> Any:
        """`function(components, spread, argument)` of `predictive`, for each target.

        `argument` is one number, or a pytree of arrays whose shapes start with the targets'.
        """
        return self._mapped(_vectorised, function, argument, mirror)

    def across(self, function: Callable[..., Any], argument: Any, mirror: Any = 1) -> Any:
        """`each` for a function of `quantiles`, which takes all targets at once."""
        return self._mapped(_targets_last, function, argument, mirror)

    def _mapped(
        self, how: Callable[..., Any], function: Callable[..., Any], argument: Any, mirror: Any
    ) -> Any:
        xp, shape = namespace(self, argument, mirror), self.centre.shape
        if np.isscalar(argument):
            argument = xp.full(shape, argument)
        arrays = self._standardised(mirror), argument
        if xp is jnp:
            return how(function, *arrays)
        if not shape[0]:  # A slice with no rows, such as u[u.unfamiliar] on a good day.
            row = jax.tree.map(lambda a: np.ones((1, *a.shape[1:]), a.dtype), arrays)
            return batches.take(jax.device_get(_on_device(how, function, *row)), slice(0))
        size = min(_CHUNK_ROWS, _CHUNK_TARGETS // math.prod(shape[1:]))
        return batches.map_rows(lambda chunk: _on_device(how, function, *chunk), arrays, size)

    def _standardised(self, mirror: Any) -> "_Standard":
        variance, xp = self.aleatoric + self.epistemic, namespace(self, mirror)
        shares = self.aleatoric / variance, self.epistemic / variance
        mirror = xp.broadcast_to(xp.asarray(mirror, xp.float32), variance.shape)
        return _Standard(self.components, *shares, self.log_noise_variance, mirror)


def namespace(*trees: Any) -> Any:
    """JAX's NumPy if any leaf is being traced, and else the host's."""
    traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))
    return jnp if traced else np


class _Standard(NamedTuple):
    """A `Latent` of mean 0 and variance 1, turned about where `mirror` is -1."""

    components: Components
    aleatoric: Any
    epistemic: Any
    log_noise_variance: Any
    mirror: Any

    def of_one(self) -> tuple[Components, predictive.Spread]:
        components = self.components._replace(location=self.mirror * self.components.location)
        moments = self.aleatoric, self.epistemic, self.log_noise_variance
        return components, predictive.spread(components, *moments)


def _vectorised(function: Callable[..., Any], standard: _Standard, argument: Any) -> Any:
    def one(standard: _Standard, argument: Any) -> Any:
        return function(*standard.of_one(), argument)

    mapped: Callable[..., Any] = one
    for _ in range(standard.mirror.ndim):
        mapped = jax.vmap(mapped)
    return mapped(standard, argument)


def _targets_last(function: Callable[..., Any], standard: _Standard, argument: Any) -> Any:
    shape = standard.mirror.shape
    rows, argument = jax.tree.map(
        lambda leaf: leaf.reshape(math.prod(shape), *leaf.shape[len(shape) :]), (standard, argument)
    )
    components, spread = jax.vmap(_Standard.of_one, out_axes=-1)(rows)
    found = function(components, spread, jax.tree.map(jnp.transpose, argument))
    return jax.tree.map(lambda leaf: leaf.T.reshape((*shape, *leaf.shape[:-1])), found)


def _draws(
    common: jax.Array, own: jax.Array, standard: _Standard, loadings: jax.Array, count: int
) -> jax.Array:
    """(N, ..., count) in standard units."""
    causes = jax.random.normal(common, (*loadings.shape[1:], count))
    shared = jnp.einsum("n...m,...ms->n...s", loadings, causes, precision="highest")
    rest = jnp.maximum(1 - jnp.sum(loadings**2, axis=-1), 0)
    for_noise, for_choice = jax.random.split(own)
    scores = jax.random.normal(for_noise, (*standard.mirror.shape, 2, count))
    choice = jax.random.uniform(for_choice, shared.shape)
    return _vectorised(predictive.drawn, standard, (shared, rest, scores, choice))


def _applied(how: Callable[..., Any], *arguments: Any) -> Any:
    return how(*arguments)


_on_device = quick_jit(_applied, static_argnums=(0, 1))
_draws_on_device = quick_jit(_draws, static_argnums=4)
