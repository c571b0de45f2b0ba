"""A small table of sales, and ways to spell it, for the command's tests."""

import io

import numpy as np
import pandas as pd

from hetgp_jax import cli
from uq_jax.frames import reading

RESULTS = ["corrected", "low", "high", "aleatoric", "epistemic"]
MARKS = ["unfamiliar", "unfamiliar_column", "deviation"]


NOISE = {"Köln": 20, "NA": 60, "None": 120, "": 240}


OUTCOMES = ["--target", "price", "--prediction", "guess"]


def sales(rows, seed):
    """Cells of text. The noise follows the region, and the black box is 100 too low."""
    rng = np.random.default_rng(seed)
    region, area = rng.choice(list(NOISE), rows), rng.uniform(500, 2500, rows)
    days = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 700, rows), "D")
    price = 2 * area + 100 + rng.normal(0, [NOISE[name] for name in region])
    numbers = {"area": area, "price": price, "guess": 2 * area}
    table = pd.DataFrame(
        {"ref": [f"{row:05d}" for row in range(rows)], "sold": days.strftime("%Y-%m-%d")}
        | {"region": region}
        | {name: [f"{value:.2f}" for value in values] for name, values in numbers.items()}
    )
    table.loc[3::10, "area"] = ""
    return table


SMALL = sales(40, 1)


CLEAN = SMALL.to_csv(index=False, lineterminator="\n")


def saved(table=SMALL, sep=",", **columns):
    return table.assign(**columns).to_csv(index=False, sep=sep, lineterminator="\n")


def with_cell(column, text, row=5):
    return saved(**{column: SMALL[column].mask(SMALL.index == row, text)})


def with_numbers(spell, sep=","):
    columns = SMALL[["area", "price", "guess"]].map(lambda cell: cell and spell(float(cell)))
    return saved(sep=sep, **columns)


def with_dates(pattern):
    return saved(sold=pd.to_datetime(SMALL["sold"]).dt.strftime(pattern))


def german(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


def run(*arguments):
    cli.main([str(argument) for argument in arguments])


def encoded(frame, encoding):
    return encoding.inputs(reading.cells(encoding, frame))


def as_table(text):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


HEADER, BODY = CLEAN.split("\n", 1)
