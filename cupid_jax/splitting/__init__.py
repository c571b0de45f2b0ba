"""Cut an unedited model into a backbone B_l and a head F_l.

The model becomes a graph (`traces`), whose cut points are named (`cuts`, `listing`). It is parted
at one (`halves`), once for each shape of input (`plans`), and compared with the model
(`verification`); the result is `parts`. Rows for which the model needs 64 bits are refused, then
and later (`precision`). `forms` tells logits from probabilities, `tokens` runs a head on part of a
sequence, and `black_box` is for a model that cannot be traced.
"""

from cupid_jax.splitting.listing import layers
from cupid_jax.splitting.parts import Features, Split, split
from cupid_jax.splitting.traces.marks import tag

__all__ = ["Features", "Split", "layers", "split", "tag"]
