"""What Python, the estimator or the command saves, the other two open."""

import io

import numpy as np
import pandas as pd
import pytest
from sales_table import MARKS, RESULTS, run, sales, saved
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import hetgp_jax as hetgp
from hetgp_jax.sklearn import ResidualGPRegressor

pytestmark = pytest.mark.filterwarnings("ignore:.*saw rarely or never")


def typed(rows, seed):
    """The columns, targets and predictions of `sales`, as a user of pandas has them."""
    text = io.StringIO(saved(sales(rows, seed)))
    frame = pd.read_csv(text, keep_default_na=False, na_values=[""], parse_dates=["sold"])
    return frame[["sold", "region", "area"]], frame["price"], frame["guess"]


@pytest.fixture
def shell(file, capsys):
    def predict(model, frame, *options):
        capsys.readouterr()
        run("predict", model, file(frame.to_csv(index=False), "new.csv"), *options)
        return pd.read_csv(io.StringIO(capsys.readouterr().out))

    return predict


def assert_same(out, u, **options):
    expected = u.prediction, *u.interval(**options), u.aleatoric, u.epistemic, u.variance**0.5
    np.testing.assert_allclose(out[[*RESULTS, "deviation"]].T, expected, rtol=1e-6)
    np.testing.assert_array_equal(out["unfamiliar"], u.unfamiliar)


def test_a_table_fitted_and_calibrated_in_python_gives_the_shell_its_intervals(
    shell, tmp_path, refusal
):
    x, y, prediction = typed(400, 1)
    gp = hetgp.fit(*typed(1000, 0)).calibrate(x, y, prediction, strata=x["area"] > 1500)
    gp.save(tmp_path / "model")
    x, _, prediction = typed(200, 2)
    x.loc[0, "region"], x.loc[1, "area"], prediction[2] = "Paris", 1e5, 1e6
    table, u = x.assign(mine=prediction, large=x["area"] > 1500), gp.predict(x, prediction)
    out = shell(tmp_path / "model", table, "--prediction", "mine")
    assert_same(out, u)
    assert list(out["unfamiliar_column"][:4].fillna("")) == ["region", "area", "mine", ""]
    out = shell(tmp_path / "model", table, "--prediction", "mine", "--strata", "large")
    assert_same(out, u, strata=table["large"])
    assert "Pass --prediction COLUMN" in refusal(shell, tmp_path / "model", table)


def test_python_reads_empty_cells_and_dates_as_the_command_did(home, shell):
    x, _, prediction = typed(200, 2)
    table = x.assign(guess=prediction, area=x["area"].fillna(-1), sold=x["sold"].astype(str))
    u = hetgp.load(home / "model").predict(table.rename(columns=str.upper), prediction)
    assert_same(shell(home / "model", table), u)
    assert u.unfamiliar.mean() < 0.03


def test_the_command_calibrates_as_python_does(home, shell, file, tmp_path, refusal):
    (x, y, prediction), model = typed(400, 1), tmp_path / "calibrated"
    zones = np.resize(["North", "South"], 400)
    table = file(saved(sales(400, 1), zone=zones))
    run("calibrate", home / "model", table, "--strata", "zone", "--out", model)
    gp = hetgp.load(home / "model").calibrate(x, y, prediction, strata=zones)
    x, _, prediction = typed(400, 2)
    out = shell(model, x.assign(guess=prediction, zone=np.char.upper(zones)), "--strata", "zone")
    assert_same(out, gp.predict(x, prediction), strata=zones)
    assert "prove nothing" in refusal(run, "calibrate", model, home / "train.csv")
    assert "not calibrated by strata" in refusal(
        run, "predict", home / "model", table, "--strata", "zone"
    )


def test_the_estimator_calibrates_saves_and_opens(shell, tmp_path):
    regressor = make_pipeline(make_column_transformer((SimpleImputer(), ["area"])), Ridge())
    model = ResidualGPRegressor(regressor).fit(*typed(1000, 0)[:2]).calibrate(*typed(400, 1)[:2])
    model.save(tmp_path / "model")
    x, y, _ = typed(2000, 2)
    table = x.assign(guess=model.estimator_.predict(x))
    out = shell(tmp_path / "model", table, "--prediction", "guess", "--level", 0.8)
    assert_same(
        out,
        ResidualGPRegressor.load(tmp_path / "model", model.estimator_).predict_uncertainty(x),
        level=0.8,
    )
    np.testing.assert_allclose(out[["low", "high"]].T, model.predict_interval(x, 0.8), rtol=1e-6)
    assert y.between(out["low"], out["high"]).mean() == pytest.approx(0.8, abs=0.05)


def test_a_fit_on_an_array_takes_columns_by_place_or_as_told(gp, new, shell, tmp_path, refusal):
    gp.save(model := tmp_path / "model")
    table = pd.DataFrame(new.x[:50], columns=list("abc")).assign(p=new.prediction[:50])
    u, named = gp.predict(new.x[:50], new.prediction[:50]), ("--prediction", "p")
    assert_same(shell(model, table, *named), u)
    assert_same(shell(model, table[list("pcba")].assign(y=1), *named, "--columns", *"abc"), u)
    assert "Name them with --columns" in refusal(shell, model, table.assign(y=1), *named)
    assert "must name as many" in refusal(shell, model, table, *named, "--columns", "a")


def test_the_command_goes_on_with_a_series_from_python(shell, file, tmp_path, refusal):
    x, y, prediction = (part.iloc[np.argsort(typed(160, 0)[0]["sold"])] for part in typed(160, 0))
    x = x.assign(sold=pd.date_range("2024", periods=160))
    gp = hetgp.fit(x[:140], y[:140], prediction[:140], time=x["sold"][:140])
    assert dict(gp.columns.rows)["sold"].startswith("order in time")
    gp.save(model := tmp_path / "model")
    table = x.assign(price=y, guess=prediction)
    names = "--target", "price", "--prediction", "guess", "--time", "sold"
    later = file(table[140:150].to_csv(index=False))
    assert "pass --late this once" in refusal(run, "update", model, later, *names)
    run("update", model, later, *names, "--late")
    run("update", model, later)
    gp = gp.update(x[140:150], y[140:150], prediction[140:150])
    assert_same(shell(model, table[150:]), gp.predict(x[150:], prediction[150:]))
    hetgp.load(model).update(x[150:], y[150:], prediction[150:]).save(model)
    assert "pass --late this once" in refusal(run, "update", model, later)


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet"])
def test_marks_are_true_or_false_in_files_with_types(home, file, tmp_path, suffix):
    table, out = (
        sales(3, 1).assign(region=["Köln", "Paris", ""], guess=["3000", "3000", ""]),
        tmp_path / f"out{suffix}",
    )
    run("predict", home / "model", file(saved(table)), "--out", out)
    marks = (pd.read_excel if suffix == ".xlsx" else pd.read_parquet)(out)[MARKS]
    assert list(marks["unfamiliar"][:2]) == [False, True] and marks.iloc[2].isna().all()
