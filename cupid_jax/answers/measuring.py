"""From rows to all that is computed of them on the device."""

from typing import Any, NamedTuple

import jax

from cupid_jax.novelty import bank
from cupid_jax.novelty.bank import Bank
from cupid_jax.pure import model
from cupid_jax.pure.model import Frozen, Params
from cupid_jax.rows.activations import Encoded
from cupid_jax.splitting import Split


class Measures(NamedTuple):
    """`output` is the model's own, `doubt` is the bank's, and the rest are as in `Uncertainty`."""

    output: Any
    prediction: Any
    aleatoric: Any
    epistemic: Any
    novelty: Any
    doubt: Any


@jax.jit
def measure(params: Params, known: Bank, parts: Split, encoded: Encoded, mask: Any) -> Measures:
    """The plug-in's scores and the bank's, for rows that the frozen model has `encoded`."""
    scores = model.apply(params, parts, Frozen(encoded.features, encoded.output), mask)
    logits = params.layout.kind.logits(encoded.output)
    predicted = logits.argmax(axis=-1) if logits is not None and logits.ndim == 2 else None
    return Measures(encoded.output, *scores, *bank.score(known, encoded.views, predicted))
