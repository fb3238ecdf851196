"""The rule of versions 1 and 2: each class weighs colour memberships and their means in tents."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.ndimage import uniform_filter

from .._classifier.network import Network
from .._classifier.rule import StripScorer
from .._input.raster import Raster
from .._input.source import ImageSource
from .._input.space import WorkingSpace
from .._numeric.moments import transform
from .._numeric.simd import SIMD_WIDTH
from .gains import LightModel

MAX_WINDOW_RADIUS = 50


@dataclass(frozen=True, eq=False)
class WindowRule:
    space: WorkingSpace
    network: Network
    shades: np.ndarray
    """Each row is a bias and weights: an axis of colour, which is clipped to run from 0 to 1."""
    radii: tuple[int, ...]
    biases: np.ndarray
    weights: np.ndarray
    """Shape (n_classes, 1 + n_windows, n_classes + n_shades): for the pixel, then each window."""
    light: LightModel | None
    gains: np.ndarray | None = None
    """Those of the image that is being labelled."""

    @property
    def radius(self) -> int:
        return max(self.radii, default=0)

    @property
    def min_strip_height(self) -> int:
        return 1 + 8 * self.radius

    def bind(self, image: ImageSource, is_table: bool) -> Self:
        if is_table:  # Each row is the middle of a flat surface.
            return replace(self, radii=(), weights=self.weights.sum(axis=1, keepdims=True))
        if self.light is None:
            return self
        scale = self.space.data_range.get_factor(image.data_range) / self.space.white
        return replace(self, gains=self.light.estimate_gains(image.sample_grid(), scale))

    def create_scorer(self, raster: Raster, n_jobs: int | None) -> StripScorer:
        return partial(self._score_strip, raster)

    def _score_strip(self, raster: Raster, rows: slice) -> np.ndarray:
        top = max(rows.start - self.radius, 0)
        strip = raster.crop(np.s_[top : rows.stop + self.radius, :])
        if self.gains is not None:
            colors = strip.data[..., : strip.n_colors] * np.float32(self.gains)
            features = (
                None if strip.features is None else strip.features * self.gains.mean(dtype="f4")
            )
            strip = replace(strip, data=colors, n_colors=len(self.gains), features=features)
        points = self.space.to_points(strip)
        logits = self.network.apply(points)
        # The weights were fitted to this approximation of the exponential.
        memberships = np.exp(1024 * np.log1p((logits - logits.max(axis=0)).clip(-40) / 1024))
        shades = (self.shades[:, :1] + transform(self.shades[:, 1:], points)).clip(0, 1)
        values = np.vstack([memberships / memberships.sum(axis=0), shades])
        is_valid = ~strip.is_masked
        scores = self.biases[:, None] + transform(self.weights[:, 0], values)
        for weights, radius in zip(self.weights.swapaxes(0, 1)[1:], self.radii, strict=True):
            # Only differences between classes count, so the first row can carry the validity.
            planes = transform(weights - weights[0], values) * is_valid
            planes[0] = is_valid
            sums = _filter_tent(planes.reshape(-1, *strip.shape), radius).reshape(planes.shape)
            scores[1:] += sums[1:] / sums[0].clip(1e-8)
        scores = scores[
            :, (rows.start - top) * raster.shape[1] : (rows.stop - top) * raster.shape[1]
        ]
        return np.pad(scores, [(0, 0), (0, SIMD_WIDTH)])


def _filter_tent(planes: np.ndarray, radius: int) -> np.ndarray:
    """Filter with a box of boxes. The padding keeps what the first box spreads past the edges."""
    planes = np.pad(planes, [(0, 0), (radius, radius), (radius, radius)])
    for origin in (0, -(radius % 2)):
        planes = uniform_filter(planes, radius + 1, mode="constant", origin=origin, axes=(1, 2))
    return planes[:, radius:-radius, radius:-radius]
