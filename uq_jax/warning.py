"""The one way in which the library warns."""

import inspect
import traceback
import warnings

_PACKAGES = ("cupid_jax", "hetgp_jax", "uq_jax")


class UncertaintyWarning(UserWarning):
    """The category of every warning from `cupid_jax`, `hetgp_jax` and `uq_jax`.

    `warnings.simplefilter("error", uq_jax.UncertaintyWarning)` turns them into errors.
    """


def warn(message: str) -> None:
    """Warn at the user's line: the one that made the outermost call into the library."""
    outermost = 0
    for level, (frame, _) in enumerate(traceback.walk_stack(inspect.currentframe()), 1):
        if frame.f_globals.get("__name__", "").partition(".")[0] in _PACKAGES:
            outermost = level
    warnings.warn(message, UncertaintyWarning, stacklevel=outermost + 1)
