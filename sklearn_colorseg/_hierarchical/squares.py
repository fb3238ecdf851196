"""Sample an image by the corners of small squares, to measure which colours are adjacent."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._input.raster import Raster, flatten_valid_mask
from .._input.sampling import Sample, draw_rows
from .._input.space import WorkingSpace
from .._numeric.jit import compiled
from .._numeric.median import compute_median
from .._numeric.ranges import DataRange
from . import constants
from .noise import denoise_samples

# A pixel, the four that are two steps from it in opposite pairs, and the four between.
_CROSS_OFFSETS = np.array(
    [(0, 0), (-2, 0), (2, 0), (0, -2), (0, 2), (-1, 0), (1, 0), (0, -1), (0, 1)]
)
# The sample keeps the first five of those, and the median of all.
_N_LAYERS = 6


class SampledPoints(NamedTuple):
    """Sampled pixels in the working space, with one column for each."""

    raw: np.ndarray
    smooth: np.ndarray
    """The median of a cross around each. Unlike a blur, it creates no colour along an
    edge, and unlike a square median it keeps corners and lines."""
    cross_ends: np.ndarray
    """Shape (n_channels, 4, n): the ends of the cross. A table has none."""
    colors: np.ndarray
    """The raw colours in the model's units, one row for each."""
    weights: np.ndarray
    neighbor_indices: np.ndarray | None
    """The index of the next corner of each point's square. None for a table."""


def choose_square_side(n_pixels: int) -> int:
    """Choose the side of the squares for an image's size."""
    length = math.sqrt(n_pixels)
    return max(1, round(min(max(constants.SIDE_FRACTION * length, constants.MIN_SIDE), length / 8)))


def compute_square_corners(
    raster: Raster,
    weights: np.ndarray | None,
    side: int,
    anchors: np.ndarray,
    anchor_weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat indices of each square's corners, in cyclic order, and their weights."""
    height, width = raster.shape
    square_indices = np.arange(len(anchors))
    y, x = np.divmod(anchors, width)
    row_offsets = _choose_offsets(y, side, height, square_indices & 1) * width
    column_offsets = _choose_offsets(x, side, width, square_indices & 2)
    corners = np.stack(
        [
            anchors,
            anchors + column_offsets,
            anchors + column_offsets + row_offsets,
            anchors + row_offsets,
        ],
        axis=1,
    )
    shares = np.ones(corners.shape)
    shares[:, 1:3] *= width > 1
    shares[:, 2:] *= height > 1
    if raster.valid is not None:
        shares *= raster.valid.take(corners)
    if weights is not None:
        shares *= np.minimum(weights[corners], weights[anchors, None]) / weights[anchors, None]
    # A corner of zero weight may hold NaN, so the anchor replaces it.
    corners = np.where(shares > 0, corners, anchors[:, None])
    return corners, shares * (anchor_weights / (shares @ np.ones(4)))[:, None]


def _choose_offsets(
    coordinates: np.ndarray, side: int, size: int, prefers_negative: np.ndarray
) -> np.ndarray:
    side = min(side, size // 2)
    is_negative = (coordinates + side >= size) | ((prefers_negative > 0) & (coordinates >= side))
    return np.where(is_negative, -side, side)


def sample_squares(
    raster: Raster,
    weights: np.ndarray | None,
    data_range: DataRange,
    sides: tuple[int, ...],
    count: int,
    rng: np.random.Generator,
) -> Sample:
    """Draw squares. A draw holds the corners for each side, once for each layer."""
    anchors, anchor_weights = draw_rows(raster, weights, count, rng)
    squares = [
        compute_square_corners(raster, weights, side, anchors, anchor_weights / len(sides))
        for side in sides
    ]
    corners, corner_weights = (
        np.concatenate(parts, axis=1) for parts in zip(*squares, strict=True)
    )
    crosses, smooth = read_crosses(raster, corners.ravel(), data_range)
    colors = crosses.colors
    features = np.moveaxis(crosses.features, 0, 2)

    def stack_layers(values: np.ndarray, smooth: np.ndarray) -> np.ndarray:
        shape = (*corners.shape, values.shape[-1])
        return np.concatenate(
            [layer.reshape(shape) for layer in (*values[: _N_LAYERS - 1], smooth)], 1
        )

    layer_weights = np.zeros((len(corners), _N_LAYERS * corners.shape[1]))
    layer_weights[:, : corners.shape[1]] = corner_weights
    features = np.moveaxis(stack_layers(features, compute_median(list(features))), 2, 0)
    return replace(
        crosses, colors=stack_layers(colors, smooth), features=features, weights=layer_weights
    )


def read_crosses(
    raster: Raster, centers: np.ndarray, data_range: DataRange
) -> tuple[Sample, np.ndarray]:
    """Return the crosses at flat indices `centers`, a draw per offset, and denoised colours."""

    def read_offsets(offsets: np.ndarray) -> Sample:
        indices = np.empty((len(offsets), len(centers)), np.int64)
        valid = flatten_valid_mask(raster.valid)
        offsets = np.ascontiguousarray(offsets)
        _compute_cross_indices(centers, *raster.shape, valid, offsets, indices)
        return Sample.from_raster(raster.take(indices.ravel()), np.empty(indices.shape), data_range)

    crosses = read_offsets(_CROSS_OFFSETS)
    medians = compute_median(list(crosses.colors))
    return crosses, denoise_samples(
        crosses.colors, medians, lambda offsets: read_offsets(offsets).colors
    )


@compiled
def _compute_cross_indices(
    centers: np.ndarray,
    height: int,
    width: int,
    valid: np.ndarray,
    offsets: np.ndarray,
    crosses: np.ndarray,
) -> None:
    """Write the flat index at each offset, or the centre's if it is masked or out of bounds."""
    for i in range(len(centers)):
        y, x = divmod(centers[i], width)
        for offset_index in range(len(offsets)):
            v, u = y + offsets[offset_index, 0], x + offsets[offset_index, 1]
            is_valid = (
                0 <= v < height and 0 <= u < width and (not len(valid) or valid[v * width + u])
            )
            crosses[offset_index, i] = v * width + u if is_valid else centers[i]


def read_points(sample: Sample, space: WorkingSpace, side_index: int) -> SampledPoints:
    """Convert the squares of one side, or the rows of a table."""
    n_sides = sample.weights.shape[1] // (4 * _N_LAYERS)
    if not n_sides:
        points = space.to_points(sample.table(space.data_range))
        cross_ends = np.empty((len(points), 0, len(sample)), np.float32)
        return SampledPoints(
            points, points, cross_ends, sample.colors[:, 0], sample.weights[:, 0], None
        )
    members = np.arange(sample.weights.shape[1]).reshape(_N_LAYERS, n_sides, 4)[:, side_index]
    sample = sample.members(members.ravel()) if n_sides > 1 else sample
    points = space.to_points(sample.table(space.data_range))
    corners = np.arange(4 * len(sample))
    # Moving the four corners of a square as one item is several times faster.
    squares = points.view(np.complex128).reshape(len(points), -1, _N_LAYERS).transpose(2, 0, 1)
    layers = np.ascontiguousarray(squares).view(np.float32)
    return SampledPoints(
        layers[0],
        layers[-1],
        layers[1:-1].transpose(1, 0, 2),
        sample.colors[:, :4].reshape(len(corners), -1),
        sample.weights[:, :4].ravel() * n_sides,
        corners & ~3 | (corners + 1) & 3,
    )
