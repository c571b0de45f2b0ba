"""Which rows may take up a checkpoint, when a loader gives other ones at each pass."""

import numpy as np
import pytest

from uq_jax.hardware.devices import Devices
from uq_jax.rows.loaders import Form, Reader
from uq_jax.storage.resuming import Checkpoint

RNG = np.random.default_rng(0)
LABELS = RNG.integers(3, size=600)
IMAGES = RNG.normal(size=(3, 8, 8))[LABELS] + RNG.normal(size=(600, 8, 8))

AUGMENTATIONS = {
    "noise": lambda x, y, rng: (x + 0.3 * rng.normal(size=x.shape), y),
    "flips": lambda x, y, rng: (np.where(rng.random((len(x), 1, 1)) < 0.5, x, x[..., ::-1]), y),
    "scale": lambda x, y, rng: (x * rng.uniform(0.8, 1.2), y),
    "dropped rows": lambda x, y, rng: (x[1:], y[1:]),
}


class Loader:
    def __init__(self, augmentation, x=IMAGES, y=LABELS, seed=0):
        self.augment, self.x, self.y = AUGMENTATIONS[augmentation], x, y
        self.rng = np.random.default_rng(seed)

    def __iter__(self):
        for some in np.split(self.rng.permutation(600), 6):
            yield self.augment(self.x[some], self.y[some], self.rng)


def opened(folder, loader):
    reader = Reader("x", (loader, None), Form(("x", "y")), lambda batch, _: batch)
    list(reader)
    checkpoint = Checkpoint(folder, 1, "demo", Devices())
    return checkpoint, checkpoint.open("call", reader.digest, [reader])


def interrupted(folder, loader):
    checkpoint, saved = opened(folder, loader)
    assert not saved
    checkpoint.save({"step": 7})
    return checkpoint


@pytest.mark.parametrize("augmentation", AUGMENTATIONS)
def test_the_same_data_resumes_and_other_data_is_refused(tmp_path, augmentation):
    interrupted(tmp_path, Loader(augmentation))
    for seed in range(1, 6):
        with pytest.warns(UserWarning, match="Resuming"):
            assert opened(tmp_path, Loader(augmentation, seed=seed))[1]["step"] == 7
    permuted = np.random.default_rng(1).permutation(LABELS)
    for other in ({"y": permuted}, {"y": (LABELS + 1) % 3}, {"x": 255 * IMAGES}):
        with pytest.raises(ValueError, match="other data"):
            opened(tmp_path, Loader(augmentation, seed=1, **other))


def test_one_changed_label_is_found_among_augmented_inputs(tmp_path):
    interrupted(tmp_path, Loader("noise"))
    with pytest.raises(ValueError, match="other data"):
        opened(tmp_path, Loader("noise", y=np.r_[(LABELS[0] + 1) % 3, LABELS[1:]], seed=1))


def test_a_finished_fit_returns_only_for_the_very_same_rows(tmp_path):
    interrupted(tmp_path, Loader("noise")).finish()
    assert opened(tmp_path, Loader("noise"))[1]["step"] == 7
    with pytest.warns(UserWarning, match="starts afresh"):
        checkpoint, saved = opened(tmp_path, Loader("noise", seed=1))
    assert not saved

    checkpoint.save({"step": 1})
    with pytest.warns(UserWarning, match="Resuming"):
        assert opened(tmp_path, Loader("noise", seed=2))[1]["step"] == 1
