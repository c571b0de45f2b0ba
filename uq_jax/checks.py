"""Checks of users' input, run once on the host before any training."""

import difflib
import numbers
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def array(name: str, value: Any) -> np.ndarray:
    """`value` as a host array of real numbers or booleans with at least one row."""
    if value is None:
        raise TypeError(f"{name} is missing: pass an array with one row per example.")
    if isinstance(value, jax.core.Tracer):
        raise TypeError(
            f"{name} is being traced, so it cannot be checked. "
            "Under jit, grad or vmap call `apply`, the traceable twin of `predict`."
        )
    if np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries. Fill them or drop those rows.")
    try:
        result = np.asarray(value)
        if result.dtype == object:  # A table whose columns have different numeric types.
            result = result.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"{name} must be a rectangular array of numbers ({error}). "
            "Encode text, and pad rows to one length."
        ) from error
    if not (result.dtype.kind in "biu" or jnp.issubdtype(result.dtype, jnp.floating)):
        raise TypeError(f"{name} must hold real numbers, not {result.dtype}. Encode it first.")
    if result.ndim == 0:
        raise ValueError(f"{name} is a single number. Pass an array with one row per example.")
    if result.size == 0:
        missing = "rows" if len(result) == 0 else "columns"
        raise ValueError(f"{name} has no {missing}: its shape is {result.shape}.")
    return result


def first_row(flags: np.ndarray) -> int:
    """The first row of `flags` that holds a true entry."""
    return int(np.argmax(flags.reshape(len(flags), -1).any(axis=1)))


def numeric(name: str, value: Any, *, offset: int = 0) -> np.ndarray:
    """`array`, with NaN and infinity refused. `offset` is the number of earlier rows."""
    result = array(name, value)
    if result.dtype.kind not in "biu" and not (finite := np.isfinite(result)).all():
        row = first_row(~finite)
        found = "NaN" if np.isnan(result[row]).any() else "infinity"
        raise ValueError(f"{name} has {found} in row {row + offset}. Fill or drop such rows.")
    return result


def same_rows(**arrays: Any) -> int:
    """The number of rows that all `arrays` have. Those that are None are passed over."""
    shapes = {name: np.shape(value) for name, value in arrays.items() if value is not None}
    counts = {shape[:1] for shape in shapes.values()}
    if len(counts) > 1 or () in counts:
        found = ", ".join(f"{name} has shape {shape}" for name, shape in shapes.items())
        raise ValueError(f"The numbers of rows differ: {found}. Pass one row per example in each.")
    return counts.pop()[0]


def like(name: str, value: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """`value` in `shape`, from which it may differ only by a last axis of length 1."""
    shape = tuple(shape)
    if value.shape not in (shape, (*shape, 1)) and (*value.shape, 1) != shape:
        raise ValueError(f"{name} has shape {value.shape}, but shape {shape} is expected.")
    return value.reshape(shape)


def level(value: Any, name: str = "level") -> float:
    """A probability strictly between 0 and 1."""
    if np.ndim(value) != 0 or np.asarray(value).dtype.kind not in "iuf":
        raise TypeError(f"{name} must be one number between 0 and 1, such as 0.95, not {value!r}.")
    if not 0 < float(value) < 1:
        raise ValueError(f"{name} must lie between 0 and 1, such as 0.95 for 95%, not {value}.")
    return float(value)


def positive_int(name: str, value: Any) -> int:
    """A whole number of at least 1."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    if int(value) < 1:
        raise ValueError(f"{name} must be at least 1, not {value}.")
    return int(value)


def choice(name: str, value: Any, options: Iterable[Any]) -> Any:
    """One of `options`; the error for anything else suggests the nearest."""
    options = list(options)
    if not any(type(value) is type(option) and value == option for option in options):
        near = difflib.get_close_matches(str(value).lower(), [str(o) for o in options], n=1)
        hint = f" Did you mean {near[0]!r}?" if near else ""
        listed = ", ".join(map(repr, options))
        raise ValueError(f"{name} must be one of {listed}, not {value!r}.{hint}")
    return value


def key(value: Any) -> jax.Array:
    """A typed random key from a key of either style, a seed, or None for seed 0."""
    if value is None or isinstance(value, numbers.Integral):
        return jax.random.key(int(value or 0))
    if isinstance(value, jax.Array | np.ndarray):
        if jnp.issubdtype(value.dtype, jax.dtypes.prng_key) and value.shape == ():
            return jnp.asarray(value)
        if value.dtype == np.uint32 and value.shape == (2,):
            return jax.random.wrap_key_data(jnp.asarray(value))
    raise TypeError(f"key must be one key from jax.random.key(seed), or a seed, not {value!r}.")


def column_names(x: Any, expected: tuple[str, ...] = ()) -> tuple[str, ...]:
    """A data frame's names, which must be those `expected` if there are any; else `expected`."""
    # The `columns` of an Arrow table are its cells.
    attribute = "column_names" if hasattr(type(x), "column_names") else "columns"
    found = tuple(map(str, getattr(x, attribute) if hasattr(type(x), attribute) else ()))
    if found and expected and found != expected:
        raise ValueError(
            f"x has the columns {list(found)}, but the fit had {list(expected)}. "
            "Pass the same columns in the same order."
        )
    return found or expected
