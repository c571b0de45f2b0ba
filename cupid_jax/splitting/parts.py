"""`split`, and the two pytrees that it brings: `Split` and `Features`."""

import dataclasses
import math
from typing import Any

import jax

from cupid_jax.splitting import black_box, forms, precision, verification
from cupid_jax.splitting.black_box import Answered, BlackBox
from cupid_jax.splitting.forms import Form
from cupid_jax.splitting.halves import Arrays
from cupid_jax.splitting.plans import Plan
from cupid_jax.splitting.traces import tracing
from cupid_jax.splitting.traces.copies import Model
from cupid_jax.splitting.traces.tracing import Example
from uq_jax.rows import batches


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Features:
    """All that the head needs. Every leaf has one row for each example.

    Attributes:
        activation: m, the value at the cut, (N, ...).
        carry: skip connections, masks and whatever else the head reads from before the cut.
        example: the shapes of the input they came from; None stands for those given to `split`.
    """

    activation: jax.Array
    carry: Arrays = ()
    example: Example | None = dataclasses.field(default=None, metadata={"static": True})

    def replace(self, **changes: Any) -> "Features":
        """A copy with other fields, as in `features.replace(activation=perturbed)`."""
        return dataclasses.replace(self, **changes)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Split:
    """A model in two halves, with `head(backbone(x))` equal to `model(x)`.

    A pytree whose leaves are the model's weights, as they were when it was split. Pass it to a
    jitted function as an argument, and the weights are not compiled in. Both halves take any
    batch size and work under `jit`, `grad` and `vmap`.
    """

    weights: Arrays
    _plan: Plan = dataclasses.field(metadata={"static": True})

    @property
    def at(self) -> str:
        """The name of the cut, as `layers` lists it."""
        return self._plan.name

    @property
    def channel_axis(self) -> int:
        """The activation's channel axis: 1 among channels-first convolutions, else -1."""
        return self._plan.halves(self._plan.example).channel_axis

    def backbone(self, x: Any) -> Features:
        """B_l: run the model on a batch as far as the cut."""
        return self._backbone(x, taps=False)[0]

    def _backbone_with_taps(self, x: Any) -> tuple[Features, Arrays]:
        """`backbone(x)`, and up to two earlier activations from the same pass, (N, ..., channels).

        They are the inputs of the dense or conv layers nearest one and two thirds of the way
        through the backbone, and never the model's input or the activation at the cut.
        """
        return self._backbone(x, taps=True)

    def head(self, features: Features) -> jax.Array:
        """F_l: run the rest of the model. The activation is cast to the model's own dtype."""
        if not isinstance(features, Features):
            raise TypeError(
                f"features must be what backbone returns, got {type(features).__name__}. To change "
                "the activation, pass features.replace(activation=...)."
            )
        halves = self._plan.halves(features.example or self._plan.example)
        passed = (features.activation, *features.carry)
        shapes = [array.shape for array in passed]
        expected = [(*shapes[0][:1], *shape) for shape in halves.shapes]
        if shapes != expected and len(shapes[0]) == 3 and halves.by_token:
            expected[0] = (*shapes[0][:2], expected[0][2])
        if shapes != expected:
            raise ValueError(
                f"the activation and carry of features must have shapes {expected}, got {shapes}"
            )
        return halves.head(self.weights, passed)

    def _backbone(self, x: Any, taps: bool) -> tuple[Features, Arrays]:
        x = tracing.as_batch(with_answers(self, x, x))
        self._plan.guard.check("x", x)
        example = Example.of(x)
        halves = self._plan.halves(example)
        passed, tapped = halves.backbone(self.weights, tuple(jax.tree.leaves(x)), taps=taps)
        return Features(passed[0], passed[1:], example), tapped

    def __repr__(self) -> str:
        return f"Split(at={self.at!r}, example={self._plan.example})"


def split(model: Model, x: Any, at: str | None = None) -> Split:
    """Cut `model` into a backbone and a head, and check them against it on rows of `x`.

    Args:
        model: in evaluation mode, from a batch to one array: a JAX function, a bound linen module
            or an NNX module. It is never changed.
        x: a few rows of input, as an array or a pytree of arrays. At most the first 8 are read.
        at: a name that `layers` lists: a module's path (its output), a tag, or "input". `name#1`
            is the second call of a layer. None is the input of the last dense or conv layer.
            "output" takes a black box: any Python function from NumPy rows, or from data frames
            if `x` is one, to probabilities. It is never traced, and not copied.

    Raises:
        ValueError: the cut cannot be made, or the model is in training mode, mixes rows, or
            needs 64 bits for `x`.
        TypeError: the model is not a JAX function that returns one floating-point array.
    """
    if not isinstance(at, str | None):
        raise TypeError(f"at must be a name that layers(model, x) lists, or None, got {at!r}")
    if at == black_box.CUT and callable(model):
        box = BlackBox(model, x)
        if (rows := box.first_rows(x)) is not None:
            return of_answers(rows, box)
    model = tracing.private_copy(model)
    given = verification.first_rows(x)
    precision.refuse_wrapping("x", given)
    x = verification.varied(given)
    trace = tracing.trace(model, Example.of(x), rows=batches.count(x))
    row_values = math.prod(trace.row.types[trace.row.output].shape)
    if (count := verification.rows_to_run(batches.count(x), row_values)) < batches.count(x):
        given = batches.take(given, slice(count))
        x = verification.varied(given)
        trace = tracing.trace(model, trace.example, rows=count)
    plan = Plan(model, trace, at)
    halves = plan.halves(trace.example)
    output, scale, shares = verification.verify(trace, halves, plan.weights, x)
    meaning = "shares" if shares else forms.meaning(output, lambda: plan.reach(trace, x))
    plan.finish(Form(halves.output_shape, scale, meaning))
    plan.guard.check("x", given, thorough=True)
    return Split(plan.weights, plan)


def of_answers(rows: Answered, box: BlackBox | None = None) -> Split:
    """The stand-in for the black box that answered `rows`. Without it, all rows come answered."""
    trace = tracing.trace(black_box.stand_in, Example.of(rows), rows=2)
    plan = Plan(black_box.stand_in, trace, black_box.CUT)
    meaning: forms.Meaning = "shares" if forms.are_shares(rows.output) else "probabilities"
    plan.finish(Form(rows.output.shape[1:], 1, meaning), box)
    return Split(plan.weights, plan)


def is_black_box(parts: Split) -> bool:
    """Whether the model was split at its output."""
    return parts._plan.stands_in


def with_answers(parts: Split, x: Any, given: Any = None, name: str = "x", offset: int = 0) -> Any:
    """The rows that the halves take for `x`. The other arguments are `BlackBox.answer`'s."""
    if parts._plan.box is None or isinstance(x, Answered):
        return x
    return parts._plan.box.answer(x, given, name, offset)


def output_form(parts: Split) -> Form:
    """What the model's output was like when it was split."""
    return parts._plan.form


def head_is_by_token(parts: Split, features: Features) -> bool:
    """Whether the head treats each token of such `features` alone, and so takes any number."""
    return parts._plan.halves(features.example or parts._plan.example).by_token


def input_structure(parts: Split) -> Any:
    """The pytree structure of the input that the model was split on."""
    structure = parts._plan.example.structure
    return structure.children()[0] if is_black_box(parts) else structure


def check_precision(parts: Split, name: str, x: Any, offset: int = 0) -> None:
    """Refuse host rows for which the model needs 64 bits. `offset` counts the earlier rows."""
    parts._plan.guard.check(name, x, offset)
