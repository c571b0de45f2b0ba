"""`hetgp-jax predict`."""

import dataclasses
from argparse import Namespace
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from hetgp_jax import table_model
from hetgp_jax.cli import tables
from hetgp_jax.cli.cells import numbers
from hetgp_jax.cli.cells.parsing import Parser
from hetgp_jax.cli.files import destination, formats
from hetgp_jax.cli.files.sheet import Cells, Sheet
from hetgp_jax.table_model import Spelling, TableModel


def run(options: Namespace) -> None:
    """Write the table with the columns of results after its own."""
    if options.out:
        destination.check("--out", options.out, options.table, options.model)
    model = table_model.load(options.model)
    sheet = tables.open_sheet(options, list(model.spellings), model.text_encoding)
    quantiles = list(dict.fromkeys(options.quantiles))
    added = [*table_model.RESULTS, *(f"q{level}" for level in quantiles)]
    names = [options.prefix + name for name in added]
    if clashes := [name for name in names if name in sheet.names]:
        raise ValueError(
            f"{options.table} already has the column {', '.join(map(repr, clashes))}. Pass "
            f"--prefix {options.prefix}gp_ to give the results other names."
        )
    if options.out:
        formats.check_fits(options.out, sheet.columns, len(names))
    frame, spellings = read(
        sheet, model, options, [model.prediction], "no prediction, and get empty results"
    )
    model.encoding.warn_of_surprises(frame)

    results = np.full((len(sheet), len(names)), np.nan)
    prediction = tables.as_numbers(frame[model.prediction]).to_numpy()
    results[frame.index] = model.results(frame, prediction, options.level or model.level, quantiles)
    columns = _with_decimal_points(sheet, frame.index.to_numpy(), spellings, options)
    for name, values in zip(names, results.T, strict=True):
        columns.append(Cells(name, pa.chunked_array([pa.array(values, from_pandas=True)])))
    labels = {position for position, spelling in spellings.items() if spelling.kind == "text"}
    formats.write(options.out, columns, labels, options.verbatim)


def read(
    sheet: Sheet, model: TableModel, options: Namespace, needed: list[str], fate: str
) -> tuple[pd.DataFrame, dict[int, Spelling]]:
    """The model's columns in the rows that have those `needed`, and their spellings by position.

    A warning says that the other rows have this `fate`.
    """
    positions = dict(zip(model.spellings, sheet.find(list(model.spellings)), strict=True))
    sheet = _with_durations_as_counts(sheet, model, positions)
    told, guess = tables.told(options, model.missing), positions[model.prediction]
    levels = {level for column in model.encoding.columns for level in column.levels}
    body = tables.Body.of(sheet, guess, told, levels)
    expected = {positions[name]: spelling for name, spelling in model.spellings.items()}
    _refuse_other_units(body, expected)

    rows = body.rows_with([positions[name] for name in needed], told)
    parser = Parser(sheet, rows, told, in_fit=False)
    values, spellings = parser.read(dict(sorted(expected.items())))
    frame = pd.DataFrame({name: values[position] for name, position in positions.items()})
    frame = frame.dropna(subset=needed)
    body.warn_of_others(frame.index.to_numpy(), fate)
    return frame, spellings


def _refuse_other_units(body: tables.Body, expected: Mapping[int, Spelling]) -> None:
    """A row of units must not state others than the fit had."""
    changes = [
        f"{body.sheet.names[position]!r} is in {stated!r} and was in {fitted!r}"
        for position, spelling in expected.items()
        if spelling.kind == "number"
        and (stated := body.units.get(position))
        and (fitted := spelling.unit or spelling.stated_unit)
        and stated != fitted
    ]
    if changes:
        raise ValueError(
            f"{body.sheet.where(0)}: {', '.join(changes)}. Convert such columns to the fit's units."
        )


def _with_durations_as_counts(sheet: Sheet, model: TableModel, positions: dict[str, int]) -> Sheet:
    """Models of format version 1 took a Parquet duration for a number, and did not record its unit.

    The units lie a thousandfold apart, so it is the one that gives numbers most like the fit's.
    """
    columns = list(sheet.columns)
    for column in model.encoding.columns:
        cells = columns[positions[column.name]]
        unrecorded = column.kind == "number" and model.spellings[column.name].unit is None
        if unrecorded and isinstance(getattr(cells.values, "type", None), pa.DurationType):
            seconds = pd.to_timedelta(pd.Series(cells.objects())).dt.total_seconds()
            if column.fill and seconds.abs().median() > 0:
                steps = np.round(np.log10(abs(column.fill) / seconds.abs().median()) / 3)
                counts = pa.array(seconds * 1000 ** np.clip(steps, 0, 3))
                columns[positions[column.name]] = cells._replace(values=pa.chunked_array([counts]))
    return dataclasses.replace(sheet, columns=columns)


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
