"""What a report offers: its figures, and itself as text, a data frame, a figure or a page."""

from __future__ import annotations

import base64
import dataclasses
import functools
import io
import math
import os
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from uq_jax.report import blocks, drawing
from uq_jax.report.blocks import Block, Line
from uq_jax.report.estimates import Estimate
from uq_jax.report.finding.segments import Segment
from uq_jax.table import Table, readable

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_MOST_COLUMNS = 3  # Of panels in a figure.
_DPI = 120  # Of a page's pictures: sharp enough, and about 15 kB each.
_TEXT_WIDTH = 100
_NOT_DEFINED = Estimate(math.nan, math.nan, math.nan)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Report:
    """Prints as tables and findings, and shows with its plots in a notebook.

    Attributes:
        segments: Where the first method's intervals cover too little, or its probability of an
            error is too low, beyond what chance explains. The clearest comes first.
        hardest: Where the model's errors are largest, whether or not the method allows for that.
            None if no segment stands out.
        findings: These, and the outcome of each comparison, as sentences.
    """

    segments: tuple[Segment, ...]
    hardest: Segment | None
    findings: tuple[str, ...]
    _blocks: Sequence[Block]
    _lines: Sequence[Line]
    _panels: Sequence[drawing.Panel]

    @property
    def table(self) -> Table:
        """The main figures alone, with a row for each method. A dash is one that does not apply."""
        return self._blocks[0].table(intervals=False)

    def __getitem__(self, index: str | tuple[str, str]) -> Any:
        """`report[method, figure]` is a float, NaN for a dash; `report[method]` is a dict."""
        method, *figure = index if isinstance(index, tuple) else (index,)
        values = {name: found.value for name, found in self._figures(method, None, None).items()}
        return _look_up("figure", figure[0], values) if figure else values

    def estimate(
        self, method: str, figure: str, *, segment: Any = None, minus: str | None = None
    ) -> Estimate:
        """A figure with its interval: in one `segment`, or `minus` that of another method."""
        segment = None if segment is None else str(segment)
        return _look_up("figure", figure, self._figures(method, segment, minus))

    def to_frame(self) -> pd.DataFrame:
        """Every figure, as a line of segment, rows, method, minus, figure, value, low and high."""
        import pandas as pd

        names = ["segment", "rows", "method", "minus", "figure", *Estimate._fields]
        found = [
            ("all" if segment is None else segment, rows, method, against, figure, *estimate)
            for segment, rows, method, against, figures in self._lines
            for figure, estimate in figures.items()
            if estimate is not None
        ]
        return pd.DataFrame(found, columns=names)

    def plot(self) -> Figure:
        """A new figure of all the report's plots."""
        from matplotlib import pyplot

        rows = math.ceil(len(self._panels) / _MOST_COLUMNS)
        columns, (width, height) = math.ceil(len(self._panels) / rows), drawing.SIZE
        figure = pyplot.figure(figsize=(width * columns, height * rows), layout="constrained")
        for position, panel in enumerate(self._panels, 1):
            panel(ax=figure.add_subplot(rows, columns, position))
        return figure

    def to_html(self) -> str:
        """One page, which holds its own pictures and no script."""
        return self._html(whole=True)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write that page to a .html file."""
        file = Path(path)
        if file.suffix.lower() not in (".html", ".htm"):
            raise ValueError(
                f"A report is saved as a web page, so {file} must end in .html. For its figures "
                "alone, use report.to_frame().to_csv(path)."
            )
        page = self.to_html()
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(page, encoding="utf-8")

    def __repr__(self) -> str:
        parts = [
            "\n".join([repr(block.table(intervals=True)), *textwrap.wrap(block.note, _TEXT_WIDTH)])
            for block in self._blocks
        ]
        findings = [textwrap.fill(f, _TEXT_WIDTH, subsequent_indent="  ") for f in self.findings]
        return "\n\n".join([*parts, "\n".join(findings)]).rstrip()

    def _repr_html_(self) -> str:
        return self._html(whole=False)

    def _outside_segments(self, rows: int) -> np.ndarray:
        """(N,) true for the rows that no named segment holds."""
        return ~np.any([np.zeros(rows, bool), *(each.where for each in self.segments)], axis=0)

    def _with(self, tables: Sequence[Block] = (), panels: Sequence[drawing.Panel] = ()) -> Report:
        return dataclasses.replace(
            self,
            _blocks=[*self._blocks, *tables],
            _lines=[*self._lines, *(line for block in tables for line in block.lines)],
            _panels=[*self._panels, *panels],
        )

    def _html(self, *, whole: bool) -> str:
        return _template().render(
            whole=whole,
            findings=self.findings,
            blocks=self._blocks,
            pictures=[_picture(panel) for panel in self._panels],
        )

    def _figures(self, method: str, segment: str | None, minus: str | None) -> dict[str, Estimate]:
        lines: Sequence[Line] = self._lines
        for kind, field, wanted in (
            ("method", "method", method),
            ("segment", "segment", segment),
            ("comparison", "against", minus),
        ):
            _look_up(kind, wanted, {getattr(line, field): line for line in lines})
            lines = [line for line in lines if getattr(line, field) == wanted]
        return {k: found or _NOT_DEFINED for line in lines for k, found in line.figures.items()}


def _look_up(kind: str, name: Any, known: Mapping[Any, Any]) -> Any:
    if name not in known:
        names = [each for each in known if each is not None]
        raise KeyError(f"There is no {kind} {name!r}. The {kind}s are {names}.")
    return known[name]


@functools.cache
def _template() -> Any:
    import jinja2

    loader = jinja2.PackageLoader("uq_jax.report", "")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(readable=readable, span=blocks.span)
    return environment.get_template("page.html")


def _picture(panel: drawing.Panel) -> tuple[str, str]:
    """The title, and a PNG of few colours in base 64. No window is opened."""
    from matplotlib.figure import Figure
    from PIL import Image

    figure, drawn, packed = Figure(drawing.SIZE, layout="constrained"), io.BytesIO(), io.BytesIO()
    title = panel(ax=figure.add_subplot()).get_title()
    figure.savefig(drawn, format="png", dpi=_DPI)
    Image.open(drawn).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(packed, "png")
    return title, base64.b64encode(packed.getvalue()).decode()
