"""What both methods share.

`metrics`, `plots` and `report` take plain arrays and are public, as is `UncertaintyWarning`. The
other modules serve `cupid_jax` and `hetgp_jax`, and may change between releases.
"""

from uq_jax.warning import UncertaintyWarning

__all__ = ["UncertaintyWarning"]
