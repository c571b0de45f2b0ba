"""Which columns matter."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import hetgp_jax as hetgp
from benchmarks.common.timing.simulated import known_noise


def test_the_figures_are_the_deviations_that_each_column_causes(draw, new):
    x, y, prediction = draw(1000)
    named = lambda x: pd.DataFrame(x, columns=["noisy", "missed", "idle"])
    explanation = hetgp.fit(named(x), y, prediction).explain(named(new.x), new.prediction)
    assert list(explanation.table.index) == ["noisy", "missed", "idle"]
    # The prediction equals the first column, so the GP may have used either.
    truth = [[0, np.std(0.4 * np.abs(x[:, 0]))], [np.std(np.sin(2 * x[:, 1])), 0], [0, 0]]
    np.testing.assert_allclose(explanation.table[["correction", "noise"]], truth, atol=0.07)
    assert repr(explanation).splitlines()[-1].split()[0] in ("idle", "(rest")
    figure = explanation.plot()
    assert (
        max(bar.get_width() for bar in figure.axes[1].patches) == explanation.table["noise"].max()
    )
    pyplot.close(figure)


def test_several_outputs_and_too_few_rows(draw):
    x, y, prediction = draw(100)
    pair = lambda values: np.column_stack([values, 100 * values])
    gp = hetgp.fit(x, pair(y), pair(prediction))
    table = gp.explain(x, pair(prediction)).table
    assert table.loc[(1, 1), "correction"] == pytest.approx(
        100 * table.loc[(0, 1), "correction"], 0.05
    )
    with pytest.raises(ValueError, match="at least 2"):
        gp.explain(x[:1], pair(prediction)[:1])


def test_four_columns_are_found_among_three_hundred():
    rng = np.random.default_rng(0)
    rows, new = known_noise(rng, 1000, 300), known_noise(rng, 2000, 300)
    gp = hetgp.fit(*rows[:3])
    assert np.mean(new.log_density - gp.predict(new.x, new.prediction).log_prob(new.y)) < 0.15
    table = gp.explain(new.x[:100], new.prediction[:100]).table
    assert set(table["correction"].nlargest(2).index) == {1, 3} and table["noise"].idxmax() == 0
