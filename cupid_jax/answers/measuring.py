"""From rows to all that is computed of them on the device."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from cupid_jax import masks
from cupid_jax.answers import clues
from cupid_jax.answers.intervals import cues
from cupid_jax.novelty import bank
from cupid_jax.novelty.bank import Bank
from cupid_jax.novelty.views import Pooling, Vectors
from cupid_jax.outputs.layout import tokens_at_once
from cupid_jax.outputs.protocol import Verdict
from cupid_jax.pure import model
from cupid_jax.pure.model import Frozen, Params
from cupid_jax.rows import activations
from cupid_jax.rows.activations import Encoded
from cupid_jax.splitting import Features, Split
from cupid_jax.splitting.parts import head_is_by_token
from uq_jax.rows import batches, packing

# A model of so few weights is soon compiled again, and a second call would be much of its time.
_SMALL = 2**19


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


def run(
    params: Params, known: Bank, parts: Split, pooling: Pooling, x: Any, mask: Any
) -> packing.Packed:
    """The `Measures` of the model's input `x`, outside any `jit`."""
    if sum(weight.size for weight in parts.weights) <= _SMALL and not activations.are_images(x):
        return _in_one_program(params, known, parts, pooling, x, mask)
    encoded = activations.run(params.layout, pooling, parts, x, mask)
    return _after_the_model(params, known, parts, encoded, mask)


@jax.jit
def measure(params: Params, known: Bank, parts: Split, encoded: Encoded, mask: Any) -> Measures:
    """The plug-in's scores and the bank's, for rows that the frozen model has `encoded`."""
    return with_bank(known, before_bank(params, parts, encoded, mask), encoded.views)


def before_bank(params: Params, parts: Split, encoded: Encoded, mask: Any) -> Measures:
    """All that runs the user's code: no `novelty` yet, and no clue from the bank."""
    layout, features = params.layout, encoded.features
    verdict: Verdict | None
    if encoded.raw is None:
        output, scores, verdict = _piece_by_piece(params, parts, features, mask)
    else:
        scores = model.apply(params, parts, Frozen(features, encoded.raw), mask)
        output, verdict = encoded.output, layout.kind.verdict(encoded.output)
    if verdict is None:
        return Measures(output, *scores, None, None, cues.of(layout, encoded))
    activation = jax.eval_shape(layout.channels_last, features.activation).shape
    tokens = masks.of_targets(masks.of_tokens(mask, activation), verdict.label.shape)
    found = clues.of(verdict, layout.position_axes(len(activation)), tokens)
    return Measures(output, *scores, None, found)


def with_bank(known: Bank, measures: Measures, views: Vectors) -> Measures:
    """The rest, from the rows' `views`."""
    found = measures.clues
    one_class = found is not None and found.label.ndim == 1
    judged = bank.judge(known, views, found.label if one_class else None)
    return measures._replace(
        novelty=judged.novelty, clues=clues.with_bank(found, judged) if one_class else found
    )


@jax.jit(static_argnums=3)
def _in_one_program(
    params: Params, known: Bank, parts: Split, pooling: Pooling, x: Any, mask: Any
) -> packing.Packed:
    encoded = activations.encode(params.layout, pooling, parts, x, mask)
    return packing.packed(measure(params, known, parts, encoded, mask))


_after_the_model = jax.jit(lambda *arguments: packing.packed(measure(*arguments)))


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
