import copy
import pickle

import numpy as np
import pytest

from uq_jax import UncertaintyWarning
from uq_jax.rows.seen import Seen, hashes

pytestmark = pytest.mark.filterwarnings("error")
X = np.random.default_rng(0).normal(size=(600, 3))


def test_fitted_rows_are_left_out_in_any_precision_and_all_of_them_are_refused():
    seen = copy.deepcopy(Seen(hashes(X[:400])))
    assert seen.fresh(hashes(X[400:])).all()
    with pytest.warns(UncertaintyWarning, match="200 of the 400"):
        fresh = seen.fresh(hashes(X[200:].astype("f")))
    np.testing.assert_array_equal(fresh, np.arange(400) >= 200)
    with pytest.raises(ValueError, match="all given to `fit`"):
        seen.fresh(hashes(X[:100]))


@pytest.mark.parametrize("values", [3, 300, 3000, 100_000])
def test_new_rows_that_repeat_by_nature_all_count(values):
    for seed in range(20):
        fitted, new = np.random.default_rng(seed).integers(values, size=(2, 2000))
        assert Seen(hashes(fitted)).fresh(hashes(new)).all()


def test_a_common_row_keeps_its_share_when_fitted_rows_are_left_out():
    x = np.where(X[:, :1] > 0, 0, X)
    with pytest.warns(UncertaintyWarning):
        fresh = Seen(hashes(x[:400])).fresh(hashes(x[200:]))
    common = ~x[200:].any(axis=1)
    assert not fresh[:200][~common[:200]].any()
    assert common[fresh].mean() == pytest.approx(0.5, abs=0.1)


def test_a_pickle_holds_no_hash():
    assert pickle.dumps(Seen(hashes(X))) == pickle.dumps(Seen())
