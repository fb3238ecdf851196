"""The default method's histogram: the sampled colours in whitened, smoothed bins."""

from typing import NamedTuple

import numpy as np

from .._numeric.jit import compiled
from .._numeric.moments import compute_class_moments
from .._numeric.rows import deduplicate_columns
from ..histogram import CompactHistogram
from . import constants
from .binning import Grid

_KEY_BITS = 21


class Cells(NamedTuple):
    """The occupied cells of a grid, and the points in them."""

    bins: np.ndarray
    means: np.ndarray
    """With one column for each cell."""
    weights: np.ndarray
    cell_of_point: np.ndarray


def aggregate_cells(whitened: np.ndarray, weights: np.ndarray) -> Cells:
    """Aggregate the points by grid cell, which reduces the input size of later stages."""
    bins = np.rint(whitened / np.float32(constants.BIN_WIDTH)).astype(np.int32)
    cell_indices = np.empty(len(weights), np.int32)
    n_cells = deduplicate_columns(bins, cell_indices)
    cell_of_point = cell_indices.astype(np.intp)
    totals, means, _ = compute_class_moments(whitened, cell_of_point, weights, n_cells)
    return Cells(
        bins[:, :n_cells].T, np.ascontiguousarray(means.T, np.float32), totals, cell_of_point
    )


def compute_smoothed_histogram(
    whitening: np.ndarray, cells: Cells
) -> tuple[Grid, CompactHistogram]:
    """Estimate the density in the occupied bins, along the first three axes.

    With more axes, a bin would have thousands of neighbours and nearly all be empty.
    """
    bins = cells.bins[:, :3]
    is_used = cells.weights > 0
    shifts = _KEY_BITS * np.arange(2, 2 - bins.shape[1], -1)
    keys = ((bins[is_used] + 2 ** (_KEY_BITS - 1)).astype(np.int64) << shifts).sum(axis=1)
    keys, first_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
    counts = np.bincount(inverse, cells.weights[is_used])
    density = np.zeros(len(keys))
    _smooth_counts(keys, counts, density)
    width = constants.BIN_WIDTH
    grid = Grid(whitening[:3] / width, np.linalg.pinv(whitening)[:, :3] * width, np.int32)
    return grid, CompactHistogram(
        bins[is_used][first_indices], density * (counts.sum() / density.sum())
    )


@compiled
def _smooth_counts(keys: np.ndarray, counts: np.ndarray, density: np.ndarray) -> None:
    """Convolve `counts` with weights 1, 2, 1 along every axis, at the occupied bins."""
    for first in range(-1, 2):
        for second in range(-1, 2):
            offset = (first << 2 * _KEY_BITS) + (second << _KEY_BITS)
            weight, start = (2 - abs(first)) * (2 - abs(second)), 0
            for i in range(len(keys)):
                center_key = keys[i] + offset
                while start < len(keys) and keys[start] < center_key - 1:
                    start += 1
                for other in range(start, min(start + 3, len(keys))):
                    density[i] += counts[other] * weight * max(2 - abs(keys[other] - center_key), 0)
