"""Verdicts on the HetGP paper's abstract, section 5 and figures, about the paper's own model."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.common.regression.methods import DEFAULTS
from benchmarks.common.regression.scoring import Records, mean, means
from benchmarks.runner import Claim
from benchmarks.simulations.pictures import MODEL, RAW
from benchmarks.summaries import verdict

_NETWORK, _EVIDENTIAL = "mean-and-variance network", "evidential network"
_NO_BOX = "none: raw targets"
_OWN_ROWS = ("barely trained network", "well-trained network", "network trained to the end")
_claim = partial(Claim, "HetGP")


def _listed(values: np.ndarray, form: str = ".2f") -> str:
    return " and ".join(format(value, form) for value in values)


def _uncertainties(curves: Records) -> list[Claim]:
    both = partial(means, curves)
    follows, outside = both(MODEL, "deviation's correlation"), both(MODEL, "epistemic outside")
    gain = both("GP(r)", "NLPD") - both(MODEL, "NLPD")
    return [
        _claim(
            "Abstract, Figures 2, 3",
            "HetGP on residuals captures noise that changes with the input, and a GP does not.",
            verdict([*(follows > 0.9), *(gain > 0)]),
            f"On {' and '.join(curves)} its deviation correlates {_listed(follows)} with the true "
            f"one, and its NLPD is {_listed(gain)} below GP(r)'s.",
        ),
        _claim(
            "Abstract, Figure 3",
            "It gives epistemic uncertainty too.",
            verdict(outside >= 2),
            f"Beyond the data the epistemic deviation is {_listed(outside, '.1f')} times that on "
            f"them (defaults: {_listed(both(DEFAULTS, 'epistemic outside'), '.1f')}). We count 2 "
            "times as a rise.",
        ),
    ]


def _figures(curves: Records) -> list[Claim]:
    ours, network, evidential = (
        mean(curves["cubic"]["scores"], method, "aleatoric coverage")
        for method in (MODEL, _NETWORK, _EVIDENTIAL)
    )
    own = mean(curves["cubic"]["scores"], _EVIDENTIAL, "95% coverage")
    bend = means(curves, _NETWORK, "sharpest bend") / means(curves, MODEL, "sharpest bend")
    flat = means(curves, MODEL, "correction over the mean")
    return [
        _claim(
            "Figure 2",
            "The 95% bands of HetGP and the network cover 95.7% and 95.3% of the cubic's rows.",
            verdict([abs(ours - 0.957) < 0.02, abs(network - 0.953) < 0.02]),
            f"They cover {ours:.1%} and {network:.1%} of new rows. We allow two points.",
        ),
        _claim(
            "Figure 2",
            "The evidential band covers too much, 97%.",
            verdict([evidential > 0.96]),
            f"Its aleatoric band covers {evidential:.1%}, and its own Student-t's {own:.1%}.",
        ),
        _claim(
            "Figure 2",
            "HetGP's band is smooth where the ReLU network's has corners.",
            verdict(bend > 2),
            f"The network's sharpest bend is {_listed(bend, '.0f')} times HetGP's.",
        ),
        _claim(
            "Figure 4",
            "The residuals' mean is almost constant, which leaves HetGP only the noise.",
            verdict(flat < 0.2),
            f"It varies {_listed(flat, '.0%')} as much as the true mean does.",
        ),
    ]


def _means(curves: Records) -> list[Claim]:
    def ratio(method: str, other: str, part: str = "mean") -> np.ndarray:
        figure = f"error of the {part}"
        return means(curves, method, figure) / means(curves, other, figure)

    of_mean, of_noise = ratio(RAW, MODEL), ratio(RAW, MODEL, "deviation")
    return [
        _claim(
            "Section 6.1",
            "On the raw targets, HetGP underfits the mean or the noise.",
            verdict(np.maximum(of_mean, of_noise) > 1.1),
            f"On {' and '.join(curves)} its error is {_listed(of_mean)} times HetGP(r)'s in the "
            f"mean, and {_listed(of_noise)} times in the deviation. We count 1.1 times as worse.",
        ),
        _claim(
            "Section 5",
            "A network trained on the Gaussian likelihood has a worse mean than on squared error.",
            verdict(ratio(_NETWORK, "NN") > 1.1),
            f"Its error in the mean is {_listed(ratio(_NETWORK, 'NN'))} times as large.",
        ),
    ]


def _when_residuals_help(boxes: Records) -> list[Claim]:
    each = partial(means, boxes)
    error, nlpd = each(_NO_BOX, "error of the mean"), each(_NO_BOX, "NLPD")
    ahead = np.array([each(box, "black box's error") < error for box in _OWN_ROWS])
    gain = np.array([nlpd - each(box, "NLPD") for box in _OWN_ROWS])
    helps = gain > 0.02
    waves = partial(mean, boxes["waves"]["scores"])
    covered = [waves(box, "95% coverage") for box in (*_OWN_ROWS[1:], "the same, new rows")]
    trees = partial(each, "boosted trees, new rows")
    over_constant = trees("black box's NLPD") - trees("NLPD")
    return [
        _claim(
            "Section 5",
            "Residuals help only if the network has caught structure that HetGP misses.",
            verdict([not (helps & ~ahead).any()]),
            f"Of {(~ahead).sum()} networks whose mean is worse than raw HetGP's, "
            f"{(helps & ~ahead).sum()} lower its NLPD by over 0.02; of {ahead.sum()} whose mean is "
            f"better, {(helps & ahead).sum()} do. The well-trained one gains {_listed(gain[1])} on "
            f"{' and '.join(boxes)}.",
        ),
        _claim(
            "Section 5",
            "The network must not be overfitted.",
            verdict([covered[1] < covered[0] - 0.05]),
            "On waves, 95% intervals cover {:.0%} after early stopping and {:.0%} after training "
            "to the end. With residuals from new rows, the latter cover {:.0%}.".format(*covered),
        ),
        _claim(
            "Abstract",
            "The black box can be any kind of model.",
            verdict(over_constant > 0),
            f"On boosted trees, with residuals from new rows, the NLPD is {_listed(over_constant)} "
            f"below a constant variance's. Coverage is {_listed(trees('95% coverage'), '.0%')}.",
        ),
    ]


def claims(figures: dict[str, Any]) -> list[Claim]:
    if len(figures) < 2:
        return []
    curves = figures["methods"]
    found = _uncertainties(curves) + _figures(curves) + _means(curves)
    return found + _when_residuals_help(figures["boxes"])
