"""Puts a user's plug-in into training or evaluation mode, however its author spelled that."""

import inspect
from collections.abc import Callable
from typing import Any

from flax import linen

# The names that Flax's layers and their users give the mode, each with its value in training.
_IN_TRAINING = {
    "train": True,
    "training": True,
    "is_training": True,
    "deterministic": False,
    "use_running_average": False,
}


def arguments(method: Callable[..., Any], training: bool) -> dict[str, bool]:
    """The mode, for each parameter of `method` that takes it."""
    taken = inspect.signature(method).parameters
    return {name: value == training for name, value in _IN_TRAINING.items() if name in taken}


def of_linen(training: bool) -> Any:
    """A context in which every linen module is called in this mode, whatever it was told."""

    def in_mode(call: Any, positional: Any, keywords: Any, context: Any) -> Any:
        if context.method_name != "__call__":
            return call(*positional, **keywords)
        module, method = context.module, context.orig_method
        passed = arguments(method, training)
        for name, value in _IN_TRAINING.items():
            if isinstance(vars(module).get(name), bool):
                # Flax refuses a mode that is both a field and an argument.
                object.__setattr__(module, name, None if name in passed else value == training)
        if not passed:
            return call(*positional, **keywords)
        bound = inspect.signature(method).bind_partial(*positional, **keywords)
        bound.arguments.update(passed)
        return call(*bound.args, **bound.kwargs)

    return linen.intercept_methods(in_mode)
