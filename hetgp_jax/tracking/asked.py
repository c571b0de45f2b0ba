"""Rows and the GP's answers for them, as a tracker sees them: before any rounding or clipping."""

from typing import Any, NamedTuple, Self

import numpy as np

from hetgp_jax.answers.latent import Latent, namespace
from hetgp_jax.answers.uncertainty import Uncertainty
from hetgp_jax.rows.scaling import Scaling
from hetgp_jax.supports.link import Link
from hetgp_jax.tracking.blocks import Between, Cues
from hetgp_jax.tracking.series import Series

_FARTHEST = 1e6  # Of an input, in deviations, so that float32 holds its fourth power.


class Asked(NamedTuple):
    """N rows.

    Attributes:
        x, prediction: (N, C) and (N, D).
        anchor: (N, D) the latent value that the prediction stands for. Residuals count from it.
        latent, link: Of the answer that the GP alone gives.
    """

    x: Any
    prediction: Any
    anchor: Any
    latent: Latent
    link: Link | None

    @classmethod
    def of(cls, x: Any, prediction: Any, u: Uncertainty) -> Self:
        anchor, link, xp = prediction, u._link, namespace(u, prediction)
        if link is not None:
            shaped = prediction.reshape(u.prediction.shape)
            anchor = (link.anchor(shaped, xp) + link.lean(shaped, xp)).reshape(prediction.shape)
        return cls(x, prediction, anchor, u._latent, link)

    def cells(self, y: np.ndarray) -> Between:
        """The (N, D) latent values that give the targets `y`."""
        if self.link is None:
            return Between(y, y)
        ends = self.link.cell(y.reshape(self.latent.centre.shape), np)
        return Between(*(end.reshape(y.shape) for end in ends))

    def residuals(self, y: np.ndarray, scaling: Scaling) -> Between:
        """(N, D) in the GP's units. They are NaN where `y` is."""
        return Between(*((end - self.anchor) / scaling.unit for end in self.cells(y)))

    def inputs(self, scaling: Scaling, xp: Any) -> Any:
        """(N, C + D) the inputs and predictions in deviations. A trend stays straight in these."""
        scaled = xp.column_stack([scaling.x(self.x), scaling.prediction(self.prediction)])
        return xp.clip(scaled, -_FARTHEST, _FARTHEST)

    def cues(
        self, series: Series, columns: Any, scaling: Scaling, xp: Any, unseen: bool = True
    ) -> list[Cues]:
        """For each output, whose regressors are its row of the (D, K) `columns`."""
        shape, unit = self.anchor.shape, scaling.unit[None]
        numbers, inputs = series.numbers(self.x, xp), self.inputs(scaling, xp)
        centre, aleatoric, epistemic = (moment.reshape(shape) for moment in self.latent[:3])
        correction = (centre - self.anchor) / unit
        aleatoric, epistemic = aleatoric / unit**2, epistemic / unit**2
        return [
            Cues(
                series=numbers,
                inputs=xp.column_stack([xp.ones(len(inputs)), inputs[:, columns[place]]]),
                correction=correction[:, place],
                aleatoric=aleatoric[:, place],
                epistemic=epistemic[:, place],
                unseen=xp.full(len(inputs), float(unseen)),
            )
            for place in range(shape[1])
        ]
