"""`hetgp-jax predict`."""

from argparse import Namespace
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from hetgp_jax.cli import models, tables
from hetgp_jax.cli.cells import numbers
from hetgp_jax.cli.cells.parsing import Parser
from hetgp_jax.cli.files import destination, formats
from hetgp_jax.cli.files.sheet import Cells, Sheet
from hetgp_jax.cli.models import Model, Rows
from hetgp_jax.rows import familiarity
from hetgp_jax.storage.notes import Spelling

_RESULTS = {
    **dict.fromkeys(("corrected", "low", "high", "aleatoric", "epistemic"), pa.float64()),
    "unfamiliar": pa.bool_(),
    "unfamiliar_column": pa.string(),
    "deviation": pa.float64(),
}


def run(options: Namespace) -> None:
    """Write the table with the columns of results after its own."""
    if options.out:
        destination.check("--out", options.out, options.table, options.model)
    model, sheet = models.load(options)
    quantiles = list(dict.fromkeys(options.quantiles))
    types = _RESULTS | {f"q{level}": pa.float64() for level in quantiles}
    names = [options.prefix + name for name in types]
    if clashes := [name for name in names if name in sheet.names]:
        raise ValueError(
            f"{options.table} already has the column {', '.join(map(repr, clashes))}. Pass "
            f"--prefix {options.prefix}gp_ to give the results other names."
        )
    if options.out:
        formats.check_fits(options.out, sheet.columns, len(names))
    rows = models.read(
        sheet, model, options, ["prediction"], "no prediction, and get empty results"
    )
    strata = models.strata(sheet, rows, options.strata, _known_strata(model, options))
    found = results(model, rows, options.level or model.notes.level, quantiles, strata)

    columns = _with_decimal_points(sheet, rows.frame.index.to_numpy(), rows.spellings, options)
    # A row of the sheet that has no results takes the place -1, which gives empty cells.
    places = rows.frame.index.get_indexer(pd.RangeIndex(len(sheet)))
    for place, (name, kind) in enumerate(zip(names, types.values(), strict=True)):
        values = pa.chunked_array([pa.array(chunk[place], kind) for chunk in found], kind)
        columns.append(Cells(name, values.take(pa.array(places, mask=places < 0))))
    labels = {position for position, spelling in rows.spellings.items() if spelling.kind == "text"}
    formats.write(options.out, columns, labels, options.verbatim)


def results(
    model: Model, rows: Rows, level: float, quantiles: Sequence[float], strata: np.ndarray | None
) -> list[list[np.ndarray]]:
    """For each chunk of the rows, the columns of `_RESULTS` and then of the `quantiles`."""
    cells, found = models.cells(model, rows.frame), []
    for chunk in models.chunks(len(cells)):
        u = model.gp._predicted(cells[chunk], rows.numbers["prediction"][chunk, None])
        labels = None if strata is None else strata[chunk]
        blamed = u.unfamiliar_column
        blamed = np.where(blamed == familiarity.PREDICTION, str(model.notes.prediction), blamed)
        columns = [u.prediction, *u.interval(level, strata=labels), u.aleatoric, u.epistemic]
        columns += [u.unfamiliar, blamed, np.sqrt(u.variance)]
        columns += [u.quantile(each, strata=labels) for each in quantiles]
        found.append([column.ravel() for column in columns])
    return found


def _known_strata(model: Model, options: Namespace) -> Sequence[str]:
    scores = model.gp._calibration
    if options.strata and (scores is None or not any(scores.names)):
        raise ValueError(
            f"{options.model} was not calibrated by strata. Run `hetgp-jax calibrate --strata`, or "
            "leave --strata out."
        )
    return () if scores is None else [name for name in scores.names if name]


def _with_decimal_points(
    sheet: Sheet, rows: np.ndarray, spellings: Mapping[int, Spelling], options: Namespace
) -> list[Cells]:
    """The sheet's columns as they came, but that numbers with decimal commas get points."""
    columns = list(sheet.columns)
    if not any(spelling.decimal == "," for spelling in spellings.values()):
        return columns
    parser = Parser(sheet, np.arange(len(sheet)), tables.told(options), in_fit=False)
    for position, column in enumerate(columns):
        text = parser.tidied(position).mask(column.held_as_numbers(), "")
        are_numbers = numbers.fits(text, ",")
        if position in spellings:
            has_commas = spellings[position].decimal == ","
        else:  # It must show a comma: 100.200 may be an identifier.
            has_commas = text.str.contains(",").any() and (are_numbers | (text == ""))[rows].all()
        if has_commas and (marked := are_numbers & text.str.contains("[,.]")).any():
            pointed = column.text().mask(marked, numbers.with_point(text, ","))
            columns[position] = Cells(column.name, pa.chunked_array([pa.array(pointed)]))
    return columns
