"""The kinds of output that a model can have: one file each, behind the protocol in `protocol`.

`classes` is for logits and `values` for regression. A new kind is a new file here and an entry in
`KINDS`. `layout` relates the positions of any output to those of the activation.
"""

from cupid_jax.outputs.classes import Classes
from cupid_jax.outputs.protocol import Output
from cupid_jax.outputs.values import Values
from uq_jax import checks

KINDS: dict[str, Output] = {kind.task: kind for kind in (Classes(), Values())}


def of(task: object) -> Output:
    """The kind of output that a `task=` argument names."""
    return KINDS[checks.choice("task", task, KINDS)]
