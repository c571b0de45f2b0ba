"""What the command notes about its files in a fit. One that was made in Python has no notes."""

import contextlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from uq_jax.frames.encoding import Encoding, Kind

DATE_ORDERS = ("day-first", "month-first", "year-first")


class Spelling(NamedTuple):
    """How a file writes one column, as far as `fit` was told or worked out.

    Attributes:
        kind: What the cells are.
        decimal: The decimal mark of numbers.
        unit: That numbers share, or "". For durations, how 45:30 is meant. None if not recorded.
        stated_unit: In a row of units under the header, or "".
        abbreviated: Whether K and M are thousands and millions.
        codes: Numbers that mean empty, such as -999.
        orders: Of day, month and year, those that the dates may be in.
        middle_year: A year of two digits is the one nearest to this.
    """

    kind: Kind
    decimal: str | None = None
    unit: str | None = None
    stated_unit: str = ""
    abbreviated: bool = False
    codes: tuple[float, ...] = ()
    orders: tuple[str, ...] = DATE_ORDERS
    middle_year: int | None = None


class Notes(NamedTuple):
    """All are optional.

    Attributes:
        prediction, target, time: The names of those columns.
        spellings: Of those and of the columns that are used, each after its name.
        missing, level, text_encoding: The options --missing, --level and --encoding.
        latest: The time of the last row that the command taught. A date is in seconds since 1970.
        digest: Sixteen bits from all the fitted predictions, by which to know that table again.
    """

    prediction: str | None = None
    target: str | None = None
    time: str | None = None
    spellings: tuple[tuple[str, Spelling], ...] = ()
    missing: tuple[str, ...] = ()
    level: float = 0.95
    text_encoding: str | None = None
    latest: float | None = None
    digest: int | None = None

    def with_blanks(self, encoding: Encoding) -> Encoding:
        """So that what meant an empty cell in the files does so in a data frame too."""
        if not self.spellings:
            return encoding
        blanks: list[str | float] = [word.strip().lower() for word in self.missing]
        for word in self.missing:
            with contextlib.suppress(ValueError):
                blanks.append(float(word))
        codes = {name: spelling.codes for name, spelling in self.spellings}
        columns = (c._replace(blanks=(*blanks, *codes.get(c.name, ()))) for c in encoding.columns)
        return encoding._replace(columns=tuple(columns))


def stored(notes: Notes) -> dict[str, Any]:
    return {
        "prediction": notes.prediction,
        "target": notes.target,
        "time": notes.time,
        "spellings": {name: _stored(spelling) for name, spelling in notes.spellings},
        "missing": notes.missing,
        "level": notes.level,
        "encoding": notes.text_encoding,
        "latest": notes.latest,
        "digest": notes.digest,
    }


def restored(command: Mapping[str, Any]) -> Notes:
    """The inverse of `stored`."""
    return Notes(
        prediction=command["prediction"],
        target=command["target"],
        time=command["time"],
        spellings=tuple((name, _spelling(each)) for name, each in command["spellings"].items()),
        missing=tuple(command["missing"]),
        level=command["level"],
        text_encoding=command["encoding"],
        latest=command["latest"],
        digest=command["digest"],
    )


def _stored(spelling: Spelling) -> dict[str, Any]:
    return {
        "kind": spelling.kind,
        "decimal": spelling.decimal,
        "unit": spelling.unit,
        "stated_unit": spelling.stated_unit,
        "abbreviated": spelling.abbreviated,
        "codes": spelling.codes,
        "orders": spelling.orders,
        "middle_year": spelling.middle_year,
    }


def _spelling(stored: Mapping[str, Any]) -> Spelling:
    return Spelling(
        kind=stored["kind"],
        decimal=stored["decimal"],
        unit=stored["unit"],
        stated_unit=stored["stated_unit"],
        abbreviated=stored["abbreviated"],
        codes=tuple(stored["codes"]),
        orders=tuple(stored["orders"]),
        middle_year=stored["middle_year"],
    )
