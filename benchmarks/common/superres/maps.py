"""Maps of an image's errors, and the pieces from which both studies make CUPID's."""

from typing import Any

import jax
import numpy as np

import cupid_jax as cupid

Maps = dict[str, np.ndarray]
KINDS = ("aleatoric", "epistemic")
# Short runs start from this log variance, near the generator's, or spend their steps reaching it.
START = -6.0


@jax.jit
def backbone(parts: cupid.Split, x: Any) -> cupid.Features:
    """`parts.backbone`, compiled."""
    return parts.backbone(x)


def deviation(variance: Any) -> np.ndarray:
    """A map (H, W) in the units of the pixels, from variances (1, H, W, C)."""
    return np.sqrt(np.asarray(variance[0]).mean(axis=-1))


def cupid_maps(scores: Any) -> Maps:
    """Both of CUPID's maps for one image, in the units of the pixels."""
    return {
        "aleatoric": deviation(scores.aleatoric),
        "epistemic": np.asarray(scores.epistemic[0]).mean(axis=-1),
    }
