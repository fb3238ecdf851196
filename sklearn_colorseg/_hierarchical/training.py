"""Train the default method's decision rule from a sample."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._input.raster import Raster
from .._input.space import WorkingSpace
from .._numeric.moments import compute_class_moments, compute_mean_colors, compute_norms
from .._numeric.nearest import find_nearest_centers
from .._numeric.ranges import round_to
from ..histogram import CompactHistogram
from . import constants
from .binning import compute_kernel_moments, make_exact_grid
from .color_rule import ColorRule
from .density import Cells, aggregate_cells, compute_smoothed_histogram
from .gaussians import fit_gaussians, make_pinned_gaussians
from .hierarchy import Hierarchy, WeightedColors, cut_hierarchy, pair_colors
from .paper import Peaks, classify_bins, find_peaks, make_color_distance, make_color_rule
from .pixel_rule import PixelRule
from .settings import Settings
from .splitting import split_widest_classes
from .squares import SampledPoints
from .surfaces import compute_purity, compute_shading_directions, estimate_whitening, whiten


class WhitenedSample(NamedTuple):
    """The sample, whitened by the within-surface covariance."""

    points: SampledPoints
    whitening: np.ndarray
    whitened: np.ndarray
    weights: np.ndarray
    """The non-zero weights average 1. Mixed pixels have lower weights."""
    cells: Cells


def train_default_model(
    points: SampledPoints,
    exact_counts: CompactHistogram | None,
    distinct: np.ndarray | None,
    rasters: Sequence[Raster],
    space: WorkingSpace,
    settings: Settings,
) -> tuple[Peaks, PixelRule | ColorRule, Hierarchy]:
    """Find the peaks, cluster the colours and build a decision rule.

    `distinct` holds at most ``n_clusters + 1`` distinct colours.
    """
    sample = whiten_sample(points, space)
    if exact_counts is None or settings.bin_width is None:
        peaks = find_peaks(*compute_smoothed_histogram(sample.whitening, sample.cells), settings)
    else:
        peaks = find_peaks(make_exact_grid(space, settings.bin_width), exact_counts, settings)

    n_requested = settings.n_clusters or 0
    has_few_colors = distinct is not None and len(distinct) <= n_requested
    if settings.decides_by_color and not has_few_colors:
        color_rule, hierarchy = _train_color_rule(sample, peaks, rasters, space, settings)
        if len(color_rule.palette) >= n_requested:
            return peaks, color_rule, hierarchy
    if distinct is not None and has_few_colors:
        centers = space.from_colors(distinct)
        colors = distinct.astype(space.data_range.dtype)
        rule = PixelRule(space, colors, centers, make_pinned_gaussians(centers))
        hierarchy = Hierarchy()
    else:
        rule, hierarchy = _train_pixel_rule(sample, peaks, space, settings)
    # With θ = 0, a PixelRule also gives each colour one class.
    theta = 0.0 if settings.decides_by_color else settings.spatial_weight
    return (
        peaks,
        replace(
            rule,
            spatial_weight=choose_spatial_weight(sample, rule.centers) if theta is None else theta,
            radius=settings.radius,
            neighborhood=settings.neighborhood,
        ),
        hierarchy,
    )


def whiten_sample(points: SampledPoints, space: WorkingSpace) -> WhitenedSample:
    whitening = estimate_whitening(points, space)
    whitened = whiten(whitening, points.smooth)
    weights = points.weights * compute_purity(points, whitening)
    weights *= np.count_nonzero(weights) / weights.sum()
    return WhitenedSample(points, whitening, whitened, weights, aggregate_cells(whitened, weights))


def _train_pixel_rule(
    sample: WhitenedSample, peaks: Peaks, space: WorkingSpace, settings: Settings
) -> tuple[PixelRule, Hierarchy]:
    points = sample.points
    cells = sample.cells
    kernels = _compute_kernel_centers(sample, peaks)
    initial_labels = find_nearest_centers(cells.means, kernels)
    is_inlier = ~_find_outliers(
        compute_norms(cells.means - kernels[:, initial_labels]), cells.weights
    )
    weights = sample.weights * is_inlier[cells.cell_of_point]
    pairs = pair_colors(cells.cell_of_point, sample.whitened, weights, points.neighbor_indices)
    areas = np.bincount(cells.cell_of_point, points.weights) * is_inlier
    areas *= weights.sum() / areas.sum()
    colors = WeightedColors(cells.means, cells.weights * is_inlier, areas, pairs)
    labels, hierarchy = cut_hierarchy(colors, initial_labels, settings, refines_labels=True)
    labels = labels[cells.cell_of_point]

    n_classes = settings.n_clusters or int(labels.max()) + 1
    if labels.max() + 1 < n_classes:  # There are fewer cells than classes.
        labels = split_widest_classes(sample.whitened, sample.weights, labels, n_classes)
        weights = sample.weights
    moments = compute_class_moments(points.smooth, labels, weights, n_classes)
    shading_directions = compute_shading_directions(moments.means, space, points)
    classes = fit_gaussians(moments, sample.whitening, shading_directions, settings.is_euclidean)
    means = compute_mean_colors(points.colors, labels, points.weights * (weights > 0), n_classes)
    return PixelRule(
        space, round_to(means, space.data_range.dtype), classes.means.T.copy(), classes
    ), hierarchy


def _train_color_rule(
    sample: WhitenedSample,
    peaks: Peaks,
    rasters: Sequence[Raster],
    space: WorkingSpace,
    settings: Settings,
) -> tuple[ColorRule, Hierarchy]:
    points = sample.points
    grid, histogram, tree, kernels = peaks
    kernel_of_bin = tree.bins_within(kernels)
    distance = make_color_distance(peaks, kernel_of_bin, space, settings)
    labels = classify_bins(peaks, distance, rasters, space, settings)
    hierarchy = Hierarchy()
    if settings.merges_or_splits:
        centers = whiten(sample.whitening, grid.compute_centers(histogram.colors, points.smooth))
        weights = histogram.counts * (sample.weights.sum() / histogram.counts.sum())
        bins = histogram.index(grid.quantize(points.raw if settings.bin_width else points.smooth))
        pairs = pair_colors(bins, sample.whitened, sample.weights, points.neighbor_indices)
        # Refining the labels by colour would undo the spatial decision.
        colors = WeightedColors(centers, weights, weights, pairs)
        labels, hierarchy = cut_hierarchy(colors, labels, settings, refines_labels=False)
        distance = make_color_distance(peaks, labels, space, settings)
    return make_color_rule(peaks, labels, distance, points, space), hierarchy


def _compute_kernel_centers(sample: WhitenedSample, peaks: Peaks) -> np.ndarray:
    bins = compute_kernel_moments(peaks.histogram, peaks.tree.bins_within(peaks.kernels)).means
    return whiten(sample.whitening, peaks.grid.compute_centers(bins, sample.points.smooth))


def _find_outliers(distances: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return a mask of the colours so far from every peak kernel that they distort a class."""
    order = np.argsort(distances)
    percentile = distances[order[np.searchsorted(np.cumsum(weights[order]), 0.999 * weights.sum())]]
    return distances > constants.OUTLIER_FACTOR * (percentile + 1)


def choose_spatial_weight(sample: WhitenedSample, centers: np.ndarray) -> float:
    """Return θ, which increases from 0.5 as the noise nears the contrast between classes."""
    points = sample.points
    means = whiten(sample.whitening, centers)
    indices = np.flatnonzero(points.weights)[:: 1 + len(points.weights) // 1024]
    noise = np.sort(
        compute_norms(whiten(sample.whitening, points.raw[:, indices] - points.smooth[:, indices]))
    )
    noise_threshold = constants.NOISE_RATIO_THRESHOLD * float(
        compute_norms(means - means[:, :1]).max()
    )
    median_noise = float(noise[len(noise) // 2])
    return (
        1 - (noise_threshold / median_noise) ** 2 / 2 if median_noise > noise_threshold > 0 else 0.5
    )
