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
        points = self.space.to_points(strip if self.gains is None else self._apply_gains(strip))
        logits = self.network.apply(points)
        memberships = 1 + (logits - logits.max(axis=0)).clip(-40) / 1024
        for _ in range(10):  # The weights were fitted to this approximation of the exponential.
            memberships *= memberships
        shades = (self.shades[:, :1] + transform(self.shades[:, 1:], points)).clip(0, 1)
        values = np.vstack([memberships / memberships.sum(axis=0), shades])
        # Those versions rounded so that the sums over a tent fit in 31 bits.
        level_count = min(2**15 - 1, (2**31 - 1) // (2 * (self.radius + 1) ** 4))
        values = np.rint(values * level_count) * (~strip.is_masked / np.float32(level_count))
        scores = self.biases[:, None] + transform(self.weights[:, 0], values)
        for weights, radius in zip(self.weights.swapaxes(0, 1)[1:], self.radii, strict=True):
            # Only differences between classes count, so the first row can carry the divisor.
            planes = transform(weights - weights[0], values)
            planes[0] = values[: len(logits)].sum(axis=0)
            sums = _filter_tent(planes.reshape(-1, *strip.shape), radius).reshape(planes.shape)
            scores[1:] += sums[1:] / sums[0].clip(1e-8)
        scores = scores[
            :, (rows.start - top) * raster.shape[1] : (rows.stop - top) * raster.shape[1]
        ]
        return np.pad(scores, [(0, 0), (0, SIMD_WIDTH)])

    def _apply_gains(self, strip: Raster) -> Raster:
        """Convert the range first. A model of greys can be sensitive to the order of rounding."""
        data_range = self.space.data_range
        gains = np.asarray(self.gains, np.float32)
        factor = data_range.get_factor(strip.data_range)
        colors = (strip.colors * factor).astype(np.float32)
        if factor != 1 and data_range.dtype.kind != "f":
            snap = np.float32(8 * (self.space.white + 1))
            colors = colors + snap - snap
        features = strip.features
        features = None if features is None else features * np.float32(factor * gains.mean())
        return Raster((colors * gains)[:, None], len(gains), data_range, features=features)


def _filter_tent(planes: np.ndarray, radius: int) -> np.ndarray:
    """Filter with a box of boxes. The padding keeps what the first box spreads past the edges."""
    planes = np.pad(planes, [(0, 0), (radius, radius), (radius, radius)])
    for origin in (0, -(radius % 2)):
        planes = uniform_filter(planes, radius + 1, mode="constant", origin=origin, axes=(1, 2))
    return planes[:, radius:-radius, radius:-radius]
