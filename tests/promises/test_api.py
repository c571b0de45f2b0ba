"""The public names, arguments and flags. `api.txt` may gain lines and optional arguments only."""

import dataclasses
import importlib
import inspect
import re
from pathlib import Path

import pytest

from cupid_jax import cli as cupid_cli
from hetgp_jax import cli as hetgp_cli

MODULES = [
    *("cupid_jax", "cupid_jax.losses", "cupid_jax.plugins", "cupid_jax.theory"),
    "cupid_jax.sklearn",
    *("hetgp_jax", "hetgp_jax.kernels", "hetgp_jax.likelihoods", "hetgp_jax.sklearn"),
    *("uq_jax.metrics", "uq_jax.monitoring", "uq_jax.plots", "uq_jax.report"),
]


def arguments(function):
    signature = inspect.signature(function)
    kept = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return str(signature.replace(parameters=kept, return_annotation=signature.empty))


def described(path, value):
    if not inspect.isclass(value):
        yield path + (arguments(value) if callable(value) else "")
        return
    fields = getattr(value, "_fields", ())
    if dataclasses.is_dataclass(value):
        fields = [f.name for f in dataclasses.fields(value) if f.name not in ("parent", "name")]
    fields = [name for name in fields if not name.startswith("_")]
    if fields:
        yield f"{path}: {', '.join(fields)}"
    else:
        yield path + (arguments(value) if hasattr(value, "get_params") else "")
    for name, member in vars(value).items():
        if name.startswith(("_", "set_")) or name in (*fields, "parent", "name", "scope"):
            continue
        if isinstance(member, property):
            yield f"{path}.{name}"
        elif callable(method := getattr(value, name)):
            yield f"{path}.{name}{arguments(method)}"


def offered():
    for module in map(importlib.import_module, MODULES):
        for name in sorted(module.__all__):
            yield from described(f"{module.__name__}.{name}", getattr(module, name))


def test_the_public_names_and_signatures_are_those_promised():
    promised = Path(__file__).with_name("api.txt").read_text(encoding="utf-8").splitlines()
    assert list(offered()) == promised


READING = {"--level", "--encoding", "--decimal", "--dates", "--missing"}
FITTING = {"--target", "--prediction", "--out", "--columns", "--drop", "--text", "--plot"}


@pytest.mark.parametrize(
    ("main", "command", "flags"),
    [
        (cupid_cli.main, "demo", {"--out"}),
        (hetgp_cli.main, "demo", {"--out"}),
        (hetgp_cli.main, "fit", FITTING | READING),
        (hetgp_cli.main, "predict", {"--out", "--prefix", "--verbatim"} | READING),
    ],
)
def test_the_commands_keep_their_flags(main, command, flags, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert flags <= set(re.findall(r"--\w+", capsys.readouterr().out))


if __name__ == "__main__":
    print(*offered(), sep="\n")
