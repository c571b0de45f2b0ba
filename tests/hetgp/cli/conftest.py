"""One real fit serves all the command's tests: the others stop where training starts."""

import contextlib
import dataclasses
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sales_table import (
    CLEAN,
    MARKS,
    OUTCOMES,
    RESULTS,
    as_table,
    encoded,
    run,
    sales,
)

import hetgp_jax as hetgp
from hetgp_jax.cli.cells import kinds
from hetgp_jax.cli.cells.parsing import Parser, Told
from hetgp_jax.cli.files.sheet import Cells, Sheet
from hetgp_jax.storage.notes import Spelling


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    """A folder with a real model, the plot of its fit, and what the fit printed."""
    home = tmp_path_factory.mktemp("tables")
    sales(1000, 0).to_csv(home / "train.csv", index=False)
    files = "--out", home / "model", "--plot", home / "plot.png", "--missing", "-1"
    with open(home / "printed", "w", encoding="utf-8") as out, contextlib.redirect_stdout(out):
        run("fit", home / "train.csv", *OUTCOMES, *files)
    return home


@pytest.fixture
def file(tmp_path):
    def write(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def predict(home, capsys):
    def predict(table, *options):
        capsys.readouterr()
        run("predict", home / "model", table, *options)
        return capsys.readouterr()

    return predict


@pytest.fixture
def training_rows(tmp_path, monkeypatch):
    """Runs `fit` up to its first training, and returns the rows that this was given."""

    class Reached(Exception):
        pass

    def stop(x, *arrays, **_):
        raise Reached(np.column_stack([encoded(*x), *arrays]))

    def fit(table, *options):
        with pytest.raises(Reached) as reached:
            run("fit", table, *OUTCOMES, "--out", tmp_path / "model", *options)
        return reached.value.args[0]

    monkeypatch.setattr("hetgp_jax.fitting.fit", stop)
    return fit


@pytest.fixture
def refusal(capsys):
    def refusal(command, *arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit, match=r"^2$"):
            command(*arguments)
        lines = capsys.readouterr().err.splitlines()
        (line,) = (line for line in lines if not line.startswith("hetgp-jax: warning: "))
        return line

    return refusal


@pytest.fixture(scope="session")
def clean_results(home):
    (home / "clean.csv").write_bytes(CLEAN.encode())
    run("predict", home / "model", home / "clean.csv", "--out", home / "out.csv")
    return as_table((home / "out.csv").read_text(encoding="utf-8"))[RESULTS]


class Reading(NamedTuple):
    """One column as the command read it. `again` reads other cells as `predict` then would."""

    values: pd.Series
    spelling: Spelling

    def again(self, cells, **told):
        values, _ = _parser(cells, "x", False, told).read({0: self.spelling})
        return values[0]


def _parser(cells, name, in_fit, told):
    values = pa.chunked_array([cells])
    rows = np.arange(len(values))
    sheet = Sheet("t.csv", [Cells(name, values)], rows + 2, "line", has_decimal_points=True)
    return Parser(sheet, rows, Told(**told), in_fit)


@pytest.fixture
def column():
    """Reads a list of cells as `fit` reads a column of a file with commas."""

    def read(cells, name="x", **told):
        parser = _parser(cells, name, True, told)
        values, spellings = parser.read({0: Spelling(kinds.kind_of(parser.tidied(0)))})
        return Reading(values[0], spellings[0])

    return read


@pytest.fixture
def fit_quickly(tmp_path, home, monkeypatch):
    """Runs all of `fit` but the training, and returns the folder.

    The GP is that of `home`, so the folder is for `given`, which does not use it.
    """
    gp = hetgp.load(home / "model")

    def untrained(x, *_, **__):
        return dataclasses.replace(gp, column_names=x.encoding.names, _encoding=x.encoding)

    def fit(table, *options):
        with monkeypatch.context() as patch:
            patch.setattr("hetgp_jax.fitting.fit", untrained)
            patch.setattr("hetgp_jax.cli.fitting._check", lambda *_, **__: None)
            run("fit", table, *OUTCOMES, "--out", tmp_path / "quick", *options)
        return tmp_path / "quick"

    return fit


@pytest.fixture
def given(monkeypatch, capsys):
    """Runs `predict` up to the GP, and returns the columns that this would get, and the level."""

    def predict(model, table, *options):
        calls = []

        def results(_, rows, level, *__):
            calls.append((rows.frame, level))
            return [[[None] * len(rows.frame)] * len(RESULTS + MARKS)]

        capsys.readouterr()
        with monkeypatch.context() as patch:
            patch.setattr("hetgp_jax.cli.predicting.results", results)
            run("predict", model, table, *options)
        return calls[0]

    return predict
