"""The rows that `fit` is given, as one value."""

from typing import Any, NamedTuple, Self

import numpy as np

from cupid_jax.novelty.views import Pooling
from cupid_jax.outputs.protocol import Output
from cupid_jax.rows.checks import warn_if_channels_lead
from cupid_jax.rows.sources import Source, validation_source
from cupid_jax.splitting import Split


class Data(NamedTuple):
    """Checked rows.

    Attributes:
        source: The rows to fit.
        validation: Those that decide when to stop, or None to hold some of `source` back.
        groups: (N,) labels of rows that must be held back together, or None.
        pooling: How rows like these are reduced to views.
    """

    source: Source
    validation: Source | None
    groups: np.ndarray | None
    pooling: Pooling

    @classmethod
    def read(
        cls, parts: Split, kind: Output, arguments: tuple[Any, ...], validation: Any, groups: Any
    ) -> Self:
        """From `fit`'s `x`, `y` and `mask`, and its other two arguments."""
        source = Source(parts, kind, arguments)
        other = validation_source(parts, kind, validation, source.columns)
        groups = source.labels("groups", groups)
        pooling = Pooling.of(parts, source.shapes.layout, source.first.x, source.first.mask)
        if other is not None:
            pooling.check_mask(other.first.mask, other.shapes.activation, "validation=(x, y, mask)")
        warn_if_channels_lead(parts, source.shapes)
        return cls(source, other, groups, pooling)

    @property
    def sources(self) -> list[Source]:
        """One or both."""
        return [source for source in (self.source, self.validation) if source is not None]
