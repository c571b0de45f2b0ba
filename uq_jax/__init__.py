"""What both methods share.

`metrics`, `plots` and `report` take plain arrays and are public, as are `UncertaintyWarning` and
the results in `monitoring`. The other modules serve `cupid_jax` and `hetgp_jax`, and may change
between releases.
"""

from uq_jax.warning import UncertaintyWarning

__all__ = ["UncertaintyWarning"]
