"""From rows to all that is computed of them on the device."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from cupid_jax import masks
from cupid_jax.answers import clues
from cupid_jax.answers.intervals import cues
from cupid_jax.novelty import bank
from cupid_jax.novelty.bank import Bank
from cupid_jax.outputs.layout import tokens_at_once
from cupid_jax.outputs.protocol import Verdict
from cupid_jax.pure import model
from cupid_jax.pure.model import Frozen, Params
from cupid_jax.rows.activations import Encoded
from cupid_jax.splitting import Features, Split
from cupid_jax.splitting.parts import head_is_by_token
from uq_jax.rows import batches


class Measures(NamedTuple):
    """Of some rows. The fields that are not listed are as in `Uncertainty`.

    Attributes:
        output: The model's, as its kind reads it. For a large vocabulary it is the pieces of a
            `Deferred` instead, and `prediction` is None.
        clues: For `risk`; None without classes.
        cues: For the width of an interval; None if that follows `aleatoric` alone.
    """

    output: Any
    prediction: Any
    aleatoric: Any
    epistemic: Any
    novelty: Any
    clues: Any
    cues: Any = None


@jax.jit
def measure(params: Params, known: Bank, parts: Split, encoded: Encoded, mask: Any) -> Measures:
    """The plug-in's scores and the bank's, for rows that the frozen model has `encoded`."""
    layout, features = params.layout, encoded.features
    verdict: Verdict | None
    if encoded.raw is None:
        output, scores, verdict = _piece_by_piece(params, parts, features, mask)
    else:
        scores = model.apply(params, parts, Frozen(features, encoded.raw), mask)
        output, verdict = encoded.output, layout.kind.verdict(encoded.output)
    predicted = verdict.label if verdict is not None and verdict.label.ndim == 1 else None
    judged = bank.judge(known, encoded.views, predicted)
    if verdict is None:
        return Measures(output, *scores, judged.novelty, None, cues.of(layout, encoded))
    activation = jax.eval_shape(layout.channels_last, features.activation).shape
    tokens = masks.of_targets(masks.of_tokens(mask, activation), verdict.label.shape)
    found = clues.of(verdict, judged, layout.position_axes(len(activation)), tokens)
    return Measures(output, *scores, judged.novelty, found)


def _piece_by_piece(
    params: Params, parts: Split, features: Features, mask: Any
) -> tuple[Features, model.Scores, Verdict]:
    """The plug-in reads whole rows, and the head then a few of their pieces at a time."""
    rows, tokens, classes = shape = jax.eval_shape(model.run_head, parts, features).shape
    rebuilt, log_variance, _ = model.run_plugin(params, features, shape, mask)
    count = tokens if head_is_by_token(parts, features) else 1

    def pieces_of(array: jax.Array) -> jax.Array:
        return array.reshape(rows * count, -1, *array.shape[2:])

    def one(piece: Any) -> Any:
        features, rebuilt, log_variance = batches.take(piece, None)
        frozen = model.as_frozen(parts, features)
        result = model.run_heads(params, parts, frozen, jnp.moveaxis(rebuilt, 2, 1), log_variance)
        return model.uncertainties(params, result), params.layout.kind.verdict(result.output)

    pieces = features.replace(activation=pieces_of(features.activation))
    size = min(max(tokens_at_once(classes) * count // tokens, 1), rows * count)
    each = pieces, pieces_of(jnp.moveaxis(rebuilt, 1, 2)), pieces_of(log_variance)
    found = jax.lax.map(one, each, batch_size=size)
    (aleatoric, epistemic), verdict = jax.tree.map(lambda a: a.reshape(rows, tokens), found)
    kept = jax.tree.map(lambda leaf: leaf.reshape(rows, count, *leaf.shape[1:]), pieces)
    return kept, model.Scores(None, aleatoric, epistemic), verdict  # type: ignore[arg-type]
