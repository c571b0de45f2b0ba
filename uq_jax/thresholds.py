"""A cut-off on risk, below which the error rate is bounded with a stated confidence.

Each candidate gets a test of the claim that it errs too often. Candidates are tested in rising
order from a few starting points that share the allowed failure probability, and each sequence stops
at its first failure (fixed-sequence testing, as in Learn then Test, Angelopoulos et al. 2021).
"""

import math
from typing import Any

import numpy as np
from scipy import special

from uq_jax import checks
from uq_jax.warning import warn

# So many cut-offs are tried, in so many sequences. Each start costs a share of the confidence, and
# saves the search from ending at one unlucky error among the safest rows.
_CANDIDATES, _STARTS = 80, 4
# Shares of the largest stake that could not be lost entirely. Bold ones win quickly on rows that
# are alike, and timid ones survive a few very bad rows.
_STAKES = np.array([0.99, 0.5, 0.2])


def largest(risk: Any, wrong: Any, rows: Any, max_error: float, confidence: float) -> float:
    """The largest cut-off found whose accepted answers provably err at a rate under `max_error`.

    Returns minus infinity, with a warning, if none passes.

    Args:
        risk, wrong: (n,) of held-out answers. `risk` must not have been fitted to these.
        rows: (n,) the number of the row behind each. One row may give many, such as its pixels.
        max_error, confidence: Between 0 and 1.
    """
    max_error = checks.level(max_error, "max_error")
    allowed = (1 - checks.level(confidence, "confidence")) / _STARTS
    order = np.argsort(risk, kind="stable")
    risk, wrong = np.asarray(risk)[order], np.asarray(wrong)[order]
    _, rows, counts = np.unique(np.asarray(rows)[order], return_inverse=True, return_counts=True)
    block = counts.max(initial=1)
    needed = rows_needed(max_error, allowed)
    best = -math.inf
    if len(risk) >= needed * block:
        sizes = np.geomspace(needed * block, len(risk), _CANDIDATES).round().astype(int)
        accepted = np.searchsorted(risk, risk[sizes - 1], side="right")  # Ties stay together.
        if block == 1:
            p_values = special.bdtr(np.cumsum(wrong)[accepted - 1], accepted, max_error)
        else:
            p_values = [_betting_p_value(wrong[:n], rows[:n], block, max_error) for n in accepted]
        passed = np.less_equal(p_values, allowed)
        for start in range(0, _CANDIDATES, _CANDIDATES // _STARTS):
            if run := int(np.cumprod(passed[start:]).sum()):
                best = max(best, float(risk[accepted[start + run - 1] - 1]))
    if best == -math.inf:
        warn(
            f"No threshold can be shown to keep the error rate under {max_error:g}, so every row "
            f"is rejected. Of the calibration rows, {len(counts)} are set aside for this test, "
            f"which needs at least {needed} without an error, however many pixels or tokens they "
            f"have: that is half of {2 * needed}. Calibrate on more, or raise max_error."
        )
    return best


def p_value(failed: np.ndarray, rows: np.ndarray, block: int, limit: float) -> float:
    """For the claim that answers like these (n,) fail at a rate over `limit`.

    `rows` has the number of the row behind each answer, and a row gives at most `block` answers.
    """
    if block == 1:
        return float(special.bdtr(failed.sum(), len(failed), limit))
    return min(_betting_p_value(failed, rows, block, limit), 1)


def rows_needed(limit: float, allowed: float) -> int:
    """With fewer rows than this, even a run without a failure has a p-value over `allowed`."""
    return math.ceil(math.log(allowed) / math.log1p(-limit))


def _betting_p_value(wrong: np.ndarray, rows: np.ndarray, block: int, max_error: float) -> float:
    """For answers that are independent only between `rows`, which have at most `block` each.

    A gambler bets on each row making fewer errors than it is allowed. If the true rate is too high,
    she cannot expect to gain, so the inverse of her wealth is a p-value.
    """
    excess = np.bincount(rows, wrong - max_error) / (block * (1 - max_error))
    log_wealth = np.log1p(-np.outer(_STAKES, excess)).sum(axis=1)
    return float(np.exp(np.log(len(_STAKES)) - special.logsumexp(log_wealth)))
