"""Grids of bins, and the exact histogram of every pixel."""

from dataclasses import dataclass

import numpy as np

from .._input.raster import Raster
from .._input.space import WorkingSpace
from .._numeric.conversions import SPACES
from .._numeric.moments import Moments, compute_class_moments, transform
from .._numeric.threads import map_on_threads, split_rows
from .._validation import ParameterError, ParameterName
from ..histogram import CompactHistogram

_MAX_CLIPPED_FRACTION = 0.01


@dataclass(frozen=True, eq=False)
class Grid:
    """A linear map from the working space to integer bins."""

    matrix: np.ndarray
    inverse: np.ndarray
    """The map from bin coordinates back to the working space."""
    dtype: type

    @property
    def limit(self) -> int:
        """The maximum absolute bin coordinate. Larger ones are clipped to it."""
        return int(min(np.iinfo(self.dtype).max, 2**20 - 2))

    def quantize(self, points: np.ndarray) -> np.ndarray:
        """Return one row of coordinates for each column of `points`."""
        coordinates = np.nan_to_num(transform(self.matrix, points))
        return np.rint(coordinates).clip(-self.limit, self.limit).T.astype(self.dtype)

    def compute_centers(self, bins: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """Return a point in each bin, with the median of `reference` on ignored axes."""
        centers = transform(self.inverse, bins.T.astype(np.float32))
        if len(self.matrix) < len(reference):
            median = np.median(
                reference[:, :: 1 + reference.shape[1] // 256], axis=1, keepdims=True
            )
            centers += median - transform(self.inverse @ self.matrix, median)
        return centers


def make_exact_grid(space: WorkingSpace, bin_width: float) -> Grid:
    """Make bins of a width in 8-bit levels, Lab units, or an unbounded input's units."""
    if space.name is not None:
        level_size = SPACES[space.name].white / 100
    else:
        level_size = space.data_range.span / 255 if space.data_range.span and space.n_colors else 1
    fits_int16 = (
        space.data_range.span is not None
        and space.n_channels == space.n_colors
        and bin_width >= 0.02
    )
    matrix = np.eye(space.n_channels) / (level_size * bin_width)
    return Grid(matrix, np.linalg.inv(matrix), np.int16 if fits_int16 else np.int32)


def check_bin_range(grid: Grid, histogram: CompactHistogram, bin_width: float) -> None:
    """Raise a ParameterError if over `_MAX_CLIPPED_FRACTION` of the pixels are clipped."""
    is_clipped = (np.abs(histogram.colors) >= grid.limit).any(axis=1)
    if histogram.counts[is_clipped].sum() > _MAX_CLIPPED_FRACTION * histogram.counts.sum():
        raise ParameterError(
            ParameterName("bin_width"),
            f"={bin_width:g} is too narrow for these values, which lie over {grid.limit:,} bins "
            "from zero. Raise it, shift or scale the values, or mask those that are missing.",
        )


def quantize_strip(grid: Grid, space: WorkingSpace, raster: Raster, rows: slice) -> np.ndarray:
    start = rows.start * raster.shape[1]
    stop = rows.stop * raster.shape[1]
    with np.errstate(invalid="ignore", over="ignore"):  # Masked pixels may hold anything.
        return grid.quantize(
            space.to_planes(raster, start, stop)[: space.n_channels, : stop - start]
        )


def compute_exact_histogram(
    grid: Grid, space: WorkingSpace, raster: Raster, weights: np.ndarray | None, n_jobs: int | None
) -> CompactHistogram:
    """Count every training pixel."""
    if raster.train_rows is not None and len(raster.train_rows):
        raster, weights = (
            raster.take(raster.train_rows),
            None if weights is None else weights[raster.train_rows],
        )

    def count_strip(rows: slice) -> CompactHistogram:
        selection = slice(None) if raster.valid is None else raster.valid[rows].ravel()
        strip_weights = (
            None if weights is None else weights.reshape(raster.shape)[rows].ravel()[selection]
        )
        return CompactHistogram.from_table(
            quantize_strip(grid, space, raster, rows)[selection], strip_weights
        )

    parts = map_on_threads(count_strip, split_rows(*raster.shape), n_jobs)
    return CompactHistogram.from_table(
        np.concatenate([part.colors for part in parts]),
        np.concatenate([part.counts for part in parts]),
    )


def compute_kernel_moments(histogram: CompactHistogram, kernel_of_bin: np.ndarray) -> Moments:
    """Return each peak kernel's population, mass centre and covariance, in bins."""
    in_kernel = kernel_of_bin >= 0
    bins = histogram.colors[in_kernel].T
    counts = histogram.counts[in_kernel]
    return compute_class_moments(bins, kernel_of_bin[in_kernel], counts, kernel_of_bin.max() + 1)
