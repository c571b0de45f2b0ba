"""Cuts one output's range into the pieces of its link, and measures rows along them."""

from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from hetgp_jax.hiding import summaries
from hetgp_jax.hiding.stand_ins import SEVERAL
from hetgp_jax.likelihoods.warp import Cells, Warp
from hetgp_jax.supports.link import KNOTS, Link
from hetgp_jax.supports.support import Support

# Knots among the targets: the root of the rows over this, up to the most.
_ROOT_ROWS_A_KNOT, _MOST_KNOTS = 2, 12
_OUTERMOST_SHARE = 0.004  # Of the rows, beyond each outermost knot.
_SINGLE_COUNTS = 4  # The whole numbers next to a bound are most common, and get a piece each.
_MOST_GRADES = 8  # Of so few whole numbers all do, since those between may never occur.
# Towards a bound that no row is on, each piece is so much shorter and steeper than the last. The
# curve then runs off like a logarithm, and leaves the bound next to no mass.
_APPROACHES, _SHRINKING = 4, 4.0
_CUSHION = 0.03  # Of the predictions' mean distance from a bound: nearer ones are all alike.
_STEEPEST = 5.0  # As a logarithm, about the middle piece's slope.
# In the residuals' unit: the widths that stand for a point and for no end, and a wild residual.
_POINT, _ENDLESS, _WILDEST, _LARGE = 1e-6, 1e6, 1e3, 10.0
# Rounding does not show in residuals whose deviation is more than this.
_VISIBLE_STEPS = 10.0
_ROWS = 8192  # Show the usual lengths well enough.
_NORMAL = NormalDist()  # SciPy's is slow to import.


class Cutting(NamedTuple):
    """One output's pieces.

    Attributes:
        link: With the knots and the trusted range, but still straight.
        unit: Of the residuals.
        typical: The middle of the predictions.
        reach: (3,) the spread of the link's `signs`, the first in that unit; at least 1.
        first: The warp that training starts from, or None if the curve is to stay straight.
    """

    link: Link
    unit: float
    typical: float
    reach: np.ndarray
    first: Warp | None

    @classmethod
    def of(cls, support: Support, y: np.ndarray, prediction: np.ndarray, unit: float) -> Self:
        """For (N,) targets and predictions, in a random order."""
        ordered = np.sort(y)
        knots, base = _knots(support, ordered)
        link = Link.straight(support, knots)
        # Where no row is near a bound, and rounding is lost in the noise, there is nothing to fit.
        near = min(ordered[0] - link.low, link.high - ordered[-1]) < max(unit, np.ptp(y) / 10)
        if not (near or (support.whole and unit < _VISIBLE_STEPS)):
            return cls(link, unit, 0.0, np.ones(3), None)
        typical = summaries.centre(np.sort(prediction))
        distances = np.abs(prediction[:, None] - [link.low, link.high]).mean(0)
        link = link._replace(
            trusted=_trusted(link, y, prediction),
            cushion=np.where(np.isinf(distances), 1, _CUSHION * distances + _POINT * unit),
        )
        away = link.signs(prediction, np) - link.signs(np.array(typical), np)
        reach = np.maximum(np.abs(away).mean(0) / [unit, 1, 1], 1)
        cutting = cls(link, unit, typical, reach, None)
        lengths = np.abs(cutting.cells(y[:_ROWS], prediction[:_ROWS]).edge)
        lengths /= np.maximum(lengths.sum(1, keepdims=True) / _LARGE, 1)
        usage = lengths.mean(0) + _POINT
        # Where residuals are small beside the predictions' spread, the noise's GP can do what bends
        # would, and they only make the residual mean harder to find.
        bending = 1 / reach[0] ** 2
        normal, free = _normal(knots, base, ordered), np.r_[0, np.diff(knots) > 0, 1]
        return cutting._replace(first=Warp.create(base, bending * normal, bending * free, usage))

    def cells(self, y: np.ndarray, prediction: np.ndarray) -> Cells:
        """Of (N,) rows. Differences are taken here, in float64."""
        link = self.link
        below, above = y <= link.low, y >= link.high
        edge = np.where(below, y + link.half, y - link.half)
        start, anchor = self._along(edge), self._along(prediction.clip(*link.trusted))
        pieces = np.eye(KNOTS + 1)
        width = self._along(edge + 2 * link.half) - start
        width += _POINT * pieces[np.searchsorted(link.knots, y, "right")]
        width[below], width[above] = -_ENDLESS * pieces[0], _ENDLESS * pieces[-1]
        typical = np.array([self.typical])
        from_typical = (anchor - self._along(typical.clip(*link.trusted))) / self.reach[0]
        logs = ((link.signs(prediction, np) - link.signs(typical, np)) / self.reach)[:, 1:]
        edge, from_typical = (a.clip(-_WILDEST, _WILDEST) for a in (start - anchor, from_typical))
        return Cells(*(np.asarray(each, np.float32) for each in (edge, width, from_typical, logs)))

    def bent(self, warp: Warp) -> tuple[Link, float]:
        """The link with the trained `warp`, and the latent residual that the GP sees as 0."""
        slopes, leaning, shift = Warp(*(np.float64(leaf) for leaf in warp)).curve(np)
        knots = self.link.knots
        heights = knots[0] + np.r_[0, np.cumsum(slopes[1:-1] * np.diff(knots))]
        leaning *= np.array([1, self.unit, self.unit]) / self.reach
        link = self.link._replace(heights=heights, slopes=slopes, leaning=leaning)
        return link._replace(middle=link.signs(np.array(self.typical), np)), self.unit * shift

    def _along(self, values: np.ndarray) -> np.ndarray:
        """(N, J + 1) how much of each piece lies between the first knot and each value."""
        knots = self.link.knots
        starts, stops = np.r_[-np.inf, knots], np.r_[knots, np.inf]
        return (values[:, None].clip(starts, stops) - np.r_[knots[0], knots]) / self.unit


