"""A small table that prints well in a terminal, a notebook and Markdown."""

import dataclasses
import html
import numbers
import re
from collections.abc import Callable, Sequence
from typing import Any


def plain(number: float) -> str:
    """With three decimals, or three digits if it is very small or large."""
    if number and not 1e-4 <= abs(number) < 1e5:
        return f"{number:.2e}"
    return f"{number:.3g}" if 0 < abs(number) < 0.01 else f"{number:.3f}"


def readable(number: float) -> str:
    """`plain`, but as prices are written from 10 up: 67.52, 148.3 and 1,250,000."""
    if 10 <= abs(number) < 1e12:
        return f"{number:,.{max(4 - len(str(int(abs(number)))), 0)}f}"
    return plain(number)


@dataclasses.dataclass(frozen=True, repr=False)
class Table:
    """Rows of text and numbers under named columns. None prints as a dash, a float as `written`."""

    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    title: str = ""
    written: Callable[[float], str] = plain

    def __getitem__(self, column: str) -> list[Any]:
        """The values of one column."""
        if column not in self.columns:
            raise KeyError(f"There is no column {column!r}. The columns are {list(self.columns)}.")
        return [row[self.columns.index(column)] for row in self.rows]

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        aligns = [">" if numeric else "<" for numeric in self._numeric()]
        lines = [
            "  ".join(f"{c:{a}{w}}" for c, a, w in zip(row, aligns, widths, strict=True)).rstrip()
            for row in cells
        ]
        return "\n".join([self.title, *lines] if self.title else lines)

    def markdown(self) -> str:
        """The table, without its title, as Markdown."""
        special = re.compile(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])")
        cells = [[special.sub(r"\\\g<0>", cell) for cell in row] for row in self._cells()]
        cells.insert(1, ["--:" if numeric else "---" for numeric in self._numeric()])
        return "\n".join(f"| {' | '.join(row)} |" for row in cells)

    def _repr_html_(self) -> str:
        head, *body = self._cells()
        rows = [
            "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
            for tag, row in [("th", head), *(("td", row) for row in body)]
        ]
        caption = f"<caption>{html.escape(self.title)}</caption>" if self.title else ""
        content = caption + "".join(f"<tr>{row}</tr>" for row in rows)
        # A notebook's MathJax would read "$5 to $9" as a formula.
        return f'<table class="tex2jax_ignore mathjax_ignore">{content}</table>'

    def _cells(self) -> list[list[str]]:
        return [[self._text(value) for value in row] for row in [self.columns, *self.rows]]

    def _text(self, value: Any) -> str:
        if value is None:
            return "-"
        if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
            return self.written(float(value))
        return " ".join(str(value).split())

    def _numeric(self) -> list[bool]:
        return [
            any(isinstance(row[index], numbers.Real) for row in self.rows)
            for index in range(len(self.columns))
        ]
