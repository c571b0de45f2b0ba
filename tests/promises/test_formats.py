"""A small saved file of each format and version, with what it answered when it was written.

These files are never written again. For a new version, add a folder beside them:
`python tests/promises/test_formats.py FOLDER`.
"""

import json
import sys
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import cupid_jax as cupid
import hetgp_jax as hetgp
from cupid_jax.storage import fits as cupid_fits
from cupid_jax.storage import served
from hetgp_jax import cli
from hetgp_jax.storage import fits as hetgp_fits

pytestmark = pytest.mark.usefixtures("quick_compiler")
FORMATS = cupid_fits.FORMAT, served.FORMAT, hetgp_fits.FORMAT
TABLE = np.sin(np.arange(1, 10.0) ** 2).reshape(3, 3)
IMAGES = np.sin(np.arange(48.0) ** 2).reshape(3, 4, 4, 1)
NEW_ROWS = "guess,size,town,day\n1.5,0.3,Ely,2024-03-01\n-1,,Rye,2024-06-09\n"


def weights(*shape):
    return np.cos(np.arange(np.prod(shape), dtype=np.float32)).reshape(shape)


def classifier(x):
    return jnp.tanh(x @ weights(3, 4)) @ (3 * weights(4, 3))


def denoiser(x):
    return cupid.tag(nn.relu(x @ weights(1, 3)), "hidden") @ weights(3, 1)


def classes(fit):
    u = fit.predict(TABLE)
    scores = u.prediction, u.aleatoric, u.epistemic, u.novelty, u.novelty_p_value, u.risk
    return [*scores, u.label_set(0.8, strata=["a", "b", "a"]), fit.threshold(0.9, 0.5)]


def maps(path):
    u = cupid.load(path, cupid.split(denoiser, IMAGES, "hidden")).predict(IMAGES[:1])
    return [u.aleatoric, u.epistemic, u.novelty, *u.interval(0.9)]


def regressor(x):
    return jnp.tanh(x @ weights(3, 4)) @ weights(4, 2)


def values(path):
    u = cupid.load(path, cupid.split(regressor, TABLE)).predict(TABLE * [[1], [1], [9]])
    return [u.variance, *u.interval(0.9), *u.interval(0.9, strata=["a", "b", "a"])]


def residuals(path):
    u = hetgp.load(path).predict(TABLE, TABLE[:, 0])
    return [u.prediction, u.aleatoric, u.epistemic, *u.interval(0.9), u.log_prob(TABLE[:, 1])]


def series(path):
    u = hetgp.load(path).predict(np.column_stack([TABLE[:, 0], [0, 1, 7]]), 3 + TABLE[:, 0])
    return [u.prediction, u.aleatoric, u.epistemic, u.cdf(2), u.log_prob([0, 3, 9])]


def table(path):
    Path("new.csv").write_text(NEW_ROWS)
    cli.main(["predict", str(path), "new.csv", "--out", "answers.csv"])
    return [pd.read_csv("answers.csv").loc[:, "corrected":"epistemic"].to_numpy()]


ANSWERS = {
    "cupid-classes": lambda path: classes(cupid.load(path, cupid.split(classifier, TABLE))),
    "cupid-maps": maps,
    "cupid-values": values,
    "cupid-export": lambda path: classes(cupid.load_exported(path)),
    "hetgp": residuals,
    "hetgp-table": table,
    "hetgp-series": series,
    "hetgp-table-series": table,
}
SAVED = [
    (answers.parent.name, name)
    for answers in sorted(Path(__file__).parent.glob("version_*/answers.json"))
    for name in json.loads(answers.read_bytes())
]