def _knots(support: Support, ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(J,) knots, none of which is one row's target; and (J + 1,) log slopes near empty bounds."""
    low, high = np.array(support.ends) + np.array([1, -1]) * support.whole / 2
    inside = ordered[(low < ordered) & (ordered < high)]
    knots = _among(inside)
    if support.whole:
        values, counts = np.unique(inside, return_counts=True)
        common = values[counts >= SEVERAL]
        if len(common) <= _MOST_GRADES and np.isin(inside, common).sum() >= len(inside) - SEVERAL:
            knots = np.r_[common - 1, common]
        steps = np.arange(_SINGLE_COUNTS)
        knots = np.r_[np.round(knots) + 0.5, low + steps, high - steps[:2]].clip(low, high)
    knots = np.unique([knot for knot in (*knots, low, high) if np.isfinite(knot)] or [0.0])
    steps = np.arange(1, _APPROACHES + 1)
    before, after = (
        steps if np.isfinite(end) and not support.whole and end not in ordered else steps[:0]
        for end in (low, high)
    )
    if len(knots) <= bool(len(before)) + bool(len(after)):  # Too few rows to place any.
        before = after = steps[:0]
    rising = [low + (knots[1] - low) / _SHRINKING**step for step in before]
    falling = [high - (high - knots[-2]) / _SHRINKING**step for step in after]
    knots = np.sort(np.r_[knots, rising, falling])
    pieces = np.arange(KNOTS + 1)
    depth = np.clip(len(before) + 1 - pieces, 0, len(before))
    depth += np.clip(pieces + len(after) + 1 - len(knots), 0, len(after))
    return np.pad(knots, (0, KNOTS - len(knots)), "edge"), depth * np.log(_SHRINKING)


def _among(ordered: np.ndarray) -> np.ndarray:
    """Averages of `SEVERAL` rising targets, at ranks that would be even for Gaussian ones."""
    rows = len(ordered)
    if rows < 4 * SEVERAL:
        return ordered.mean(keepdims=True) if rows >= SEVERAL else ordered[:0]
    count = int(np.clip(rows**0.5 / _ROOT_ROWS_A_KNOT, 2, _MOST_KNOTS))
    outermost = _NORMAL.inv_cdf(max(_OUTERMOST_SHARE, 1.5 * SEVERAL / rows))
    middles = (rows * np.vectorize(_NORMAL.cdf)(np.linspace(outermost, -outermost, count))).astype(
        int
    )
    starts = middles - SEVERAL // 2
    return np.array([summaries.mean(ordered[start : start + SEVERAL]) for start in starts])


def _normal(knots: np.ndarray, base: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """(J + 1,) about the log slopes that would make the `ordered` targets Gaussian."""
    at_most, under = (np.searchsorted(ordered, knots, side) for side in ("right", "left"))
    # A row is added to each piece, so that none is flat.
    added = np.cumsum(np.diff(knots, prepend=-np.inf) > 0)
    below = np.where(knots < ordered[-1], at_most, under) + added
    scores = np.vectorize(_NORMAL.inv_cdf)(below / (len(ordered) + added[-1] + 1))
    measured = np.flatnonzero((np.diff(knots) > 0) & (base[1:-1] == 0) & (np.diff(scores) > 0))
    if not len(measured):
        return np.zeros(KNOTS + 1)
    slopes = np.log(np.diff(scores)[measured] / np.diff(knots)[measured])
    slopes = np.clip(slopes - np.median(slopes), -_STEEPEST, _STEEPEST)
    return np.interp(np.arange(KNOTS + 1), measured + 1, slopes)


def _trusted(link: Link, y: np.ndarray, prediction: np.ndarray) -> np.ndarray:
    """(2,) how near to each bound the prediction means anything: about as near as it is right."""
    count, order = max(len(y) // 10, min(SEVERAL, len(y))), np.argsort(prediction)
    errors = np.abs(y - prediction)[order]
    margins = [0.25 * summaries.centre(np.sort(e)) for e in (errors[:count], errors[-count:])]
    margins = np.minimum(margins, (link.high - link.low) / 4)
    ends = np.array([link.low + margins[0], link.high - margins[1]])
    return np.where(np.isin([link.low, link.high], y) | (link.half > 0), [-np.inf, np.inf], ends)
