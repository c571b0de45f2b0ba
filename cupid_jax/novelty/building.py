"""Builds the bank, as finely as it can without telling its own rows from new ones.

An average lies nearer to its own rows than to new ones, the more clearly the more axes it has. So a
bank is first tried on a sample, and the view that tells most loses axes until that edge is small.
"""

import itertools
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from cupid_jax.novelty import averages, bank, search, spaces, units
from cupid_jax.novelty.bank import Bank, Plainness
from cupid_jax.novelty.search import Distances
from cupid_jax.novelty.spaces import Placed, Space
from cupid_jax.novelty.views import Vectors
from uq_jax import metrics
from uq_jax.rows import batches

SIZE, MAX_SIZE = 16_384, 1_000_000
_AXIS_ROWS = 4096  # Rows from which the axes are found.
# Squared distances count as alike below this share of the usual one, or below this least one.
_FLOOR_SHARE, _LEAST_FLOOR = 0.01, 1e-4
_PLAIN_HANDICAP = 2  # In deviations. With 0, unseen classes would be far harder to tell.
_CHUNK = 256  # Rows searched at once.
_TRIAL_ROWS, _TOO_FEW_TO_TRY = 3000, 20
_SCORED_ROWS, _MOST_SCORED_ROWS = 500, 1000  # Of a bank's own, and of new ones.
# Past so many keys, each stands for two or four points, if the point that a search then finds is on
# average at most this many times as far as the nearest.
_FEW_KEYS, _IN_A_KEY, _MOST_DETOUR = 768, (2, 4), 1.15


class Known(NamedTuple):
    """The `views` of training rows in random order, and their `labels`: 0 without classes."""

    views: Vectors
    labels: np.ndarray


def check_size(size: Any) -> int:
    """The argument `bank_size`."""
    if not isinstance(size, numbers.Integral) or not 0 <= int(size) <= MAX_SIZE:
        raise ValueError(f"bank_size must be a whole number from 0 to {MAX_SIZE:,}, not {size!r}.")
    return int(size)


def rows_wanted(size: int) -> int:
    """How many rows' views a bank of at most `size` points can use."""
    return max(size * units.FEWEST_ROWS, _AXIS_ROWS)


def build(known: Known, held: Vectors, channels: Sequence[Any], size: int) -> Bank:
    """A bank of at most `size` points. With 0, only the Mahalanobis distance is used.

    Args:
        known: The rows to sum up.
        held: The views of other rows, which show what distances are usual.
        channels: For the leading views, groups of columns that each have a unit of their own.
    """
    draft = _Draft.of(known, channels, size)
    widths = np.array([min(view.shape[1], spaces.NEIGHBOUR_AXES) for view in known.views])
    members = batches.take(known, slice(max(size * units.FEWEST_ROWS, _TOO_FEW_TO_TRY)))
    if size and not _is_quiet(draft, members, held, widths):
        widths = _quiet_widths(members, channels, widths)
    return draft.bank(widths, spaces.placed(np, draft.spaces, held))


class _Draft(NamedTuple):
    """Spaces whose points have all their axes, the class of each block, and whether of images."""

    spaces: list[Space]
    labels: np.ndarray
    textured: bool

    @classmethod
    def of(cls, known: Known, channels: Sequence[Any], size: int) -> Self:
        empty: list[Space] = []
        placed, rows = [], slice(size * units.FEWEST_ROWS)
        for view, groups in itertools.zip_longest(known.views, channels[: len(known.views)]):
            shared = units.without_lone_values(np.asarray(view))
            empty.append(spaces.of(shared[:_AXIS_ROWS], groups, mahalanobis=not empty))
            placed.append(spaces.along_axes(empty[-1], shared[rows]))
        points, labels = averages.of(placed, known.labels[rows])
        orders = [search.blocks(own, labels) for own in points]
        filled = [
            spaces.filled(space, own[order])
            for space, own, order in zip(empty, points, orders, strict=True)
        ]
        return cls(filled, labels[orders[0][:: search.BLOCK]], textured=any(channels[1:]))

    def bank(self, widths: np.ndarray, held: Sequence[Placed], exact: bool = False) -> Bank:
        """With so many axes left to each view's points, and the usual distances of `held` rows."""
        cut = [s._replace(points=s.points[:, :w]) for s, w in zip(self.spaces, widths, strict=True)]
        cut = [space._replace(keys=search.keys(space.points, 1)) for space in cut]
        if not exact:
            cut = [_quickened(space, rows) for space, rows in zip(cut, held, strict=True)]
        found = _distances(cut, held)
        if len(self.labels):
            floors = np.maximum(_FLOOR_SHARE * np.median(found.nearest, axis=0), _LEAST_FLOOR)
            cut = [s._replace(floor=np.float32(f)) for s, f in zip(cut, floors, strict=True)]
        distances = bank.log_distances(np, cut, found)
        centre, spread = units.usual(distances)
        # Rare but familiar values give the Mahalanobis distance a long tail: it counts a unit less.
        centre[-1] += spread[-1]
        plainness = _plainness(
            (distances - centre) / spread, self.textured and len(self.labels) > 0
        )
        return Bank(tuple(cut), self.labels, centre, spread, plainness)


