"""Verdicts on what the HetGP paper says of its UCI tables. Each is about `preset="paper"`."""

from functools import partial

import numpy as np

from benchmarks.common.regression.methods import DEFAULTS, PAPER
from benchmarks.common.regression.scoring import Records, mean, means
from benchmarks.runner import Claim
from benchmarks.summaries import verdict
from benchmarks.uci import table_1
from benchmarks.uci.tables import RIVALS, misses, reduced, tally

_claim = partial(Claim, "HetGP")


def _miss(name: str, records: Records) -> str:
    """The figures that show whether the black box, one row or the GP is the cause."""
    record = records[name]
    figure = partial(mean, record["scores"])
    text = (
        f"On {name} it is {figure(PAPER, 'RMSE'):.3f} for {table_1.RMSE['HetGP'][name]:.3f}, from "
        f"a network with {figure('NN', 'RMSE'):.3f} for {table_1.RMSE['NN'][name]:.3f}"
    )
    if reduced(record):
        return f"{text} that had only {record['epochs']} epochs."
    return f"{text}; without its worst row, {figure(PAPER, 'RMSE without the worst row'):.3f}."


def _rmse(authors: Records) -> Claim:
    missed, total = misses(authors, PAPER), len(authors)
    return _claim(
        "Table 1, RMSE",
        "HetGP(r) has the printed RMSE.",
        verdict(name not in missed for name in authors),
        f"Within two printed deviations, or better, on {total - len(missed)} of {total} tables "
        f"(defaults: {total - len(misses(authors, DEFAULTS))}). "
        + " ".join(_miss(name, authors) for name in missed),
    )


def _beats_the_network(authors: Records, sound: Records) -> Claim:
    theirs, ours = tally(authors, PAPER, "NN", "RMSE"), tally(sound, PAPER, "NN", "RMSE")
    return _claim(
        "Sections 2, 6.2",
        "The correction lowers the network's error on every table.",
        verdict(name in theirs.lower for name in authors),
        f"Lower on {len(theirs.lower)} of {len(authors)} under the authors' protocol, "
        f"significantly on {len(theirs.surely_lower)}. Under the sound one: {len(ours.lower)} and "
        f"{len(ours.surely_lower)}.",
    )


def _beats_the_others(authors: Records) -> Claim:
    def wins(method: str, figure: str) -> int:
        each = (tally(authors, method, rival, figure).surely_lower for rival in RIVALS)
        return len(set.intersection(*each))

    best = max(wins(PAPER, "RMSE"), wins(PAPER, "NLPD"))
    return _claim(
        "Section 6.2",
        "It is significantly better than the other methods on six of nine tables.",
        "holds" if best >= 6 else "does not hold",
        f"Better than all three on {wins(PAPER, 'RMSE')} in RMSE and {wins(PAPER, 'NLPD')} in NLPD "
        f"(defaults: {wins(DEFAULTS, 'RMSE')} and {wins(DEFAULTS, 'NLPD')}). The paper names no "
        "test; ours pairs test rows.",
    )


def _ece(authors: Records) -> Claim:
    ours, printed = means(authors, PAPER, "ECE"), [table_1.ECE["HetGP"][name] for name in authors]
    return _claim(
        "Table 1, ECE",
        "HetGP(r) has a low expected calibration error.",
        "not comparable",
        "The authors' ECE bins predicted means and never sees a variance, which is how NN has "
        f"one. By that definition ours is {np.median(ours / printed):.2f} times the printed one at "
        f"the median, and below NN's on {np.sum(ours < means(authors, 'NN', 'ECE'))} of "
        f"{len(authors)} tables.",
    )


