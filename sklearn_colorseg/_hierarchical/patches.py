"""A bounded, random set of whole patches of the images seen so far.

The paper's decision needs neighbours once the peak kernels are final. When the input
arrives in batches that cannot be read again, these patches replace it.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._input.raster import Raster

_PATCH_SIDE = 256
_MAX_PIXELS = 2**21


@dataclass(frozen=True, eq=False)
class Patches:
    """A reservoir of the patches with the smallest random keys. ``+`` is commutative."""

    keys: tuple[float, ...]
    rasters: tuple[Raster, ...]

    @classmethod
    def from_raster(cls, raster: Raster, rng: np.random.Generator) -> Patches:
        height, width = raster.shape
        if max(height, width) <= _PATCH_SIDE:  # The caller may reuse its array for the next tile.
            raster = replace(raster, data=raster.data.copy(), train_rows=None)
        slices = [
            np.s_[top : top + _PATCH_SIDE, left : left + _PATCH_SIDE]
            for top in range(0, height, _PATCH_SIDE)
            for left in range(0, width, _PATCH_SIDE)
        ]
        keys = rng.random(len(slices))
        selected = np.argsort(keys)[: 4 * _MAX_PIXELS // _PATCH_SIDE**2]
        return cls((), ()) + cls(
            tuple(keys[selected]), tuple(raster.crop(slices[i]) for i in selected)
        )

    def __add__(self, other: Patches) -> Patches:
        keys = self.keys + other.keys
        rasters = self.rasters + other.rasters
        order = np.argsort(keys)
        order = order[np.cumsum([rasters[i].size for i in order]) <= _MAX_PIXELS]
        return Patches(tuple(keys[i] for i in order), tuple(rasters[i] for i in order))
