"""Training on a few tokens of each row, where a whole row's logits would be too many."""

import numpy as np

from cupid_jax.outputs.layout import tokens_at_once
from cupid_jax.rows.activations import Cache
from cupid_jax.rows.checks import Shapes

_ROWS = 8  # In a batch of windows. Tokens of one row are alike, so several steady the gradient.


def batch_size(shapes: Shapes) -> int:
    """The most rows in a step, for a large vocabulary."""
    _, tokens, classes = shapes.output
    return max(tokens_at_once(classes) // tokens, _ROWS if shapes.by_token else 1)


def length(shapes: Shapes, rows: int) -> int | None:
    """How many tokens to take of each of a step's `rows`; None for all."""
    if not shapes.by_token:
        return None
    _, tokens, classes = shapes.output
    found = max(tokens_at_once(classes) // rows, 1)
    return found if found < tokens else None


def cut(batch: Cache, tokens: int | None, seed: int | tuple[int, int]) -> Cache:
    """So many adjacent `tokens` of each row, around a random one that counts."""
    if tokens is None:
        return batch
    frozen, y, mask = batch
    of_tokens = mask is not None and mask.ndim == 2
    draws = np.random.default_rng(seed).random(y.shape)
    middle = np.argmax(draws + mask if of_tokens else draws, axis=1)
    start = np.clip(middle - tokens // 2, 0, y.shape[1] - tokens)
    where = np.arange(len(y))[:, None], start[:, None] + np.arange(tokens)
    features = frozen.features.replace(activation=frozen.features.activation[where])
    return Cache(frozen._replace(features=features), y[where], mask[where] if of_tokens else mask)
