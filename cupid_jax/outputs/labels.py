"""Multi-label classification: each entry of the output says whether one label is present."""

import dataclasses
import math
from typing import Any

import jax
import numpy as np

from cupid_jax.outputs.binary import Binary
from cupid_jax.outputs.protocol import Shape
from uq_jax import checks


@dataclasses.dataclass(frozen=True)
class Labels(Binary):
    """Each entry is a question of two classes. Sets are calibrated on the labels that are true."""

    task = "multilabel"

    def score_shape(self, output: Shape) -> Shape:
        if len(output) < 2:
            raise ValueError("The model gives one number for a row. Use task='classification'.")
        return output

    def prediction(self, raw: jax.Array) -> jax.Array:
        return self._both(raw)[..., 1]

    def check_targets(
        self, name: str, y: np.ndarray, counted: np.ndarray, output: Shape, offset: int
    ) -> np.ndarray:
        y = checks.numeric(name, np.where(counted, checks.like(name, y, output), 0), offset=offset)
        if (other := (y != 0) & (y != 1)).any():
            raise ValueError(
                f"{name} has {y[other][0]:g} in row {checks.first_row(other) + offset}, and each "
                "label must be 0 or 1. Leave labels that are unknown out with mask=."
            )
        return y.astype(np.int32)

    def scored(self, y: np.ndarray) -> Any:
        return y == 1

    def nonconformity(self, output: np.ndarray, y: np.ndarray, aleatoric: np.ndarray) -> np.ndarray:
        return _log_odds_against(output)

    def label_set(self, output: Any, limit: Any) -> Any:
        return _log_odds_against(output) <= limit

    def classes(self, output: Shape, positions: Shape) -> Shape:
        return tuple(1 if axis in positions else size for axis, size in enumerate(output))[1:]

    def class_numbers(self, y: np.ndarray, classes: Shape) -> np.ndarray:
        numbers = np.arange(math.prod(classes), dtype=np.int32)
        return np.broadcast_to(numbers.reshape(classes), y.shape)


def _log_odds_against(output: Any) -> Any:
    return output[..., 0] - output[..., 1]
