"""What `predict` and `apply` return."""

import dataclasses
from typing import TYPE_CHECKING, Any, Self

import jax
import numpy as np

from hetgp_jax.answers import linked
from hetgp_jax.answers.bending import Bent
from hetgp_jax.answers.calibration import Conformal, Reaches
from hetgp_jax.answers.latent import Latent, namespace
from hetgp_jax.answers.sharing import Shared
from hetgp_jax.supports.link import Link
from uq_jax import checks, conformal, results
from uq_jax.carrying import Carried
from uq_jax.rows import alignment

if TYPE_CHECKING:
    import pandas as pd


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Uncertainty:
    """The predictive distribution of each target. The arrays have the targets' shape.

    `interval`, `quantile`, `cdf` and `sample` describe one distribution. After `calibrate` it is
    conformal; if that was given `strata`, pass each of them the new rows' (N,) labels. `u[rows]`
    is the result for a slice, a mask or a list of rows.

    Attributes:
        prediction: The black box's output plus the residual mean (Eq. 7).
        aleatoric: The variance of the noise, in squared target units.
        epistemic: The variance of the residual mean, in squared target units.
        centre: The distribution's mean. It is `prediction`, unless `fit` held some correction back.
        unfamiliar: (N,) whether a row is out of the fit's range, or has a level that it never saw.
    """

    prediction: Any
    aleatoric: Any
    epistemic: Any
    centre: Any = dataclasses.field(repr=False)
    _latent: Latent = dataclasses.field(repr=False)
    _shared: Shared = dataclasses.field(repr=False)
    _link: Link | None = dataclasses.field(default=None, repr=False)
    _calibration: Carried[conformal.Scores] | None = dataclasses.field(default=None, repr=False)
    _bends: Any = dataclasses.field(default=None, repr=False)  # The scores of `Bent.of`.
    unfamiliar: Any = dataclasses.field(default=None, repr=False)
    _blamed: Any = dataclasses.field(default=None, repr=False)  # (N,) places in `_suspects`.
    _suspects: tuple[str, ...] = dataclasses.field(
        default=(), repr=False, metadata={"static": True}
    )

    @property
    def unfamiliar_column(self) -> np.ndarray:
        """(N,) the name of the column that makes each row `unfamiliar`, and "" for other rows."""
        return np.where(self.unfamiliar, np.array(self._suspects)[np.asarray(self._blamed)], "")

    @property
    def variance(self) -> Any:
        """`aleatoric + epistemic`, the variance of the predictive."""
        return self.aleatoric + self.epistemic

    def interval(self, level: float = 0.95, *, strata: Any = None) -> tuple[Any, Any]:
        """The low and high ends of the central interval: lopsided, if the noise is skewed."""
        tail, distribution = (1 - checks.level(level)) / 2, self._distribution(strata)
        low, high = (self._target(distribution.quantile(tail, side)) for side in (-1, 1))
        return low, high

    def quantile(self, level: Any, *, strata: Any = None) -> Any:
        """The least value that each target stays at or under with the chance `level`.

        For a list of Q levels the result has a first axis of length Q.
        """
        if np.ndim(level) > 1 or not np.size(level):
            raise ValueError(f"level must be one number or a list of some, not {level!r}.")
        levels = [checks.level(each) for each in np.atleast_1d(level).tolist()]
        distribution = self._distribution(strata)
        found = [distribution.quantile(min(p, 1 - p), 1 if p > 0.5 else -1) for p in levels]
        return self._target(namespace(found).stack(found) if np.ndim(level) else found[0])

    def cdf(self, y: Any, *, strata: Any = None) -> Any:
        """The chance that each target is at most `y`, which may be one number for all."""
        y = self._checked(y)
        latent = y if self._link is None else self._link.up_to(y, namespace(self, y))
        return self._distribution(strata).tail(latent, -1)

    def sample(self, key: jax.Array | int, count: int, *, strata: Any = None) -> Any:
        """`count` draws of all targets, along a new first axis.

        Within a draw the rows share the error of the correction, so their total has an honest
        spread. Their noise is independent.
        """
        count = checks.positive_int("count", count)
        return self._target(self._distribution(strata).draws(checks.key(key), count, self._shared))

    def log_prob(self, y: Any) -> Any:
        """The log density of each target in `y`. `calibrate` does not change it.

        For whole numbers, and on a bound, it is the log of the chance of that very value.
        """
        y = self._checked(y)
        if self._link is None:
            return self._uncalibrated().log_prob(y)
        return linked.log_prob(self._uncalibrated(), self._link, y)

    def to_frame(self, level: float = 0.95, *, strata: Any = None) -> "pd.DataFrame":
        """A line for each row, or for each of its outputs, with its `interval` at this `level`."""
        low, high = self.interval(level, strata=strata)
        columns = {"prediction": self.prediction, "low": low, "high": high}
        names = "aleatoric", "epistemic", "unfamiliar", "unfamiliar_column"
        return results.frame(self, columns | {name: getattr(self, name) for name in names})

    def __getitem__(self, rows: Any) -> Self:
        return results.take(self, rows)

    def __len__(self) -> int:
        return len(self.prediction)

    def _nonconformity(self, y: np.ndarray) -> np.ndarray:
        said = self._uncalibrated()
        latent = y if self._link is None else linked.imputed(said, self._link, y)
        return Reaches.of(said).score(latent)

    def _target(self, latent: Any) -> Any:
        return latent if self._link is None else self._link.target(latent, namespace(self, latent))

    def _uncalibrated(self) -> Latent | Bent:
        return self._latent if self._bends is None else Bent.of(self._latent, self._bends)

    def _distribution(self, strata: Any) -> Latent | Bent | Conformal:
        plain = self._uncalibrated()
        if self._calibration is None:
            if strata is not None:
                raise ValueError("strata needs conformal intervals: call calibrate(..., strata=).")
            return plain
        alignment.check_against(self, strata=strata)
        checks.same_rows(prediction=self.prediction, strata=strata)
        return Conformal(plain, Reaches.of(plain), self._calibration.value(), strata)

    def _checked(self, y: Any) -> Any:
        alignment.check_against(self, y=y)
        xp, shape = namespace(y), self.prediction.shape
        y = xp.full(shape, y) if y is not None and np.ndim(y) == 0 else y
        return checks.like("y", checks.numeric("y", y) if xp is np else y, shape)
