"""All that the rest of the library asks about a model's output."""

from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

Shape = tuple[int, ...]


class Units(NamedTuple):
    """The sizes of an output, so that one set of defaults suits any model.

    Attributes:
        change: The typical size of a `change` in the output.
        error: The typical size of the frozen model's error; a log variance of 0 means its square.
        temperature: Divides the logits before Eq. 9 and 13, so that they do not saturate.
        floor: The least variance, as a share of the typical one.
    """

    change: Any
    error: Any
    temperature: Any
    floor: Any


class Verdict(NamedTuple):
    """A classifier's own answer, in the scores' shape.

    Attributes:
        label: The most probable class.
        odds: The log odds against it.
        runner_up: The log of the second class's share of all but the first.
    """

    label: Any
    odds: Any
    runner_up: Any


class Output(Protocol):
    """One kind of output. It is static under `jit`, so it must be hashable and hold no arrays.

    `raw` is the model's array, (N, ...), and an `output` that is a `Shape` is its shape. Any other
    `output` or `perturbed` is what `read` makes of one. `y` and every result below have the scores'
    shape, unless a docstring says otherwise.
    """

    @property
    def task(self) -> str:
        """The value of `task=` that chooses this kind."""

    @property
    def offers(self) -> tuple[str, ...]:
        """Which answers it can give, such as `risk`, `label_set` or `interval`."""

    # Reading the output.

    def score_shape(self, output: Shape) -> Shape:
        """The shape of `aleatoric` and `epistemic`; or an error, if no output has this shape."""

    def read(self, raw: jax.Array) -> jax.Array:
        """Values, or logits (N, ..., classes)."""

    def check_sample(self, output: np.ndarray, y: np.ndarray) -> None:
        """Refuse values that are not of this kind, or whose answers would come out wrong."""

    def prediction(self, raw: jax.Array) -> jax.Array:
        """What users get as `u.prediction`."""

    def verdict(self, output: Any) -> Verdict | None:
        """None for a kind without classes. Any other is a `Classifier`."""

    # Targets and errors, on the host.

    def check_targets(
        self, name: str, y: np.ndarray, counted: np.ndarray, output: Shape, offset: int
    ) -> np.ndarray:
        """A user's `y` in full precision, with 0 where not `counted`. `offset` rows came first."""

    def errors(self, output: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Whether the model is wrong, or by how much."""

    def scored(self, y: np.ndarray) -> Any:
        """True where a set or an interval has something to hold."""

    def nonconformity(self, output: np.ndarray, y: np.ndarray, aleatoric: np.ndarray) -> np.ndarray:
        """How badly `y` fits the answer: the score from which sets and intervals are calibrated."""

    # The equations.

    def units(self, output: jax.Array, y: jax.Array, counted: jax.Array, axes: Shape) -> Units:
        """Measured on a sample. Positions along `axes` share a unit."""

    def variance_floor(self, targets: Any) -> Any:
        """`Units.floor` for a plug-in that is trained on so many targets."""

    def change(self, output: jax.Array, perturbed: jax.Array) -> jax.Array:
        """The part of `perturbed - output` that alters the prediction, in their shape (Eq. 11)."""

    def distance(self, output: jax.Array, perturbed: jax.Array, units: Units) -> jax.Array:
        """The epistemic score (Eq. 13)."""

    def linear_distance(self, output: jax.Array, change: jax.Array, units: Units) -> jax.Array:
        """`distance` to `output + change`, to first order (Eq. 18)."""

    def squared_error(self, output: jax.Array, y: jax.Array) -> jax.Array:
        """The squared error of Eq. 10, as the paper has it."""

    def log_aleatoric(self, output: jax.Array, log_variance: jax.Array, units: Units) -> jax.Array:
        """The log of the aleatoric score (Eq. 9), from the plug-in's `log_variance`."""

    def aleatoric_loss(
        self, output: jax.Array, y: jax.Array, log_aleatoric: jax.Array, units: Units
    ) -> jax.Array:
        """Our form of Eq. 10, which no single row can rule."""


class Classifier(Output, Protocol):
    """What a kind that offers `label_set` has besides."""

    def label_set(self, output: Any, limit: Any) -> Any:
        """True, in the prediction's shape, for classes whose `nonconformity` is within `limit`."""

    def classes(self, output: Shape, positions: Shape) -> Shape:
        """The classes' axes at the end of a set's shape, with 1 for any axis of `positions`."""

    def class_numbers(self, y: np.ndarray, classes: Shape) -> np.ndarray:
        """The class, counted through that shape, which each `nonconformity` is about."""
