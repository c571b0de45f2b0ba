"""Between targets and the latent values that the GPs model.

A latent value passes through a rising curve of straight pieces, is rounded if targets are whole,
and is clipped to their bounds. So a bound holds all the mass beyond it, a quantile of the target is
the image of the latent one, and where the curve is steep the target has a long tail.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from hetgp_jax.supports.support import Support

KNOTS = 24  # Every link has so many, of which the last may repeat, so that programs are shared.


class Link(NamedTuple):
    """One output's link. Stacked or broadcast, all arrays gain the same first axes.

    Attributes:
        knots: (J,) rising, in target units. Those at a bound are where its mass begins.
        heights: (J,) the latent values there.
        slopes: (J + 1,) latent units for each target unit: before the first knot, and after each.
        low, high, half: The bounds, and half of the step between targets: 1/2 or 0.
        trusted: (2,) the black box's prediction is clipped to this range.
        cushion, middle, leaning: (2,), (3,) and (3,), as `signs` and `lean` use them.
    """

    knots: Any
    heights: Any
    slopes: Any
    low: Any
    high: Any
    half: Any
    trusted: Any
    cushion: Any
    middle: Any
    leaning: Any

    @classmethod
    def straight(cls, support: Support, knots: np.ndarray) -> Self:
        """One that only rounds and clips."""
        low, high = map(np.array, support.ends)
        return cls(
            knots=knots,
            heights=knots,
            slopes=np.ones(KNOTS + 1),
            low=low,
            high=high,
            half=np.array(support.whole / 2),
            trusted=np.array([-np.inf, np.inf]),
            cushion=np.ones(2),
            middle=np.zeros(3),
            leaning=np.zeros(3),
        )

    def latent(self, y: Any, xp: Any) -> Any:
        """The height of the curve at `y`, with no rounding or clipping."""
        return _along(y, self.knots, self.heights, self.slopes, xp)

    def anchor(self, prediction: Any, xp: Any) -> Any:
        """The latent value that the black box's prediction stands for."""
        return self.latent(xp.clip(prediction, self.trusted[..., 0], self.trusted[..., 1]), xp)

    def signs(self, prediction: Any, xp: Any) -> Any:
        """(..., 3) the anchor, and the logs of the prediction's distances from the two bounds."""
        distances = xp.stack([prediction - self.low, self.high - prediction], axis=-1)
        logs = xp.log1p(xp.where(xp.isinf(distances), 0, xp.maximum(distances, 0)) / self.cushion)
        return xp.concatenate([self.anchor(prediction, xp)[..., None], logs], axis=-1)

    def lean(self, prediction: Any, xp: Any) -> Any:
        """The part of the latent residual that follows from the prediction alone.

        A mean that nears a bound stands for a latent value that runs off far beyond it.
        """
        return xp.sum(self.leaning * (self.signs(prediction, xp) - self.middle), axis=-1)

    def target(self, latent: Any, xp: Any) -> Any:
        """The target that a `latent` value gives, which may have more first axes than the link."""
        link = self
        while link.half.ndim < latent.ndim:
            link = type(self)(*(leaf[None] for leaf in link))
        y = _along(latent, link.heights, link.knots, 1 / link.slopes, xp)
        return xp.clip(xp.where(link.half > 0, xp.ceil(y - 0.5), y), link.low, link.high) + 0.0

    def cell(self, y: Any, xp: Any) -> tuple[Any, Any]:
        """The least and greatest latent values that give `y`: the same, unless `y` has mass."""
        low = xp.where(y <= self.low, -np.inf, self.latent(y - self.half, xp))
        return low, xp.where(y >= self.high, np.inf, self.latent(y + self.half, xp))

    def up_to(self, y: Any, xp: Any) -> Any:
        """The greatest latent value that gives a target of at most `y`, which may be impossible."""
        y = xp.where(self.half > 0, xp.floor(y), y)
        return xp.where(y < self.low, -np.inf, self.cell(y, xp)[1])

    def allows(self, y: Any, xp: Any) -> Any:
        return (self.low <= y) & (y <= self.high) & ((self.half == 0) | (y == xp.floor(y)))

    def slope(self, y: Any, xp: Any) -> Any:
        piece = xp.sum(self.knots <= y[..., None], axis=-1, keepdims=True)
        return xp.take_along_axis(self.slopes, piece, axis=-1)[..., 0]


def _along(at: Any, knots: Any, heights: Any, slopes: Any, xp: Any) -> Any:
    """A curve of straight pieces. A loop over them keeps the memory to that of `at`."""
    found = heights[..., 0] + slopes[..., 0] * (at - knots[..., 0])
    for j in range(knots.shape[-1]):
        on_piece = heights[..., j] + slopes[..., j + 1] * (at - knots[..., j])
        found = xp.where(at >= knots[..., j], on_piece, found)
    return found
