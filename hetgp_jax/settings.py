"""The settings of one call of `fit`, once they are checked."""

from typing import NamedTuple, Self

from hetgp_jax.pure import presets
from hetgp_jax.pure.presets import Preset
from uq_jax.hardware.devices import Devices
from uq_jax.storage.resuming import Checkpoint


class Settings(NamedTuple):
    """All that `fit` was told but the rows. `seed` comes from its key, and decides every draw."""

    preset: Preset
    seed: int
    cache_bytes: int
    devices: Devices
    checkpoint: Checkpoint
    progress: bool

    def sized(self, rows: int, columns: int, outputs: int) -> Self:
        """With the preset's inducing points chosen for such a table."""
        return self._replace(preset=presets.sized(self.preset, rows, columns, outputs))