@pytest.mark.parametrize(("version", "name"), SAVED)
def test_a_saved_file_answers_as_it_did(version, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = Path(__file__).with_name(version)
    expected = json.loads((folder / "answers.json").read_bytes())[name]
    for found, then in zip(ANSWERS[name](folder / name), expected, strict=True):
        np.testing.assert_allclose(found, then, rtol=2e-3, atol=2e-4)


def test_each_format_has_a_file_of_the_version_that_it_writes():
    manifests = map(
        json.loads, map(Path.read_bytes, Path(__file__).parent.glob("*/*/manifest.json"))
    )
    kept = {(manifest["format"], manifest["format_version"]) for manifest in manifests}
    assert {(each.name, each.version) for each in FORMATS} <= kept


def write_values(folder, x):
    y = np.random.default_rng(1).normal(regressor(x), 0.1 + np.abs(x[:, :2]))
    parts, plugin = cupid.split(regressor, TABLE), cupid.plugins.DensePlugin((2,), 8, 2)
    fitted = cupid.fit(parts, x[:100], y[:100], task="regression", plugin=plugin, max_steps=100)
    strata = np.resize(["a", "b"], 100)
    fitted.calibrate(x[100:], y[100:], strata=strata).save(folder / "cupid-values")


def write(folder):
    jax.config.update("jax_traceback_in_locations_limit", 0)  # An export would name local files.
    rng, options = np.random.default_rng(0), {"max_steps": 100, "progress": False}
    x = rng.normal(size=(200, 3))
    y = np.argmax(classifier(x) + rng.gumbel(size=(200, 3)), axis=1)
    parts, plugin = cupid.split(classifier, TABLE), cupid.plugins.DensePlugin(width=8, members=2)
    fitted = cupid.fit(parts, x[:100], y[:100], task="classification", plugin=plugin, **options)
    fitted = fitted.calibrate(x[100:], y[100:], strata=np.resize(["a", "b"], 100))
    fitted.save(folder / "cupid-classes")
    fitted.export(folder / "cupid-export")

    images = rng.normal(size=(60, 4, 4, 1))
    clean = denoiser(images) + 0.2 * images * rng.normal(size=images.shape)
    parts, plugin = (
        cupid.split(denoiser, IMAGES, "hidden"),
        cupid.plugins.ConvPlugin((1,), (1, 1), 8),
    )
    fitted = cupid.fit(parts, images[:40], clean[:40], task="regression", plugin=plugin, **options)
    fitted.calibrate(images[40:], clean[40:]).save(folder / "cupid-maps")
    write_values(folder, x)

    y, preset = rng.normal(x[:, 0] + np.sin(x[:, 1]), 0.2), hetgp.Preset(8, 4)
    gp = hetgp.fit(x[:100], y[:100], x[:100, 0], preset=preset)
    gp.calibrate(x[100:], y[100:], x[100:, 0]).save(folder / "hetgp")

    columns = {"price": y, "guess": x[:, 0], "size": np.where(x[:, 2] > 1, np.nan, x[:, 1])}
    columns |= {"town": np.resize(["Ely", "Rye"], 200), "day": pd.date_range("2024", periods=200)}
    pd.DataFrame(columns)[::7].to_csv("rows.csv", index=False)
    names = "--target", "price", "--prediction", "guess"
    cli.main(["fit", "rows.csv", *names, "--out", str(folder / "hetgp-table")])
    cli.main(
        ["fit", "rows.csv", *names, "--time", "day", "--out", str(folder / "hetgp-table-series")]
    )

    day, shop = np.divmod(np.arange(200), 2)
    rows = (
        np.column_stack([x[:, 0], shop]),
        rng.poisson(np.exp(1 + x[:, 0] / 3) + shop),
        3 + x[:, 0],
    )
    gp = hetgp.fit(*(array[:160] for array in rows), time=day[:160], preset=preset)
    gp.update(*(array[160:] for array in rows)).save(folder / "hetgp-series")

    found = {name: answer(folder / name) for name, answer in ANSWERS.items()}
    text = json.dumps(found, default=lambda array: np.float64(array).round(6).tolist())
    (folder / "answers.json").write_text(text + "\n")


if __name__ == "__main__":
    import contextlib
    import tempfile

    destination = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        write(destination)