def _quickened(exact: Space, held: Placed) -> Space:
    """With keys as few as the search can bear, as these `held` rows show."""
    if len(exact.keys) <= _FEW_KEYS:
        return exact
    space, rows = exact, [batches.take(held, slice(_SCORED_ROWS))]
    nearest = _distances([exact], rows).nearest + _LEAST_FLOOR
    for each in _IN_A_KEY:
        fewer = exact._replace(keys=search.keys(exact.points, each))
        detour = np.sqrt((_distances([fewer], rows).nearest + _LEAST_FLOOR) / nearest).mean()
        if len(space.keys) > _FEW_KEYS and detour <= _MOST_DETOUR:
            space = fewer
    return space


def _plainness(distances: np.ndarray, textured: bool) -> Plainness:
    """From the standardised `distances` of held-out rows. The second is a texture's, if any is.

    A faint image has an odd texture although its pixels lie near the mean. That counts as much as
    all the distances together. Other rows near the mean are commoner, and count less.
    """
    weights = -np.eye(distances.shape[1], dtype=np.float32)[-1]
    if textured:
        weights[1] = 1
    (plain, wild), spreads = units.usual(
        np.column_stack([distances @ weights, np.logaddexp.reduce(distances, axis=1)])
    )
    factor, handicap = spreads[1] / spreads[0], 0 if textured else _PLAIN_HANDICAP
    return Plainness(factor * weights, np.float32(wild - factor * plain - handicap * spreads[1]))


class _Trial(NamedTuple):
    """A draft, with some of its `own` rows and some `new` ones."""

    draft: _Draft
    own: Sequence[Placed]
    new: Sequence[Placed]

    @classmethod
    def of(cls, draft: _Draft, own: Vectors, new: Vectors) -> Self:
        return cls(draft, *(spaces.placed(np, draft.spaces, views) for views in (own, new)))

    def aurocs(self, widths: np.ndarray) -> np.ndarray:
        """How well the distance in each view tells them apart, and last how well `novelty` does."""
        tried = self.draft.bank(widths, self.new, exact=True)  # As one who pries would search.
        both = [_distances(tried.spaces, rows) for rows in (self.own, self.new)]
        is_new = np.repeat([False, True], [len(each.doubt) for each in both])
        distances = bank.standardised(np, tried, batches.join(both))
        scores = *distances.T[:-1], np.logaddexp.reduce(distances, axis=1)
        return np.array([metrics.auroc(is_new, score) for score in scores])


def _is_quiet(draft: _Draft, members: Known, held: Vectors, widths: np.ndarray) -> bool:
    """Whether there are enough `held` rows to show that the bank itself tells too little."""
    if len(held[0]) < _SCORED_ROWS:
        return False
    own, new = batches.take((members.views, held), slice(_MOST_SCORED_ROWS))
    return bool(_Trial.of(draft, own, new).aurocs(widths)[-1] <= units.MOST_AUROC)


def _quiet_widths(members: Known, channels: Sequence[Any], widths: np.ndarray) -> np.ndarray:
    """How many of these numbers of axes each view can keep, by trial banks of fewer rows.

    A sparser bank tells more, so this errs on the safe side. Held-out rows would not do: they may
    come from other groups, and then look new to any bank.
    """
    widths = widths.copy()
    if len(members.labels) < _TOO_FEW_TO_TRY:
        return widths
    trials = []
    for own, new in units.folds(min(len(members.labels), _TRIAL_ROWS)):
        draft = _Draft.of(batches.take(members, own), channels, len(own))
        scored = (batches.take(members.views, rows) for rows in (own[:_SCORED_ROWS], new))
        trials += [_Trial.of(draft, *scored)] if len(draft.labels) else []
    most = units.most_auroc(len(members.labels))
    while trials and widths.max() > 1:
        *by_view, whole = np.mean([trial.aurocs(widths) for trial in trials], axis=0)
        if whole <= most:
            break
        worst = np.argmax(np.where(widths > 1, by_view, 0))
        widths[worst] //= 2
    return widths


def _distances(filled: Sequence[Space], placed: Sequence[Placed]) -> Distances:
    wide = [space._replace(points=space.points.astype(np.float32)) for space in filled]
    chunks = batches.rechunked([placed], _CHUNK)
    return batches.join(search.distances(np, wide, chunk) for chunk in chunks)
