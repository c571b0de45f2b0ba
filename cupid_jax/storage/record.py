"""A fit as plain data, which is what the saved formats take and give."""

from typing import Any, NamedTuple

from cupid_jax.answers.calibration import Calibration
from cupid_jax.novelty.bank import Bank
from cupid_jax.novelty.views import Pooling
from cupid_jax.pure.model import Params
from cupid_jax.splitting import Split
from cupid_jax.training.schedule import History


class Record(NamedTuple):
    """All that a fit is made of.

    Attributes:
        parts, params, history: As in `Fitted`.
        bank: The reference points of `novelty`.
        probe: Made-up rows of input, by which the model is recognised.
        calibration: None before `calibrate`.
        pooling: How examples are reduced to the bank's views.
        columns: The names of a data frame's columns; empty for other input.
    """

    parts: Split
    params: Params
    history: History
    bank: Bank
    probe: Any
    calibration: Calibration | None
    pooling: Pooling
    columns: tuple[str, ...]
