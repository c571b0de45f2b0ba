"""Deferral rules from many calibrations, judged by each row's true chances."""

import warnings
from functools import cache, partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy import special

import cupid_jax as cupid
from benchmarks.runner import Run
from uq_jax import UncertaintyWarning
from uq_jax.table import Table

MAX_MISS, CONFIDENCE, NAMED_ROWS = 0.1, 0.9, 500
_MAX_ERRORS = (0.05, 0.1, None)
_COLUMNS, _POPULATION, _FITTED_ROWS = 6, 20_000, 2000
_REPEATS, _REPEATS_IN_A_STEP = 200, 10


class _Problem(NamedTuple):
    """Normal classes with this `prior`, `apart` by so much, and a model `sharp` times too sure."""

    prior: tuple[float, ...]
    named: int
    apart: float
    sharp: float

    @property
    def linear(self) -> tuple[np.ndarray, np.ndarray]:
        """The weights and the bias of the true logits."""
        centres = self.apart * np.random.default_rng(0).normal(size=(len(self.prior), _COLUMNS))
        return centres.T, (np.log(self.prior) - (centres**2).sum(axis=1) / 2)[None]

    def draw(self, rows: int, *seed: int) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng(seed)
        y = rng.choice(len(self.prior), rows, p=self.prior)
        return rng.normal(self.linear[0].T[y]).astype(np.float32), y


_PROBLEMS = {
    "2 classes": _Problem((0.75, 0.25), named=1, apart=0.8, sharp=1),
    "3 classes": _Problem((0.7, 0.2, 0.1), named=2, apart=0.6, sharp=1),
    "7 classes": _Problem((0.03, 0.05, 0.11, 0.01, 0.11, 0.67, 0.02), named=4, apart=0.85, sharp=2),
}


def measure(run: Run) -> dict[str, Any]:
    """For each problem, what is possible and what the rules did."""
    found = {}
    for name, problem in _PROBLEMS.items():
        starts = range(0, 1 if run.quick else _REPEATS, _REPEATS_IN_A_STEP)
        steps = [run.step(f"{name} {start}", partial(_rules, problem, start)) for start in starts]
        accepted, error, missed = np.concatenate(steps).T
        _, wrong, miss = _population(problem)
        bounds = np.array([[bound or 1] for bound in _MAX_ERRORS])
        found[name] = {
            "wrong": wrong.mean(),
            "calibrations": accepted.shape[1],
            "held": ((error <= bounds) & (missed <= MAX_MISS)).mean(axis=1),
            "accepted": accepted.mean(axis=1),
            "best": [_best(wrong, miss, bound) for (bound,) in bounds],
        }
    return found


def table(figures: dict[str, Any]) -> Table:
    """A row for each problem and bound."""
    rows = [
        [name, own["wrong"], f"{bound or 'none'}", held, accepted, best, accepted / best]
        for name, own in figures.items()
        for bound, held, accepted, best in zip(
            _MAX_ERRORS, own["held"], own["accepted"], own["best"], strict=True
        )
    ]
    columns = [
        "problem",
        "wrong",
        "max_error",
        "both bounds held",
        "accepted",
        "best rule",
        "ratio",
    ]
    count = next(iter(figures.values()))["calibrations"]
    return Table(columns, rows, f"Deferral rules over {count} calibrations")


@cache
def _fitted(problem: _Problem) -> cupid.Fitted:
    weight, bias = (jnp.asarray(problem.sharp * each, jnp.float32) for each in problem.linear)
    x, y = problem.draw(_FITTED_ROWS, 0)
    parts = cupid.split(lambda x: x @ weight + bias, x[:2])
    return cupid.fit(parts, x, y, task="classification", progress=False)


@cache
def _population(problem: _Problem) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows, the chance that each is wrong, and each one's part in the named class's misses."""
    (x, _), (weight, bias) = problem.draw(_POPULATION, 1), problem.linear
    chances = special.softmax(x @ weight + bias, axis=1)
    named = chances[:, problem.named]
    return (
        x,
        1 - chances.max(axis=1),
        named * (chances.argmax(axis=1) != problem.named) / named.sum(),
    )


def _rules(problem: _Problem, start: int) -> list[Any]:
    """For some calibrations and each bound: the shares accepted, wrong if so, and missed."""
    x, wrong, miss = _population(problem)
    rows, found = round(NAMED_ROWS / problem.prior[problem.named]), []
    for repeat in range(start, start + _REPEATS_IN_A_STEP):
        fitted = _fitted(problem).calibrate(*problem.draw(rows, 2, repeat))
        with warnings.catch_warnings(action="ignore", category=UncertaintyWarning):
            rules = [fitted.deferral(e, {problem.named: MAX_MISS}, CONFIDENCE) for e in _MAX_ERRORS]
        u = fitted.predict(x)
        accepted = [rule.accepts(u) for rule in rules]
        found.append([(a.mean(), wrong @ a / max(a.sum(), 1), miss @ a) for a in accepted])
    return found


def _best(wrong: np.ndarray, miss: np.ndarray, max_error: float) -> float:
    """The most that any rule can accept: a linear program, in the chance of accepting each row."""
    from scipy import optimize

    limits = np.stack([wrong - max_error, len(miss) * miss]), [0, len(miss) * MAX_MISS]
    return -optimize.linprog(-np.ones(len(miss)), *limits, bounds=(0, 1)).fun / len(miss)
