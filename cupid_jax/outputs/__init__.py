"""The kinds of output that a model can have: one file each, behind the protocol in `protocol`.

`classes` is for logits, `probabilities` for their softmax, `binary` for one number and two classes,
`labels` for many labels at once, and `values` for regression. A new kind is a new file here, with
its place in `KINDS` and in `of`. `layout` relates the positions of any output to the activation's.
"""

from cupid_jax.outputs.binary import Binary, Given
from cupid_jax.outputs.classes import Classes
from cupid_jax.outputs.labels import Labels
from cupid_jax.outputs.probabilities import Probabilities
from cupid_jax.outputs.protocol import Output
from cupid_jax.outputs.values import Values
from cupid_jax.splitting.parts import Split, is_black_box, output_form
from uq_jax import checks

# By the names under which they are saved.
KINDS: dict[str, Output] = {
    "logits": Classes(),
    "probabilities": Probabilities(),
    "one logit": Binary("logit"),
    "one probability": Binary("probability"),
    "one log probability": Binary("log probability"),
    "label logits": Labels("logit"),
    "label probabilities": Labels("probability"),
    "label log probabilities": Labels("log probability"),
    "values": Values(),
}
TASKS = {kind.task: kind.offers for kind in KINDS.values()}
_GIVEN: dict[str, Given] = {
    "shares": "probability",
    "probabilities": "probability",
    "log probabilities": "log probability",
    "numbers": "logit",
}


def of(task: object, parts: Split) -> Output:
    """The kind of this model's output, for a `task=` argument."""
    task, form = checks.choice("task", task, TASKS), output_form(parts)
    if task == "regression":
        if is_black_box(parts):
            raise ValueError(
                "A black box can only be a classifier. For regression use hetgp_jax, or to cut a "
                "JAX model at its layer called output, pass at='output#0'."
            )
        return Values()
    if task == "multilabel":
        return Labels(_GIVEN[form.meaning])
    if form.shape[-1:] in ((), (1,)):
        return Binary(_GIVEN[form.meaning])
    if form.meaning == "probabilities":
        raise ValueError(
            "The model's outputs lie between 0 and 1, but do not add up to 1 along the last axis. "
            "If each is the chance of its own label, use task='multilabel'. Otherwise move the "
            "classes to the last axis, or divide by their sum."
        )
    return Probabilities() if form.meaning == "shares" else Classes()
