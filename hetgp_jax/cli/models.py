"""A saved fit as the command uses it, and the reading of a table for it."""

import dataclasses
import zlib
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from hetgp_jax import fitted
from hetgp_jax.cli import tables
from hetgp_jax.cli.cells import kinds
from hetgp_jax.cli.cells.parsing import Parser
from hetgp_jax.cli.files.sheet import CHUNK_ROWS, Sheet
from hetgp_jax.fitted import FittedGP
from hetgp_jax.storage.notes import Notes, Spelling
from hetgp_jax.supports.support import Support
from uq_jax.frames import levels, reading
from uq_jax.frames.encoding import Column, Encoding
from uq_jax.warning import warn

_DAYS_A_YEAR = 365.2425


class Model(NamedTuple):
    """A fit with an encoding, and apart from it its `notes`, which options may overrule."""

    gp: FittedGP
    notes: Notes

    @property
    def encoding(self) -> Encoding:
        return self.gp._layout.table

    @property
    def given_support(self) -> Support | None:
        """Of a series, the support that `fit` was told. One that was found yields to new rows."""
        tracker = self.gp._tracker
        return self.gp._supports[0] if tracker is not None and tracker.firm[0] else None

    def save(self, path: Path) -> None:
        dataclasses.replace(self.gp, _notes=self.notes).save(path)


class Rows(NamedTuple):
    """Those of a sheet that a model can use.

    Attributes:
        frame: The model's columns, by the rows' places in the sheet.
        numbers: (N,) for each role that was asked for: "prediction", "target" or "time".
        spellings: Of all those columns, by their positions in the sheet.
    """

    frame: pd.DataFrame
    numbers: dict[str, np.ndarray]
    spellings: dict[int, Spelling]


def load(options: Namespace, roles: Sequence[str] = ("prediction",)) -> tuple[Model, Sheet]:
    """MODEL and TABLE. The column of each of the `roles` is named by its option or the notes."""
    gp = fitted.load(options.model)
    if np.prod(gp.output_shape) > 1:
        raise ValueError(
            f"{options.model} has {gp.output_shape[0]} outputs, and the command takes one. Use it "
            "from Python, or fit each output apart."
        )
    if "time" in roles and gp._tracker is None:
        raise ValueError(
            f"{options.model} was fitted without --time, so it follows no series. Fit again with "
            "--time COLUMN."
        )
    notes, gp = gp._notes, dataclasses.replace(gp, _notes=Notes())
    for role in roles:
        notes = _with_role(notes, role, options)
    names = [getattr(notes, role) for role in roles]
    if options.columns:
        gp = _renamed(gp, options.columns)
    if gp.column_names:
        names += [column.name for column in gp._layout.table.columns]
    sheet = tables.open_sheet(options, list(dict.fromkeys(names)), notes.text_encoding)
    if not gp.column_names:
        gp = _renamed(gp, _other_columns(sheet, names, gp._layout.columns))
    elif gp._encoding is None:
        gp = _renamed(gp, gp.column_names)
    return Model(gp, _spelled(notes, gp._layout.table, roles, sheet, options)), sheet


def read(sheet: Sheet, model: Model, options: Namespace, roles: Sequence[str], fate: str) -> Rows:
    """The rows that have all the `roles`. A warning says that the others have this `fate`."""
    needed = [getattr(model.notes, role) for role in roles]
    names = list(dict.fromkeys([*needed, *(column.name for column in model.encoding.columns)]))
    positions = dict(zip(names, sheet.find(names), strict=True))
    expected = {positions[name]: own for name, own in model.notes.spellings if name in positions}
    sheet = _with_durations_as_counts(sheet, model, positions)
    told = tables.told(options, model.notes.missing)
    known = {level for column in model.encoding.columns for level in column.levels}
    body = tables.Body.of(sheet, positions[str(model.notes.prediction)], told, known)
    _refuse_other_units(body, expected)

    rows = body.rows_with([positions[name] for name in needed], told)
    values, spellings = Parser(sheet, rows, told, in_fit=False).read(dict(sorted(expected.items())))
    frame = pd.DataFrame({name: values[position] for name, position in positions.items()})
    frame = frame.dropna(subset=needed)
    body.warn_of_others(frame.index.to_numpy(), fate)
    numbers = [tables.as_numbers(frame[name]).to_numpy() for name in needed]
    return Rows(frame, dict(zip(roles, numbers, strict=True)), spellings)


def cells(model: Model, frame: pd.DataFrame) -> np.ndarray:
    """Of the model's columns, with one warning for all that surprises."""
    found = reading.cells(model.encoding, frame)
    if len(frame):
        reading.warn_of_surprises(model.encoding, frame, found)
    return found


def chunks(rows: int) -> Iterator[slice]:
    """The GP's inputs can be far wider than a table, so it gets only so many rows at once."""
    return (slice(start, start + CHUNK_ROWS) for start in range(0, rows, CHUNK_ROWS))


