"""Private copies of a model, down to the modules that its functions close over.

A copy shares the model's arrays and none of its mutable parts. So tracing cannot change the user's
model, and later training of the user's model cannot change the copy.
"""

import contextlib
import copy
import dataclasses
import functools
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import jax
from flax import linen, nnx

from cupid_jax.splitting.traces.marks import mark_module

Model = Callable[[Any], Any]
Path = tuple[str, ...]

_LIBRARIES = sys.stdlib_module_names | {"jax", "flax", "equinox"}


def snapshot(model: Model) -> Model:
    """A copy of `model` as it is now."""
    return _Copier().copy(model, ())


def marked_copy(model: Model) -> Model:
    """A copy whose NNX and Equinox layers mark their outputs.

    Paths start at the module. Where there are several, they start with the variable that holds it.
    """
    copier = _Copier()
    copied = copier.copy(model, ())
    for variable, root in copier.roots:
        prefix = variable if len(copier.roots) > 1 else ()
        for path, module in list(_layers(root)):
            if name := "/".join(map(str, (*prefix, *path))):
                mark_module(module, name)
    return copied


class _Copier:
    def __init__(self) -> None:
        self.roots: list[tuple[Path, Any]] = []
        self._copies: dict[int, tuple[Any, Any]] = {}  # the original stays, so its id is not reused

    def copy(self, value: Any, path: Path) -> Any:
        if id(value) not in self._copies:
            self._copies[id(value)] = value, value  # what a cycle leads back to
            self._copies[id(value)] = value, self._new_copy(value, path)
        return self._copies[id(value)][1]

    def _new_copy(self, value: Any, path: Path) -> Any:
        if isinstance(value, type | types.ModuleType | jax.Array):
            return value
        if isinstance(value, linen.Module):
            if value.scope is None:
                return value
            # Bound afresh, with no random streams and nothing mutable.
            module, variables = value.unbind()
            return module.bind(self.copy(variables, path))
        if callable(value) and hasattr(type(value), "lower") and hasattr(value, "__wrapped__"):
            # A jitted function cannot be rebuilt, but it equals the function that it wraps.
            known = len(self.roots)
            inner = self.copy(value.__wrapped__, path)
            return inner if len(self.roots) > known else value
        if _is_module(value):
            is_nnx = isinstance(value, nnx.Module)
            module = nnx.clone(value) if is_nnx else jax.tree.map(lambda leaf: leaf, value)
            self.roots.append((path, module))
            return module
        if isinstance(value, nnx.Variable | nnx.Rngs | nnx.State):
            return nnx.clone(value)
        if isinstance(value, types.FunctionType):
            return self._function(value, path)
        if isinstance(value, types.MethodType):
            return types.MethodType(value.__func__, self.copy(value.__self__, path))
        if type(value) is functools.partial:
            function, arguments, keywords = value.func, value.args, value.keywords
            return functools.partial(
                self.copy(function, path), *self.copy(arguments, path), **self.copy(keywords, path)
            )
        if type(value) is dict:
            return {key: self.copy(item, (*path, str(key))) for key, item in value.items()}
        if type(value) in (list, tuple):
            return type(value)(self.copy(item, (*path, str(i))) for i, item in enumerate(value))
        return self._holder(value)

    def _function(self, function: types.FunctionType, path: Path) -> types.FunctionType:
        code, namespace = function.__code__, function.__globals__
        is_library = _is_library(function)
        if is_library and not function.__closure__:
            return function

        def variable(name: str, value: Any) -> Any:
            return self.copy(value, path if is_library else (name,))

        cells = []
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # a variable that is not assigned yet
                cell = types.CellType(variable(name, cell.cell_contents))
            cells.append(cell)
        if not is_library:
            used = [name for name in _names(code) if name in namespace]
            namespace = {name: v for name, v in namespace.items() if name.startswith("__")} | {
                name: variable(name, namespace[name]) for name in used
            }
        defaults = self.copy(function.__defaults__, ())
        copied = types.FunctionType(code, namespace, function.__name__, defaults, tuple(cells))
        copied.__kwdefaults__ = self.copy(function.__kwdefaults__, ())
        vars(copied).update(vars(function))
        return copied

    def _holder(self, value: Any) -> Any:
        """An object with modules as attributes, such as a trainer; any other is left alone."""
        held = {k: v for k, v in getattr(value, "__dict__", {}).items() if _is_module(v)}
        if not held or hasattr(type(value), "__del__"):
            return value
        copied = copy.copy(value)
        if copied is not value:
            vars(copied).update(self.copy(held, ()))
        return copied


def _is_library(function: types.FunctionType) -> bool:
    """A library's wrapper may close over the user's model, but its globals are no part of it."""
    package = function.__globals__.get("__name__", "").partition(".")[0]
    return package in _LIBRARIES or "-packages" in function.__code__.co_filename


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def _is_module(value: Any) -> bool:
    equinox = sys.modules.get("equinox")  # not a dependency: whoever has such a model imported it
    return isinstance(value, (nnx.Module, equinox.Module) if equinox else nnx.Module)


def _layers(root: Any) -> Iterator[tuple[tuple[Any, ...], Any]]:
    return nnx.iter_modules(root) if isinstance(root, nnx.Module) else _equinox_layers(root, ())


def _equinox_layers(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    children: dict[Any, Any] = {}
    if _is_module(value) and dataclasses.is_dataclass(value):
        yield path, value
        # Static fields are shared with the user's model, so they must not be marked.
        fields = [f.name for f in dataclasses.fields(value) if not f.metadata.get("static")]
        children = {name: getattr(value, name, None) for name in fields}
    elif type(value) in (list, tuple, dict):
        children = value if isinstance(value, dict) else dict(enumerate(value))
    for key, child in children.items():
        is_wrapped = key in ("_fun", "__self__")  # by `filter_vmap`, or as a bound method
        yield from _equinox_layers(child, path if is_wrapped else (*path, str(key)))
