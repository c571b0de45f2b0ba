import inspect

import numpy as np
import pytest

from uq_jax import UncertaintyWarning, conformal, report


@pytest.mark.parametrize(
    "call",
    [
        lambda: report.classification([False, False], {"score": [0.1, 0.2]}),
        lambda: conformal.Scores.of(np.ones(3), list("aab")).quantile(0.9, ["a"]),
    ],
)
def test_a_warning_points_at_the_users_line_from_any_depth(call):
    with pytest.warns(UncertaintyWarning) as caught:
        call()
    assert (caught[0].filename, caught[0].lineno) == (__file__, inspect.getsourcelines(call)[1])
