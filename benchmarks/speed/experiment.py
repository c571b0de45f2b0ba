"""Both methods beside their fastest peers, and beside the work that they cannot avoid."""

from collections.abc import Iterator
from typing import Any

from benchmarks.common.timing import targets
from benchmarks.runner import Experiment
from benchmarks.speed import gp_answers, gp_fits, gp_steps, plugins, scores, starts
from uq_jax.table import Table

_PARTS: dict[str, Any] = {
    "steps": gp_steps,
    "fits": gp_fits,
    "answers": gp_answers,
    "cupid": plugins,
    "scores": scores,
    "demos": starts,
}


def _versions(figures: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield from figures.get("versions", {}).items()
    for value in figures.values():
        if isinstance(value, dict):
            yield from _versions(value)


def _tables(figures: dict[str, Any]) -> list[Table]:
    parts = [(part, figures[name]) for name, part in _PARTS.items() if name in figures]
    return [
        targets.table(target for part, own in parts for target in part.targets(own)),
        *(table for part, own in parts for table in part.tables(own)),
        Table(["package", "version"], sorted(set(_versions(figures))), "Versions"),
    ]


_METHOD = """\
Times are wall-clock, without imports or a compilation cache. Every side runs in a fresh process \
on the same rows and cores, and every peer in an environment of its own. Steps, later fits and \
`predict` are medians of repeats. A process is repeated up to three times while it has taken under \
ten seconds, so a first fit or a compile time may rest on one run. Peak memory is the process's, \
imports included. Two programs may compile at once, so XLA's time can exceed a fit's. On a shared \
machine a ratio for one row moves by up to a third from run to run.

**Steps.** All sides train the paper's model on the full batch from the same parameters: two \
whitened GPs with squared exponential kernels, and Gaussian noise. GPflow and we take a natural \
step and then an Adam step. GPJax has only Adam for this model. Each library has the best of two \
or three sets of rates. A dash means that four seconds of steps did not reach the common NLPD. \
"Rewritten" is a peer as an expert would tune it. GPflow then has a closed form in place of its \
quadrature, and XLA, which cannot compile its shipped model. GPJax has a whitened posterior, and a \
bound that is written from the marginals alone. The matrix products are six of \
N x M x M and two of N x C x M for each GP, by the faster of XLA and BLAS; \
`benchmarks/speed/workers/products.py` names each. GPJax runs with XLA's default options, and \
with those that our step is compiled with.

**Whole fits.** The residuals are out of fold, and the first two tables are simulated. The \
boosters have their default settings and the prediction as a column, and stop after 50 rounds \
without gain on a fifth of the rows. NLPD is the mean of three seeds, or one for NGBoost.

**HetGP's answers.** These are on the first of those tables, and reach the host as NumPy arrays. \
The calls take turns, and each is also given as a multiple of the same fit's `predict`. Only the \
time to the first answer counts imports.

**CUPID on a perceptron.** It has two hidden layers of 256, and is trained on 16,000 simulated \
rows of 54 columns and 7 classes. The fit is on those rows, and the calibration on 2,000 more. The \
calls take turns and give NumPy arrays; for one row a turn is 50 calls. The unit is the jitted \
forward pass, whole or in batches of 1,024, whichever is faster. `apply` under `jit` computes only \
the two scores, while `predict` and an export check their input and compute all. faiss finds the \
exact nearest of the same points in each view, for rows that are already projected. Our search \
is approximate: its point may be up to 15% further off on average.

**CUPID on images.** The ResNets have random weights, and are cut after their last block. \
The images are \
random fields with a 1/f spectrum, and the labels are drawn from the network's own probabilities. \
The plain pass is the fastest of two batch sizes, with XLA's default options or those that `fit` \
uses. The noise is white, with the images' mean and variance. MC dropout drops channels after \
every block; with dropout only before the last layer it could reuse one pass. The PyTorch side is \
written from descriptions of the authors' module and loop, with batches of 4 and the backbone run \
twice a step. Nine of its steps are timed, not 15 epochs. "The same module" is its twin in Flax, \
through `plugin=` and `preset="paper"`. The denoiser has three convolutions of 32 channels, and is \
cut before a fourth that gives the image."""

EXPERIMENT = Experiment(
    summary="Time and memory of both methods, beside GPflow, GPJax, boosters, faiss and PyTorch.",
    parts={name: part.measure for name, part in _PARTS.items()},
    tables=_tables,
    method=_METHOD,
)
