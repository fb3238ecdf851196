"""Alpha: as a pixel's weight, and as a channel of the palette.

A palette with alpha is learned from rasters whose last colour channel is alpha.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._input.raster import Raster, is_alpha_at_least
from .._input.space import WorkingSpace
from .._numeric.planes import allocate_aligned
from .._numeric.ranges import get_full_scale, round_to
from .._validation import ParameterError, ParameterName


def get_alpha(raster: Raster) -> np.ndarray | None:
    """Return a view of a raster's ``(h, w)`` alpha, if it has any."""
    return raster.data[..., -1] if raster.data.shape[2] > raster.n_colors else None


def normalize_alpha(alpha: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Scale the alpha of an image of `dtype` to the range 0 to 1. NaN becomes 0."""
    fractions = alpha.astype(np.float32) / np.float32(get_full_scale(dtype))
    return np.fmin(np.fmax(fractions, 0), 1) if dtype.kind != "u" else fractions


def is_translucent(raster: Raster, rows: slice = slice(None)) -> np.ndarray:
    """Return a mask of the valid pixels in `rows` that are not opaque."""
    if get_alpha(raster) is None:
        return np.zeros(raster.data[rows].shape[:2], bool)
    flags = ~is_alpha_at_least(raster.data[rows], get_full_scale(raster.dtype))
    return flags if raster.valid is None else flags & raster.valid[rows]


def weight_by_alpha(raster: Raster, weights: np.ndarray | None = None) -> np.ndarray | None:
    """Return the flat `weights` multiplied by each pixel's normalized alpha."""
    alpha = get_alpha(raster)
    if alpha is None or not is_translucent(raster).any():
        return weights
    fractions = normalize_alpha(alpha, raster.dtype).ravel()
    return fractions if weights is None else fractions * weights


@dataclass(frozen=True, eq=False)
class AlphaSpace(WorkingSpace):
    """Colours composited over middle grey, then their transparency, and then any features.

    A squared distance here is the mean of the squared errors over black and over white.
    Opaque colours have a transparency of exactly zero, and their coordinates in `opaque`.
    """

    opaque: WorkingSpace
    """The space of the colours without alpha."""
    transparent_point: np.ndarray
    """The coordinates of every transparent pixel: middle grey and full transparency."""

    @classmethod
    def from_opaque(cls, opaque: WorkingSpace) -> AlphaSpace:
        if opaque.data_range.span is None or not opaque.n_colors:
            raise ParameterError(
                ParameterName("quantize_alpha"),
                " needs colours from black to white: unsigned integers, or floats to 1 or 255, "
                "that PerPixel has not replaced. Disable it to pass alpha through unchanged.",
            )
        extremes = np.array([[0], [opaque.white]]).repeat(opaque.n_colors, axis=1)
        black, white = opaque.from_colors(extremes).T
        transparent_point = np.append((black + white) / 2, np.linalg.norm(white - black) / 2)
        offsets = np.append(opaque.offsets, 0)
        channel_counts = opaque.n_colors + 1, opaque.n_channels + 1
        return cls(
            opaque.data_range,
            opaque.name,
            *channel_counts,
            offsets,
            opaque.scale,
            opaque,
            transparent_point[:, None],
        )

    @property
    def alpha_plane(self) -> int:
        return self.opaque.n_colors

    def drop_features(self) -> AlphaSpace:
        return replace(self, n_channels=self.n_colors, opaque=self.opaque.drop_features())

    def to_planes(self, raster: Raster, start: int = 0, stop: int | None = None) -> np.ndarray:
        raster = replace(raster, n_colors=self.alpha_plane)
        alpha_index = self.alpha_plane
        opaque_planes = self.opaque.to_planes(raster, start, stop)
        planes = allocate_aligned(self.n_planes, opaque_planes.shape[1])
        planes[:alpha_index] = opaque_planes[:alpha_index]
        planes[alpha_index + 1 : self.n_channels] = opaque_planes[alpha_index : self.n_channels - 1]
        if get_alpha(raster) is not None:
            fractions = normalize_alpha(raster.rows[start:stop, -1], raster.dtype)
            planes[:, : len(fractions)] *= fractions
            planes[: alpha_index + 1, : len(fractions)] += self.transparent_point * (1 - fractions)
        return planes

    def to_colors(self, points: np.ndarray) -> np.ndarray:
        alpha_index = self.alpha_plane
        full_scale = get_full_scale(self.data_range.dtype)
        dtype = self.data_range.dtype
        fractions = (1 - points[alpha_index] / self.transparent_point[alpha_index]).clip(1e-6, 1)
        alpha = round_to(np.where(fractions > 1e-6, fractions * full_scale, 0), dtype)
        premultiplied = points[:alpha_index] - self.transparent_point[:alpha_index] * (
            1 - fractions
        )
        colors = self.opaque.drop_features().to_colors(premultiplied / fractions)
        colors = np.where((fractions < 1)[:, None], colors.clip(0, self.white), colors)
        return np.column_stack([colors * (alpha > 0)[:, None], alpha]).astype(dtype)
