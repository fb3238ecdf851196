"""The published method: a histogram's peak kernels, and one decision for each of its bins."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from .._input.files import map_rasters
from .._input.raster import Raster
from .._input.space import WorkingSpace
from .._numeric.moments import compute_class_moments, compute_mean_colors
from .._numeric.ranges import round_to
from .._validation import ParameterError, ParameterName
from ..histogram import CompactHistogram, PeakTree, peak_tree, ring_weights
from .binning import Grid, check_bin_range, make_exact_grid
from .color_rule import ColorDistance, ColorRule, assign_bins_to_kernels, index_pixels
from .settings import MAX_CLASSES, Settings
from .squares import SampledPoints


class Peaks(NamedTuple):
    """The result of the paper's training step."""

    grid: Grid
    histogram: CompactHistogram
    tree: PeakTree
    kernels: np.ndarray
    """In the order of ``tree.kernel_ranges``."""


def train_paper_model(
    histogram: CompactHistogram,
    points: SampledPoints,
    rasters: Sequence[Raster],
    space: WorkingSpace,
    settings: Settings,
) -> tuple[Peaks, ColorRule]:
    """Make a class of each peak kernel of an exact histogram."""
    assert settings.bin_width
    peaks = find_peaks(make_exact_grid(space, settings.bin_width), histogram, settings)
    distance = make_color_distance(peaks, peaks.tree.bins_within(peaks.kernels), space, settings)
    labels = classify_bins(peaks, distance, rasters, space, settings)
    return peaks, make_color_rule(peaks, labels, distance, points, space)


def find_peaks(grid: Grid, histogram: CompactHistogram, settings: Settings) -> Peaks:
    if settings.bin_width:
        check_bin_range(grid, histogram, settings.bin_width)
    tree = peak_tree(histogram.colors, histogram.counts)
    kernels = tree.kernels(settings.min_peak_share)
    if len(kernels) > MAX_CLASSES:
        if not settings.merges_or_splits:
            share_name = ParameterName("min_peak_share")
            count_name = ParameterName("n_clusters")
            message = f"={settings.min_peak_share} gives {len(kernels)} classes, and the limit is "
            raise ParameterError(
                share_name,
                message,
                f"{MAX_CLASSES}. Raise ",
                share_name,
                ", or set ",
                count_name,
                ".",
            )
        kernels = kernels[np.argsort(-tree.populations[kernels], kind="stable")[:MAX_CLASSES]]
    return Peaks(grid, histogram, tree, tree.kernel_ranges(kernels)[0])


def make_color_distance(
    peaks: Peaks, kernel_of_bin: np.ndarray, space: WorkingSpace, settings: Settings
) -> ColorDistance:
    diagonal = None
    if settings.bin_width and space.name is None and space.data_range.span and space.n_colors:
        diagonal = 255 / settings.bin_width * np.sqrt(space.n_channels)
    return ColorDistance.from_kernels(
        peaks.histogram, kernel_of_bin, settings.is_euclidean, diagonal
    )


def classify_bins(
    peaks: Peaks,
    distance: ColorDistance,
    rasters: Sequence[Raster],
    space: WorkingSpace,
    settings: Settings,
) -> np.ndarray:
    """Assign each bin a peak kernel. `rasters` provide the neighbourhood statistics."""
    grid, histogram, tree, kernels = peaks
    theta = settings.spatial_weight or 0.0
    spatial_rasters = rasters if theta and len(kernels) > 1 else ()
    bin_images = map_rasters(
        partial(index_pixels, grid, histogram, space, n_jobs=settings.n_jobs), spatial_rasters
    )
    window = ring_weights(settings.radius, settings.neighborhood)
    return assign_bins_to_kernels(histogram, tree, kernels, distance, theta, window, bin_images)


def make_color_rule(
    peaks: Peaks,
    labels: np.ndarray,
    distance: ColorDistance,
    points: SampledPoints,
    space: WorkingSpace,
) -> ColorRule:
    """Build a ColorRule from the bins' `labels`. `distance` measures to each class."""
    grid, histogram, _, _ = peaks
    n_classes = int(labels.max()) + 1
    bin_centers = grid.compute_centers(histogram.colors, points.smooth)
    centers = compute_class_moments(bin_centers, labels, histogram.counts, n_classes).means.T
    if space.n_colors:
        palette = space.to_colors(centers)[:, : points.colors.shape[1]]
    else:
        bins = histogram.index(grid.quantize(points.raw))
        means = compute_mean_colors(
            points.colors, labels[bins], points.weights * (bins >= 0), n_classes
        )
        palette = round_to(means, space.data_range.dtype)
    class_of_kernel = np.arange(n_classes)
    return ColorRule(space, palette, centers, grid, histogram, labels, distance, class_of_kernel)