def strata(
    sheet: Sheet, rows: Rows, name: str | None, known: Sequence[str] = ()
) -> np.ndarray | None:
    """(N,) the labels in the column `name`, if any. Those like one of `known` are spelled as it."""
    if name is None:
        return None
    text = sheet.columns[sheet.find([name])[0]].text().iloc[rows.frame.index]
    labels = levels.names(text)
    if (empty := labels == "").any():
        where = sheet.where(rows.frame.index[empty.argmax()])
        raise ValueError(f"{where}: the column {name!r} of --strata is empty. Label every row.")
    place = levels.places(text, levels.names(pd.Series(known, dtype=object)).tolist())
    return np.where(place < 0, labels, np.array([*known, ""])[place])


def digest(prediction: np.ndarray) -> int:
    """For `Notes.digest`. It is too short to confirm a guess at a row."""
    return zlib.crc32(np.sort(prediction).tobytes()) % 2**16


def _with_role(notes: Notes, role: str, options: Namespace) -> Notes:
    """With the name that the role's option gives. The new column is spelled as the old one was."""
    former = getattr(notes, role)
    if (name := getattr(options, role) or former) is None:
        raise ValueError(
            f"{options.model} does not say which column holds the {role}. Pass --{role} COLUMN."
        )
    spellings = dict(notes.spellings)
    if former in spellings:
        spellings.setdefault(name, spellings[former])
    return notes._replace(spellings=tuple(spellings.items()), **{role: name})


def _renamed(gp: FittedGP, names: Sequence[str]) -> FittedGP:
    """A fit on an array as one on a table with these columns. An empty cell is a middling one."""
    if gp._encoding is not None:
        raise ValueError("--columns is for a model that was fitted on an array. Leave it out.")
    if not len(names) == len(set(names)) == gp._layout.columns:
        raise ValueError(
            f"The model was fitted on {gp._layout.columns} columns, so --columns must name as "
            "many, each once and in the order of the fit."
        )
    pairs = zip(names, gp._scaling.x.centre.tolist(), strict=True)
    encoding = Encoding(tuple(names), tuple(Column(n, "number", fill=fill) for n, fill in pairs))
    return dataclasses.replace(gp, column_names=encoding.names, _encoding=encoding)


def _other_columns(sheet: Sheet, taken: Sequence[str], count: int) -> list[str]:
    places = sheet.find(taken)
    others = [name for place, name in enumerate(sheet.names) if name and place not in places]
    mend = "Name them with --columns, in the order of the fit"
    if len(others) != count:
        raise ValueError(
            f"The model was fitted on {count} columns with no names, and {sheet.source} has "
            f"{len(others)} besides {', '.join(map(repr, taken))}. {mend}."
        )
    warn(f"The model's columns have no names, and are taken to be {others}. {mend}, to be sure.")
    return others


def _spelled(
    notes: Notes, encoding: Encoding, roles: Sequence[str], sheet: Sheet, options: Namespace
) -> Notes:
    """With a plain spelling for each column that the command has not read before."""
    spellings = dict(notes.spellings)
    for column in encoding.columns:
        year = 1970 + int(column.fill // _DAYS_A_YEAR) if column.kind == "date" else None
        spellings.setdefault(column.name, Spelling(column.kind, unit="", middle_year=year))
    for role in roles:
        if (name := getattr(notes, role)) not in spellings:
            parser = Parser(sheet, np.arange(len(sheet)), tables.told(options), in_fit=False)
            kind = kinds.kind_of(parser.tidied(sheet.find([name])[0])) if role == "time" else None
            spellings[name] = Spelling(kind if kind in ("date", "duration") else "number", unit="")
    return notes._replace(spellings=tuple(spellings.items()))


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


def _with_durations_as_counts(sheet: Sheet, model: Model, positions: dict[str, int]) -> Sheet:
    """Models of format version 1 took a Parquet duration for a number, and did not record its unit.

    The units lie a thousandfold apart, so it is the one that gives numbers most like the fit's.
    """
    columns, spellings = list(sheet.columns), dict(model.notes.spellings)
    for column in model.encoding.columns:
        cells = columns[positions[column.name]]
        unrecorded = column.kind == "number" and spellings[column.name].unit is None
        if unrecorded and isinstance(getattr(cells.values, "type", None), pa.DurationType):
            seconds = pd.to_timedelta(pd.Series(cells.objects())).dt.total_seconds()
            if column.fill and seconds.abs().median() > 0:
                steps = np.round(np.log10(abs(column.fill) / seconds.abs().median()) / 3)
                counts = pa.array(seconds * 1000 ** np.clip(steps, 0, 3))
                columns[positions[column.name]] = cells._replace(values=pa.chunked_array([counts]))
    return dataclasses.replace(sheet, columns=columns)
