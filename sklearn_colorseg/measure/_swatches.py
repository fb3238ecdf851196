"""Choose a few colours of a sample that are typical of it, and that are not blends along edges."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from .._input.raster import Raster
from .._input.space import convert_rgb8
from .._numeric.ranges import to_rgb8

_TYPICAL_DISTANCE, _MIN_TYPICAL_SHARE = 20, 0.6
"""A swatch is typical if this share of its pixels lies within this CIELAB distance."""
_MODE_RADII = (6, 40)
"""The wide one chooses the middle of a gradient, which has no narrow mode."""
_MAX_CANDIDATES, _MAX_ASSIGNED_COUNT = 256, 8192
_BLEND_STEP = 12
"""In 8-bit levels. A blend is this far from the pixels on each side of it, and between them."""


class ColorSample(NamedTuple):
    colors: np.ndarray
    """Rows of 8-bit RGB."""
    points: np.ndarray
    """The same in CIELAB."""
    weights: np.ndarray
    is_blend: np.ndarray

    @classmethod
    def from_raster(cls, raster: Raster, pixel_indices: np.ndarray) -> ColorSample:
        def read_colors(offset: int) -> np.ndarray:
            table = raster.take((pixel_indices + offset).clip(0, raster.size - 1))
            return to_rgb8(table.colors, raster.data_range)

        colors = read_colors(0)
        is_blend = np.zeros(len(colors), bool)
        for offset in (1, 2, raster.shape[1], 2 * raster.shape[1]):
            before = np.subtract(colors, read_colors(-offset), dtype=np.float32)
            after = np.subtract(read_colors(offset), colors, dtype=np.float32)
            is_blend |= np.einsum("ij,ij->i", before, after) > 3 * _BLEND_STEP**2
        weights = np.full(len(colors), raster.n_valid / max(len(colors), 1))
        return cls(colors, convert_rgb8(colors, "lab"), weights, is_blend)

    def take(self, indices: np.ndarray) -> ColorSample:
        return ColorSample(*(field[indices] for field in self))

    def find_nearest(self, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each colour's nearest of some centres, and whether that is typical of it."""
        distances = cdist(self.points, centers)
        nearest = distances.argmin(axis=1)
        return nearest, distances[np.arange(len(nearest)), nearest] < _TYPICAL_DISTANCE


def choose_swatches(
    sample: ColorSample, labels: np.ndarray, paper: np.ndarray, is_graphic: bool, max_count: int
) -> list[int]:
    """Return the index of a colour for each class, and of more where one is not typical.

    `paper` is the CIELAB colour that most of the image has. Only in a graphic is a class of blends
    left out: in a photograph it is a fine texture.
    """
    labels = np.unique(labels, return_inverse=True)[1]
    classes = [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]
    indices = np.array([_choose_swatch(sample, members, paper) for members in classes])
    is_edge = np.bincount(labels, sample.is_blend - 0.5) > 0
    is_edge &= _find_tints(sample.points[indices] - paper) & is_graphic
    swatches = list({tuple(sample.colors[index]): index for index in indices[~is_edge]}.values())
    rows = np.arange(0, len(labels), 1 + len(labels) // _MAX_ASSIGNED_COUNT)
    coarse = sample.take(rows)
    while len(swatches) > max_count:  # Drop the one whose pixels the others show best.
        centers = sample.points[swatches]
        counts = np.bincount(coarse.find_nearest(centers)[0], coarse.weights, len(centers))
        del swatches[np.argmin(counts * np.sort(cdist(centers, centers))[:, 1] ** 2)]
    weights = coarse.weights * (~coarse.is_blend & ~is_edge[labels[rows]])
    for _ in range(2 * min(max_count, len(rows))):
        nearest, is_near = coarse.find_nearest(sample.points[swatches])
        deficits = np.bincount(nearest, weights * (_MIN_TYPICAL_SHARE - is_near))
        if deficits.max() <= 0:
            break
        is_member = nearest == deficits.argmax()
        if len(swatches) < max_count:
            swatches.append(_choose_swatch(sample, rows[is_member & ~is_near], paper))
        else:
            swatches[deficits.argmax()] = _choose_swatch(sample, rows[is_member], paper)
            weights = weights * ~is_member
    return swatches


def _find_tints(offsets: np.ndarray) -> np.ndarray:
    """Flag each colour that lies between the paper and another, given their offsets from it."""
    products = offsets @ offsets.T
    squares = products.diagonal()
    residuals = squares[:, None] - products.clip(0) ** 2 / squares.clip(1)
    return np.asarray(
        ((residuals < _TYPICAL_DISTANCE**2) & (squares[:, None] < squares)).any(axis=1)
    )


def _choose_swatch(sample: ColorSample, members: np.ndarray, paper: np.ndarray) -> int:
    """Return the most frequent of the members' typical colours. A mean would be a blend."""
    members = members if sample.is_blend[members].all() else members[~sample.is_blend[members]]
    members = members[:: 1 + len(members) // _MAX_CANDIDATES]
    points, weights = sample.points[members], sample.weights[members]
    squares = cdist(points, points, "sqeuclidean")
    near_weights = (squares < _TYPICAL_DISTANCE**2) @ weights
    is_typical = near_weights >= min(_MIN_TYPICAL_SHARE * weights.sum(), near_weights.max())
    scores = np.prod([(r**2 - squares).clip(0) @ weights for r in _MODE_RADII], axis=0)
    # A thin ink is further from the paper than the middles of its strokes mostly are.
    contrasts = np.square(points - paper).sum(axis=1) + _TYPICAL_DISTANCE**2
    return int(members[np.argmax(scores * is_typical * contrasts**2)])
