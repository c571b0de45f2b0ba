"""One real fit serves all the command's tests: the others stop where training starts."""

import contextlib

import numpy as np
import pytest
from sales_table import (
    CLEAN,
    OUTCOMES,
    RESULTS,
    as_table,
    run,
    sales,
)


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

    def stop(*arrays, **_):
        raise Reached(np.column_stack(arrays))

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
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return refusal


@pytest.fixture(scope="session")
def clean_results(home):
    (home / "clean.csv").write_bytes(CLEAN.encode())
    run("predict", home / "model", home / "clean.csv", "--out", home / "out.csv")
    return as_table((home / "out.csv").read_text(encoding="utf-8"))[RESULTS]
