"""Prints the peak memory, in GB, of a default fit for 32,000 classes at 512 positions."""

import resource

import jax.numpy as jnp
import numpy as np

import cupid_jax as cupid

CLASSES, TOKENS, WIDTH, ROWS = 32_000, 512, 64, 24


def peak() -> float:
    """After `split`, `fit`, `calibrate`, `predict` and `risk`, each on `ROWS` rows."""
    rng = np.random.default_rng(0)
    embedding = jnp.asarray(rng.normal(0, WIDTH**-0.25, (CLASSES, WIDTH)), jnp.float32)
    train, held, test = rng.integers(CLASSES, size=(3, ROWS, TOKENS))
    parts = cupid.split(lambda x: embedding[x] @ embedding.T, train)
    fitted = cupid.fit(parts, train, train, task="classification", progress=False)
    fitted.calibrate(held, held).predict(test).risk.mean()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


if __name__ == "__main__":
    print(peak())
