"""The super-resolution data, scores and rivals, each on a case with a known answer."""

import itertools
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import cupid_jax as cupid
from benchmarks import runner
from benchmarks.common.superres import scores
from benchmarks.data import MissingDataError
from benchmarks.data import superres as images
from benchmarks.models import generator
from benchmarks.superres import claims, rivals

pytestmark = pytest.mark.usefixtures("quick_compiler")
RNG = np.random.default_rng


def blocky(height, width):
    small = RNG(0).integers(256, size=(height, width, 3), dtype=np.uint8)
    return images.Pair(small, small.repeat(4, 0).repeat(4, 1))


def test_turned_patches_and_centres_keep_both_images_in_line():
    pairs = [blocky(9, 12), blocky(3, 30)]  # The second is too small for a patch.
    for small, large in (
        next(images.patches(pairs, 40, 5, seed=0)),
        images.stack([images.centre(pairs[0], 5)]),
    ):
        assert small.shape[1:] == (5, 5, 3) and 0.9 < small.max() <= 1
        np.testing.assert_array_equal(small.repeat(4, 1).repeat(4, 2), large)
    with pytest.raises(ValueError, match="3x30"):
        images.centre(pairs[1], 5)


def test_a_grey_image_is_read_in_colour_and_cut_to_a_multiple_of_four(tmp_path):
    pillow = pytest.importorskip("PIL.Image")
    with pytest.raises(MissingDataError, match="Set5 is missing"):
        images.read(tmp_path, "Set5")
    (tmp_path / "sr" / "Set5").mkdir(parents=True)
    with pytest.raises(MissingDataError, match="holds no"):
        images.read(tmp_path, "Set5")
    pillow.new("L", (18, 9), 77).save(tmp_path / "sr" / "Set5" / "grey.png")
    small, large = images.read(tmp_path, "Set5")["grey"]
    assert small.shape == (2, 4, 3) and large.shape == (8, 16, 3) and (small == 77).all()


def test_the_untrained_generator_enlarges_as_pillow_does():
    pillow = pytest.importorskip("PIL.Image")
    x = RNG(0).random((1, 6, 7, 3), np.float32)
    network = generator.Generator(width=4, blocks=0, fine_width=2)
    output, _ = jax.jit(network.init_with_output)(jax.random.key(0), x)
    expected = pillow.fromarray(x[0, ..., 0]).resize((28, 24), pillow.Resampling.BICUBIC)
    np.testing.assert_allclose(output[0, ..., 0], expected, atol=1e-5)


def test_psnr_and_ssim_have_their_closed_forms():
    flat = np.full((20, 20), 0.2)
    assert scores.psnr(flat, flat + 0.1) == pytest.approx(20)
    assert scores.ssim(flat, 2 * flat) == pytest.approx((0.16 + 1e-4) / (0.2 + 1e-4))
    # In every window a fine chequer has a mean of 0 and a variance of 0.01.
    chequer = 0.1 * (-1) ** np.add.outer(range(20), range(20))
    assert scores.ssim(flat + chequer, flat) == pytest.approx(9e-4 / (0.01 + 9e-4), rel=1e-3)
    white_and_black = scores.luminance(np.array([[1.2, 1, 1], [0, 0, 0]]))
    np.testing.assert_allclose(255 * white_and_black, [235, 16])


def test_a_map_that_equals_the_error_is_perfect_in_both_norms():
    error = RNG(0).random((8, 8))
    residual = error[..., None] * RNG(1).choice([-1, 1], (8, 8, 3))
    found = scores.agreement(residual, error, ranks=True)
    assert found.pop("Pearson L2") == pytest.approx(
        np.corrcoef(error.flat, error.ravel() ** 2)[0, 1]
    )
    for name, value in found.items():
        assert value == pytest.approx(int(name.startswith(("Pearson", "Spearman"))), abs=1e-9)
    assert scores.agreement(residual, error + 0.5)["UCE L1"] == pytest.approx(0.5)


def test_a_map_follows_edges_if_it_is_large_where_the_image_is_steep():
    place = np.tile(np.linspace(0, 1, 200), (6, 1))
    image = np.stack([place**2] * 3, axis=-1)
    assert scores.follows_edges(image, place) > 0.95 > -0.95 > scores.follows_edges(image, -place)


def test_rotations_find_only_what_breaks_the_symmetry():
    x = RNG(0).random((1, 3, 5, 1))

    def marks_a_corner(image):
        output = image.repeat(2, 1).repeat(2, 2)
        output[:, 0, 0] += 1
        return output

    expected = np.zeros((1, 6, 10, 1))
    expected[:, ::5, ::9] = 0.25 * 0.75  # Each corner is marked in a quarter of the passes.
    np.testing.assert_allclose(rivals.rotation_variance(marks_a_corner, x), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("perturb", "at", "expected"),
    [
        (rivals.noise, "input", (0.2 * 2 * 3) ** 2),
        (rivals.noise, "middle", (0.2 * 3) ** 2),
        (rivals.dropout, "middle", 6**2 * 0.2 / 0.8),
    ],
)
def test_perturbing_a_linear_model_gives_the_variance_that_algebra_does(perturb, at, expected):
    x = np.ones((2, 32, 32, 3), np.float32)
    parts = cupid.split(lambda x: 3 * cupid.tag(2 * x, "middle"), x, at)
    found = rivals.perturbed_variance(perturb, parts, 0.2, x, jax.random.key(0))
    assert found.mean() == pytest.approx(expected, rel=0.03)


def test_bayescaps_loss_is_scipys_density():
    error, scale, shape = RNG(0).uniform([[-2], [0.2], [0.5]], 2.5, (3, 20))
    found = jax.jit(rivals.generalised_gaussian_loss)(error, np.log(scale), shape)
    np.testing.assert_allclose(found, -stats.gennorm.logpdf(error, shape, scale=scale), atol=1e-3)


def test_bayescap_learns_that_bright_images_are_noisier():
    rng, output = RNG(0), np.ones((2, 8, 8, 3), np.float32) * np.reshape([0.2, 0.8], (2, 1, 1, 1))
    batches = ((output, rng.normal(output, output / 10)) for _ in itertools.count())
    cap, schedule = rivals.BayesCap(width=8, blocks=0), generator.Schedule(400, 2, 2, 0.02)
    variables = rivals.train_bayescap(cap, batches, schedule, jax.random.key(0))
    found = jnp.sqrt(rivals.bayescap_variance(cap, variables, output).mean(axis=(1, 2, 3)))
    np.testing.assert_allclose(found, [0.02, 0.08], rtol=0.1)


def test_a_constant_map_is_scored_as_uncorrelated():
    found = scores.agreement(RNG(0).normal(size=(8, 8, 3)), np.ones((8, 8)), ranks=True)
    assert found["Pearson L1"] == found["Spearman L2"] == 0
    assert found["AUSE L1"] > 0


def test_the_verdict_on_table_3_follows_the_figures():
    figures = json.loads((runner.RESULTS / "superres.json").read_bytes())["figures"]
    for pearson, expected in [(1.0, "holds"), (0.0, "does not hold")]:
        for seed in itertools.chain(*figures["cupid"].values()):
            for maps in seed["scores"].values():
                maps["aleatoric"]["Pearson L1"] = pearson
        assert claims.claims(figures)[0].verdict == expected
