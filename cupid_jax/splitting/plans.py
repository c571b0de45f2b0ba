"""What a `Split` holds beside its weights: the model, and its halves for each shape of input."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen

from cupid_jax.splitting import black_box, forms, precision, verification
from cupid_jax.splitting.black_box import BlackBox
from cupid_jax.splitting.cuts import Cuts
from cupid_jax.splitting.forms import Form
from cupid_jax.splitting.halves import Arrays, Halves
from cupid_jax.splitting.traces import tracing
from cupid_jax.splitting.traces.copies import Model
from cupid_jax.splitting.traces.graphs import Graph
from cupid_jax.splitting.traces.tracing import Example, Trace


class Plan:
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
) -> Plan:
    model = model if variables is None else model.bind(variables)
    plan = Plan(model, tracing.trace(model, example, rows=2), at)
    if not _same(plan.weights, weights):
        raise ValueError(
            "The model has other weights here than where it was pickled, as when it reads them "
            "from a module, or jax_enable_x64 differs. Use `save` and `load`, or `export`."
        )
    plan.finish(*found)
    return plan


def _same(these: Sequence[Any], those: Sequence[Any]) -> bool:
    def same(this: Any, that: Any) -> bool:
        if this is that or np.shape(this) != np.shape(that):
            return this is that
        if any(jnp.issubdtype(jax.typeof(a).dtype, jax.dtypes.prng_key) for a in (this, that)):
            return False
        this, that = np.asarray(this), np.asarray(that)
        return this.dtype == that.dtype and this.tobytes() == that.tobytes()

    return len(these) == len(those) and all(map(same, these, those))
