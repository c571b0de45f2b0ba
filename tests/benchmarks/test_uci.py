"""The protocols and the tests of significance of `uci`."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.common.regression.methods import DEFAULTS, PAPER
from benchmarks.data.regression import Rows, uci, uci_folds
from benchmarks.uci import protocols, tables
from benchmarks.uci.experiment import paired_tests
from benchmarks.uci.tables import METHODS


def test_rows_that_seeds_share_count_once_in_a_paired_test():
    ours, theirs = np.random.default_rng(0).normal([[0], [0.5]], size=(2, 30))
    run = {m: dict.fromkeys(["squared", "nlpd"], ours if m == PAPER else theirs) for m in METHODS}
    shared, apart = (paired_tests([run] * 3, same)[PAPER]["NN"]["NLPD"] for same in (1, 0))
    assert shared["p"] == pytest.approx(stats.ttest_rel(ours, theirs).pvalue)
    assert shared["difference"] < 0 and apart["p"] < shared["p"] / 10


def test_only_the_sound_protocol_holds_residuals_out_and_changes_its_fold():
    table = Rows(np.c_[np.arange(200.0), np.ones(200)], np.arange(200.0))
    folds = np.arange(200)[:, None] % 10 == np.arange(10)
    first, second = (protocols.authors(table, folds, seed, False) for seed in (0, 1))
    assert np.array_equal(first.test.y, second.test.y) and first.residuals is first.train
    assert (first.train.y.min(), first.train.y.max(), first.test.y[0]) == (0, 1, -1 / 198)
    task = protocols.sound(table, folds, 3, False)
    rows = np.r_[task.train.y, task.residuals.y, task.test.y]
    assert len(np.unique(rows)) == len(rows) == 200
    assert np.array_equal(np.sort(rows)[3::10], task.test.y)
    assert np.array_equal(task.everything.y, rows[:180])


def test_an_rmse_misses_only_above_two_printed_deviations():
    records = {
        name: {"scores": {DEFAULTS: {"RMSE": rmse}}}
        for name, rmse in {"autompg": [0.066, 0.069], "wine": [0.07, 0.081], "gas": [0.001]}.items()
    }
    assert tables.misses(records, DEFAULTS) == ["autompg"]


@pytest.mark.data("uci/yacht.csv.gz", "uci/yacht.folds.csv.gz")
def test_uci_folds_test_every_row_once(data_folder):
    rows, folds = uci(data_folder, "yacht"), uci_folds(data_folder, "yacht")
    assert rows.x.shape == (308, 6)
    assert np.array_equal(folds.sum(1), np.ones(308))
