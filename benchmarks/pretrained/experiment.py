"""CUPID inside real pretrained networks, on HAM10000."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

import cupid_jax as cupid
from benchmarks.data import locate
from benchmarks.runner import Experiment, Run
from uq_jax.rows import batches
from uq_jax.table import Table

Model = Callable[[jax.Array], jax.Array]


def _with_new_head(features: Model, x: np.ndarray, y: np.ndarray) -> Model:
    """`features`, followed by a logistic regression on them."""
    from sklearn.linear_model import LogisticRegression

    found = batches.map_rows(jax.jit(features), x, 32)
    centre, scale = found.mean(axis=0), found.std()
    head = LogisticRegression(C=0.01, max_iter=1000).fit((found - centre) / scale, y)
    weight = (head.coef_.T / scale).astype(np.float32)
    bias = (head.intercept_ - centre @ weight).astype(np.float32)[None]
    return lambda images: features(images) @ weight + bias


def _resized(images: jax.Array, side: int) -> jax.Array:
    from benchmarks.models.pretrained import normalise

    return jax.image.resize(normalise(images), (len(images), side, side, 3), "linear")


def _resnet() -> Model:
    from benchmarks.models import resnet

    variables = resnet.load()
    # An identity in place of ImageNet's classifier gives the pooled features.
    variables["params"]["classifier"] = {
        "kernel": np.eye(512, dtype="f"),
        "bias": np.zeros(512, "f"),
    }
    return lambda images: resnet.ResNet18(512).apply(variables, _resized(images, 96))  # type: ignore[return-value]


def _dinov2() -> Model:
    from benchmarks.pretrained import dinov2

    variables = dinov2.load()
    return lambda images: dinov2.DinoV2().apply(variables, _resized(images, 56))  # type: ignore[return-value]


def _sweep(name: str, network: Callable[[], Model], at: list[str], run: Run) -> dict[str, Any]:
    with np.load(locate(run.data, "ham10000.npz")) as file:
        # One image of each lesion, so that no lesion is on both sides of the split.
        rows = np.random.default_rng(0).permutation(
            np.unique(file["lesion_id"], return_index=True)[1]
        )
        train, test = (rows[:400], rows[400:464]) if run.quick else (rows[:2000], rows[2000:3000])
        x, y = file["x"], file["y"]

    def measure() -> dict[str, Any]:
        result = cupid.sweep(
            _with_new_head(network(), x[train], y[train]),
            x[train],
            y[train],
            task="classification",
            at=at[-1:] if run.quick else at,
            validation=(x[test], y[test]),
            key=run.seeds[0],
            batch_size=16,
            max_steps=25 if run.quick else None,
            progress=False,
        )
        result.plot().savefig(run.out / f"pretrained_{name}.png", dpi=100)
        predicted = result.fits[at[-1]].predict(x[test]).prediction.argmax(axis=1)
        table = result.table
        return {
            "accuracy": np.mean(predicted == y[test]),
            "columns": table.columns,
            "rows": table.rows,
        }

    return run.step("sweep", measure)


def _tables(figures: dict[str, Any]) -> list[Table]:
    return [
        Table(
            f["columns"],
            f["rows"],
            f"Finding the errors of {name}, of accuracy {f['accuracy']:.3f}",
        )
        for name, f in figures.items()
    ]


EXPERIMENT = Experiment(
    summary="CUPID at several depths of a pretrained ResNet-18 and a pretrained DINOv2.",
    parts={
        "resnet18": partial(_sweep, "resnet18", _resnet, ["stage2", "stage3", "stage4"]),
        "dinov2": partial(_sweep, "dinov2", _dinov2, ["block_8", "block_10"]),
    },
    tables=_tables,
    seeds=(0,),
    method=(
        "The weights are `timm/resnet18.a1_in1k` (on images of 96x96) and `facebook/dinov2-small` "
        "(56x56), frozen, under a logistic regression. One image of each of 2,000 HAM10000 lesions "
        "trains that head and the plug-in, in batches of 16, and 1,000 other lesions are scored. "
        "The paper fine-tunes at a higher resolution, so its figures are not comparable."
    ),
)
