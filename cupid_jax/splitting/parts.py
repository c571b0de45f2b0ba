"""`split`, and the two pytrees that it brings: `Split` and `Features`."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen

from cupid_jax.splitting import black_box, forms, precision, verification
from cupid_jax.splitting.black_box import Answered, BlackBox
from cupid_jax.splitting.cuts import Cuts
from cupid_jax.splitting.forms import Form
from cupid_jax.splitting.halves import Arrays, Halves
from cupid_jax.splitting.traces import tracing
from cupid_jax.splitting.traces.copies import Model
from cupid_jax.splitting.traces.graphs import Graph
from cupid_jax.splitting.traces.tracing import Example, Trace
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


class _Plan:
    """The halves for each shape of example met so far. Compared and hashed by identity."""

    guard: precision.Guard
    form: Form
    box: BlackBox | None

    def __init__(self, model: Model, trace: Trace, at: str | None) -> None:
        self._model, self._at, self._graph = model, at, trace.row
        self.example = trace.example
        # JAX arrays never change, so they are shared. NumPy arrays can, so they are copied.
        self.weights = tuple(
            array if isinstance(array, jax.Array) else jnp.array(np.array(array))
            for array in trace.row.arrays.values()
        )
        self._first_slots = {value: slot for slot, value in enumerate(trace.row.arrays)}
        self.name, halves = self._cut(trace, self._first_slots, at)
        self._halves = {self.example: halves}
        self._tolerance = verification.tolerance(trace)

    def finish(self, form: Form, box: BlackBox | None = None) -> None:
        """Give what running the model has shown, and any black box that it stands in for."""
        self.form, self.box = form, box
        self.guard = precision.Guard(
            self._model, self._graph, self._rejoined, self._tolerance, form.scale
        )

    def reach(self, trace: Trace, x: Any) -> np.ndarray | None:
        """`forms.reach` at the last layer, whatever the cut; None if that might never return."""
        try:
            last = self._cut(trace, self._first_slots, None)[1]
        except ValueError:  # The model has no such layer.
            last = self.halves(self.example)
        safe = verification.takes_wild_values(last.head_nodes)
        return forms.reach(last, self.weights, x) if safe else None

    @property
    def stands_in(self) -> bool:
        """Whether the model is the stand-in for a black box."""
        return self._model is black_box.stand_in

    def __reduce__(self) -> tuple[Any, ...]:
        """A trace cannot be pickled, so the model is, to be traced again."""
        self._refuse_if_changed("A pickle holds the model")
        model, variables = self._model, None
        if isinstance(model, linen.Module):  # Its scope cannot be pickled either.
            model, variables = model.unbind()
        return _unpickled, (
            model,
            variables,
            self.example,
            self._at,
            self.weights,
            self.form,
            self.box,
        )

    def _rejoined(self, x: Any) -> jax.Array:
        halves = self.halves(Example.of(x))
        passed, _ = halves.backbone(self.weights, tuple(jax.tree.leaves(x)), taps=False)
        return halves.head(self.weights, passed)

    def halves(self, example: Example) -> Halves:
        # A graph replayed at another image size can give wrong numbers, so each shape has its own.
        if example not in self._halves:
            self._refuse_if_changed("x has a new shape or dtype")
            try:
                trace = tracing.trace(self._model, example, rows=2)
                self._halves[example] = self._cut(trace, self._slots(trace.row), self._at)[1]
            except (TypeError, ValueError) as error:
                raise ValueError(
                    f"the rows of x are {example}, which the model cannot take; it was split on "
                    f"rows of {self.example}. {error}"
                ) from error
        return self._halves[example]

    def _cut(self, trace: Trace, slots: dict[int, int], at: str | None) -> tuple[str, Halves]:
        cuts = Cuts(trace.row, trace.example)
        cut = cuts.resolve(at)
        return cut.name, Halves(cuts, cut, slots, trace.batch.types[trace.batch.output].shape[1:])

    def _slots(self, graph: Graph) -> dict[int, int]:
        """Which of the weights each array of a later trace is."""
        identities = {id(weight): slot for slot, weight in enumerate(self.weights)}
        slots = {}
        for value, array in graph.arrays.items():
            equal = (slot for slot, weight in enumerate(self.weights) if _same([array], [weight]))
            slot = identities[id(array)] if id(array) in identities else next(equal, None)
            if slot is not None:
                slots[value] = slot
        return slots

    def _refuse_if_changed(self, reason: str) -> None:
        """The snapshot cannot reach all state: an attribute of some object, an array's contents."""
        then, now = self._graph, tracing.trace_row(self._model, self.example)
        if not (
            [node.operation for node in now.nodes] == [node.operation for node in then.nodes]
            and _same(list(now.scalars.values()), list(then.scalars.values()))
            and _same(list(now.arrays.values()), self.weights)
        ):
            raise ValueError(
                f"{reason}, so the model must be traced again, but the model has changed since it "
                "was split. Call split again."
            )


def _unpickled(
    model: Any, variables: Any, example: Example, at: str | None, weights: Arrays, *found: Any
) -> _Plan:
    model = model if variables is None else model.bind(variables)
    plan = _Plan(model, tracing.trace(model, example, rows=2), at)
    if not _same(plan.weights, weights):
        raise ValueError(
            "The model has other weights here than where it was pickled, as when it reads them "
            "from a module, or jax_enable_x64 differs. Use `save` and `load`, or `export`."
        )
    plan.finish(*found)
    return plan


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Split:
    """A model in two halves, with `head(backbone(x))` equal to `model(x)`.

    A pytree whose leaves are the model's weights, as they were when it was split. Pass it to a
    jitted function as an argument, and the weights are not compiled in. Both halves take any
    batch size and work under `jit`, `grad` and `vmap`.
    """

    weights: Arrays
    _plan: _Plan = dataclasses.field(metadata={"static": True})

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
    plan = _Plan(model, trace, at)
    halves = plan.halves(trace.example)
    output, scale, shares = verification.verify(trace, halves, plan.weights, x)
    meaning = "shares" if shares else forms.meaning(output, lambda: plan.reach(trace, x))
    plan.finish(Form(halves.output_shape, scale, meaning))
    plan.guard.check("x", given, thorough=True)
    return Split(plan.weights, plan)


def of_answers(rows: Answered, box: BlackBox | None = None) -> Split:
    """The stand-in for the black box that answered `rows`. Without it, all rows come answered."""
    trace = tracing.trace(black_box.stand_in, Example.of(rows), rows=2)
    plan = _Plan(black_box.stand_in, trace, black_box.CUT)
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


def _same(these: Sequence[Any], those: Sequence[Any]) -> bool:
    def same(this: Any, that: Any) -> bool:
        if this is that or np.shape(this) != np.shape(that):
            return this is that
        if any(jnp.issubdtype(jax.typeof(a).dtype, jax.dtypes.prng_key) for a in (this, that)):
            return False
        this, that = np.asarray(this), np.asarray(that)
        return this.dtype == that.dtype and this.tobytes() == that.tobytes()

    return len(these) == len(those) and all(map(same, these, those))