def _calibration(authors: Records, sound: Records) -> Claim:
    def coverage(records: Records, method: str) -> str:
        found = means(records, method, "95% coverage")
        return f"{found.min():.0%} to {found.max():.0%}"

    close = np.abs(means(authors, PAPER, "95% coverage") - 0.95) <= 0.05
    return _claim(
        "Sections 2, 5",
        "The result is well calibrated.",
        verdict(close),
        f"Under the authors' protocol 95% intervals cover {coverage(authors, PAPER)}, and within "
        f"five points of their level on {close.sum()} of {len(authors)} tables. On held-out "
        f"residuals they cover {coverage(sound, PAPER)} (defaults: {coverage(sound, DEFAULTS)}).",
    )


def _printed_nlpd(authors: Records) -> Claim:
    gp, edl, het = (
        np.array([table_1.NLPD[method][name] for name in authors])
        for method in ("GP", "EDL", "HetGP")
    )
    gap = np.median(np.abs(gp + means(authors, "GP(r)", "NLPD")))
    return _claim(
        "Table 1, NLPD",
        "The printed NLPD shows HetGP(r) to have the best densities.",
        "not comparable",
        "The authors' script returns the log density without its minus sign, and for HetGP(r) "
        f"averages over all pairs of rows. GP(r)'s printed figure is within {gap:.2f} of minus "
        "our NLPD at the median. Read with larger as better, the table has HetGP(r) last on "
        f"{np.sum(het < np.minimum(gp, edl))} of {len(authors)}.",
    )


def _lowest_nlpd(authors: Records, sound: Records) -> Claim:
    def lowest(records: Records, method: str) -> set[str]:
        return set.intersection(*(tally(records, method, r, "NLPD").lower for r in RIVALS[1:]))

    wins = len(lowest(authors, PAPER))
    return _claim(
        "Table 1, NLPD",
        "HetGP(r) has a lower NLPD than GP(r) and EDL on most tables.",
        "holds" if wins > len(authors) / 2 else "does not hold",
        f"With a correct NLPD, on {wins} of {len(authors)} under the authors' protocol and "
        f"{len(lowest(sound, PAPER))} under the sound one (defaults: "
        f"{len(lowest(authors, DEFAULTS))} and {len(lowest(sound, DEFAULTS))}).",
    )


def _on_par(authors: Records, sound: Records) -> Claim:
    def worse(records: Records, method: str = PAPER) -> list[int]:
        return [len(tally(records, method, "EDL", f).surely_higher) for f in ("RMSE", "NLPD")]

    def better(records: Records) -> list[int]:
        return [len(tally(records, PAPER, "EDL", f).surely_lower) for f in ("RMSE", "NLPD")]

    def text(records: Records) -> str:
        return "{} and {} tables, and worse on {} and {}".format(*better(records), *worse(records))

    return _claim(
        "Section 7",
        "It is on a par with evidential regression.",
        verdict(b >= w for r in (authors, sound) for b, w in zip(better(r), worse(r), strict=True)),
        f"In RMSE and NLPD it is significantly better on {text(authors)}, under the authors' "
        f"protocol. Under the sound one it is better on {text(sound)} (defaults: worse on "
        "{} and {}).".format(*worse(sound, DEFAULTS)),
    )


def _scales(authors: Records) -> Claim:
    rows = np.array([record["rows"] for record in authors.values()])
    seconds = means(authors, PAPER, "training time")
    few, many = rows.argmin(), rows.argmax()
    return _claim(
        "Section 7",
        "It scales to large tables.",
        "not comparable",
        f"{rows[many]:,} rows take {seconds[many]:.0f} processor seconds on minibatches, and "
        f"{rows[few]:,} take {seconds[few]:.0f}. The paper gives no times.",
    )


def claims(figures: dict[str, Records]) -> list[Claim]:
    if len(figures) < 2:
        return []
    authors, sound = figures["authors"], figures["sound"]
    return [
        _rmse(authors),
        _ece(authors),
        _printed_nlpd(authors),
        _lowest_nlpd(authors, sound),
        _beats_the_network(authors, sound),
        _beats_the_others(authors),
        _calibration(authors, sound),
        _on_par(authors, sound),
        _scales(authors),
    ]
