"""Cut an unedited model into a backbone B_l and a head F_l.

A private copy of the model (`copies`) has its layers marked (`marks`) and is traced on one example
(`tracing`) into a flat graph (`graphs`). The graph's cut points are named (`cuts`), it is parted at
one of them (`halves`), and the result is compared with the model (`verification`).
Rows for which the model needs 64 bits are refused, then and later (`precision`).
"""

from cupid_jax.splitting.listing import layers
from cupid_jax.splitting.marks import tag
from cupid_jax.splitting.parts import Features, Split, split

__all__ = ["Features", "Split", "layers", "split", "tag"]
