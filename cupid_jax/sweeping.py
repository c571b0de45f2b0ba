"""Where uncertainty arises: the plug-in at several layers of one model (the paper's Figure 4)."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from cupid_jax import masks, outputs
from cupid_jax.fitted import Fitted
from cupid_jax.fitting import fit
from cupid_jax.outputs.protocol import Output
from cupid_jax.rows.checks import Rows, check_x, shapes_of
from cupid_jax.rows.sources import Source, hold_back, validation_source
from cupid_jax.splitting import Split, layers, split
from cupid_jax.splitting.parts import is_black_box
from uq_jax import checks, metrics
from uq_jax.rows import alignment, batches
from uq_jax.rows.seen import Seen
from uq_jax.table import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MARKERS = {"aleatoric": "o", "epistemic": "s", "risk": "D", "novelty": "^"}
_BASELINE, _FOREIGN = "max softmax", "foreign AUROC"
_TEST_SHARE = 0.2  # Of the rows, to compare on if there are no validation rows.
_MAX_POSITIONS = 1_000_000  # Of those scored; beyond it they are sampled evenly.


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """How well each score follows the model's errors, by layer. Prints as its table.

    Attributes:
        table: A row for each layer, and for a classifier a last one for max softmax.
            `table["epistemic AUROC"]` is a column.
        fits: The `Fitted` at each layer, by name.
    """

    table: Table
    fits: dict[str, Fitted]

    def best(self, score: str = "aleatoric") -> Fitted:
        """The fit whose `score` has the highest AUROC, or for regression the highest Pearson.

        `score` is "aleatoric", "epistemic", "novelty" or a classifier's "risk". If the sweep had
        `foreign` rows, novelty is judged by how well it finds those, and not the errors.
        """
        checks.choice("score", score, self._scores)
        column = next(name for name in self.table.columns if name.startswith(score))
        column = _FOREIGN if score == "novelty" and _FOREIGN in self.table.columns else column
        figures = np.array(self.table[column][: len(self.fits)], float)
        if np.isnan(figures).all():
            raise ValueError("No layer has a figure. Compare on rows where the model makes errors.")
        return list(self.fits.values())[np.nanargmax(figures)]

    def plot(self) -> "Figure":
        """A new figure with a panel for each metric."""
        from matplotlib import pyplot

        names = [column.split()[1] for column in self.table.columns if "aleatoric" in column]
        figure, panels = pyplot.subplots(1, len(names), figsize=(9, 3.6), layout="constrained")
        places = range(len(self.fits))
        for name, ax in zip(names, panels, strict=True):
            for score in self._scores:
                values = np.array(self.table[f"{score} {name}"], float)
                ax.plot(places, values[: len(places)], marker=_MARKERS[score], label=score)
            if len(values) > len(places):
                ax.axhline(values[-1], color="0.4", linestyle="--", label=_BASELINE)
            ax.set_xticks(places, list(self.fits), rotation=20, ha="right", parse_math=False)
            better = "lower" if name in ("AURC", "AUSE") else "higher"
            ax.set(xlabel="position of the plug-in", ylabel=f"{name} ({better} is better)")
            ax.spines[["top", "right"]].set_visible(False)
        figure.legend(
            *panels[0].get_legend_handles_labels(), frameon=False, loc="outside right center"
        )
        figure.suptitle("How well each score follows the model's errors")
        return figure

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()

    @property
    def _scores(self) -> list[str]:
        measured = {column.split()[0] for column in self.table.columns}
        return [score for score in _MARKERS if score in measured]


def sweep(
    model: Callable[[Any], jax.Array],
    x: Any,
    y: Any,
    *,
    task: str,
    at: Sequence[str | None] | None = None,
    validation: Any = None,
    foreign: Any = None,
    groups: Any = None,
    mask: Any = None,
    key: jax.Array | int | None = None,
    **options: Any,
) -> Sweep:
    """Fit the plug-in at several layers, and compare them on rows that none was fitted on.

    Args:
        model: As for `split`.
        at: The layers. By default up to four, spread through the model.
        validation: `(x, y)` or `(x, y, mask)`: the rows to compare on, best ones that the model
            was not trained on. By default a fifth of the rows is held back. For `risk`,
            each half of them is scored by a calibration on the other.
        foreign: Inputs of another kind, for a column that says how well `novelty` finds them.
        x, y, task, groups, mask, key, options: As for `fit`; `x` and `y` are arrays.
    """
    checks.choice("task", task, outputs.TASKS)
    alignment.check(x=x, y=y, groups=groups, mask=mask)
    x, names_of_x = check_x("x", x), checks.column_names(x)
    if foreign is not None:
        checks.column_names(foreign, names_of_x)
        foreign = check_x("foreign", foreign)
    first = batches.take(x, slice(2))
    names = _spread(model, first) if at is None else [at] if isinstance(at, str) else list(at)
    if not names:
        raise ValueError("at is empty. Pass names that cupid.layers(model, x[:2]) lists.")
    splits = {parts.at: parts for parts in (split(model, first, name) for name in names)}
    earliest = next(iter(splits.values()))
    if any(map(is_black_box, splits.values())):
        raise ValueError("A black box has no layers to compare. Leave 'output' out, and `fit` it.")
    kind = outputs.of(task, earliest)
    source = Source(earliest, kind, (x, checks.array("y", y), mask))
    rows = source.whole
    groups = source.labels("groups", groups)
    if other := validation_source(earliest, kind, validation, names_of_x):
        held = other.whole
    else:
        rng = batches.generator(checks.key(key))
        train, test = hold_back(source.usable, groups, _TEST_SHARE, source.count, rng)
        held, (rows, groups) = batches.take(rows, test), batches.take((rows, groups), train)

    fits, lines = {}, []
    for name, parts in splits.items():
        fit_mask, held_mask = (_mask_at(parts, kind, each) for each in (rows, held))
        fits[name] = fit(
            parts, rows.x, rows.y, task=task, groups=groups, mask=fit_mask, key=key, **options
        )
        fits[name] = dataclasses.replace(fits[name], _columns=names_of_x)
        result = fits[name].predict(held.x, mask=held_mask)
        clues = result._clues
        error = kind.errors(result.prediction, held.y) if clues is None else clues.label != held.y
        scores = {"aleatoric": np.sqrt(result.aleatoric), "epistemic": result.epistemic}
        if clues is not None:
            scores["risk"] = _crossed_risk(fits[name], held._replace(mask=held_mask))
        scores["novelty"] = masks.spread(result.novelty, error.shape)
        line = [name, *(f for score in scores.values() for f in _figures(error, score, held))]
        if foreign is not None:
            line.append(_foreign_auroc(result.novelty, fits[name].predict(foreign).novelty))
        lines.append(line)
    measured = ("AUROC", "AURC") if error.dtype == bool else ("Pearson", "AUSE")
    columns = ["layer", *(f"{score} {metric}" for score in scores for metric in measured)]
    if clues is not None:
        lines.append([_BASELINE, *_figures(error, clues.odds, held) * len(scores)])
        lines[-1] += [] if foreign is None else [None]
    columns += [] if foreign is None else [_FOREIGN]
    title = f"How well each score follows the errors on {len(held.y):,} held-out rows"
    return Sweep(Table(columns, lines, title), fits)


def _crossed_risk(fitted: Fitted, held: Rows) -> np.ndarray:
    """The risk of each of the `held` rows, from a calibration on the half that it is not in."""
    first = np.random.default_rng(0).permutation(len(held.y)) % 2 == 0
    risk = np.zeros(held.y.shape)
    if first.all():
        return risk
    # A comparison needs no guarantee, so rows that `fit` was given too may stay.
    fitted = dataclasses.replace(fitted, _seen=Seen())
    for half in (first, ~first):
        taught, asked = batches.take(held, ~half), batches.take(held, half)
        calibrated = fitted.calibrate(taught.x, taught.y, mask=taught.mask)
        risk[half] = calibrated.predict(asked.x, mask=asked.mask).risk
    return risk


def _foreign_auroc(familiar: np.ndarray, foreign: np.ndarray) -> float:
    is_foreign = np.repeat([False, True], [len(familiar), len(foreign)])
    return metrics.auroc(is_foreign, np.concatenate([familiar, foreign]))


def _spread(model: Callable[[Any], jax.Array], x: Any) -> list[str | None]:
    """Up to three cuts, outermost modules first, and then the default one."""
    inner = [layer for layer in layers(model, x) if 0 < layer.share < 1][:-1]
    named = [layer for layer in inner if "/" not in layer.name and ":" not in layer.name]
    cuts = named if len(named) >= 2 else inner
    places = sorted({quarter * len(cuts) // 4 for quarter in (1, 2, 3) if cuts})
    return [*(cuts[place].name for place in places), None]


def _mask_at(parts: Split, kind: Output, rows: Rows) -> np.ndarray | None:
    """The mask, unless it is one of tokens that have been pooled before this cut."""
    activation = shapes_of(parts, kind, rows.x).activation
    applies = masks.of_targets(rows.mask, rows.y.shape), masks.of_tokens(rows.mask, activation)
    return None if all(mask is None for mask in applies) else rows.mask


def _figures(error: np.ndarray, score: np.ndarray, held: Rows) -> list[float | None]:
    counted = masks.counted(held.mask, error.shape)
    error, score = error[counted], score[counted]
    if len(error) > _MAX_POSITIONS:
        kept = np.random.default_rng(0).integers(len(error), size=_MAX_POSITIONS)
        error, score = error[kept], score[kept]
    if error.dtype == bool:
        mixed = error.any() and not error.all()
        return [metrics.auroc(error, score) if mixed else None, metrics.aurc(error, score)]
    varies = np.ptp(error) > 0 and np.ptp(score) > 0
    return [metrics.pearson(error, score) if varies else None, metrics.ause(error, score)]
