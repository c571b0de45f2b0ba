"""What a method said under several seeds: one more first axis than what happened has."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec

import numpy as np

_Arguments = ParamSpec("_Arguments")


def count(said: Any, happened: Any) -> int:
    """The number of seeds in `said`, or 0 if it has no such axis.

    As many seeds as rows are not taken for seeds: they are what a wrong broadcast gives.
    """
    try:
        shape, rows = np.shape(said), np.shape(happened)
    except ValueError:  # Ragged. The check of the array itself says so.
        return 0
    fits = shape[1:] in (rows, (*rows, 1)) or (*shape[1:], 1) == rows
    return shape[0] if rows and len(shape) > 1 and fits and shape[0] not in (1, rows[0]) else 0


def apart(happened: Any, **said: Any) -> list[dict[str, Any]]:
    """The arrays in `said`, for each seed. One without seeds is shared by all of them."""
    counts = {name: found for name, value in said.items() if (found := count(value, happened))}
    if len(set(counts.values())) > 1:
        raise ValueError(f"The numbers of seeds differ: {counts}. Pass the same seeds in each.")
    stacked = {
        name: said[name] if isinstance(said[name], list | tuple) else np.asarray(said[name])
        for name in counts
    }
    seeds = range(max(counts.values(), default=1))
    return [said | {name: value[seed] for name, value in stacked.items()} for seed in seeds]


def each(said: Any, happened: Any) -> list[Any]:
    """One array, for each of its seeds."""
    return [found["said"] for found in apart(happened, said=said)]


def for_each(metric: Callable[_Arguments, float]) -> Callable[_Arguments, Any]:
    """`metric`, now giving an array of S figures for arguments that have S seeds."""
    signature = inspect.signature(metric)
    first, *_ = signature.parameters

    @functools.wraps(metric)
    def over_seeds(*args: Any, **kwargs: Any) -> Any:
        said = dict(signature.bind(*args, **kwargs).arguments)
        happened = said.pop(first)
        found = [metric(happened, **seed) for seed in apart(happened, **said)]  # type: ignore[call-arg, arg-type]
        return found[0] if len(found) == 1 else np.array(found)

    return over_seeds
