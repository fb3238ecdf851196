"""The default segmenter: over-segment, then merge regions across low-contrast borders.

The constants were chosen on the tuning split of benchmarks/regions.py. Lengths and areas are
relative to the image size, so they are independent of resolution.
"""

import numpy as np

from .._hierarchical.estimator import HierarchicalHistogramClusterer
from .._input.raster import Raster
from .._input.space import choose_space
from .._numeric.labels import count_cooccurrences
from .._numeric.moments import compute_norms
from ..histogram._neighborhood import MAX_RADIUS
from .components import Regions
from .merging import compute_border_lengths

MIN_REGION_SHARE = 0.01
"""The default minimum region area, as a share of the labelled pixels."""
_MERGE_THRESHOLD = 3.5
"""Below the clusterer's default, because later stages can remove borders but not add them."""
_SPATIAL_WEIGHT = 0.8
_RADIUS_SHARE = 0.03
"""This spatial weight and radius smooth out texture, while colour still locates the edges."""
_STEP_SHARE = 0.01
"""The sampling grid's step. Colours are compared two steps apart, to span a blurred edge."""
_MIN_CONTRAST = 1.5
_REFERENCE_AREA_SHARE = 0.1
"""Regions of this share stay separate above `_MIN_CONTRAST` times the mean colour difference."""


def make_default_clusterer(raster: Raster) -> HierarchicalHistogramClusterer:
    radius = min(_share_to_pixels(_RADIUS_SHARE, raster), MAX_RADIUS)
    return HierarchicalHistogramClusterer(
        spatial_weight=_SPATIAL_WEIGHT, radius=radius, merge_threshold=_MERGE_THRESHOLD
    )


def remove_weak_borders(regions: Regions, raster: Raster) -> Regions:
    """Merge large adjacent regions whose border contrast is low relative to the image mean."""
    shares = regions.areas / (regions.areas.sum() or 1)
    large_indices = np.flatnonzero(shares >= MIN_REGION_SHARE)  # At most 100 regions.
    if len(large_indices) < 2:
        return regions
    table_indices = np.full(len(shares) + 1, -1)
    table_indices[large_indices] = np.arange(len(large_indices))
    first, second, differences = _sample_color_differences(regions.labels, raster)
    if not differences.any():
        return regions
    pairs = table_indices[first], table_indices[second], (len(large_indices), len(large_indices))
    tables = np.array(
        [count_cooccurrences(*pairs), count_cooccurrences(*pairs, differences / differences.mean())]
    )
    is_adjacent = (
        compute_border_lengths(regions.labels, len(shares))
        .tocsr()[large_indices][:, large_indices]
        .toarray()
        > 0
    )
    counts, contrasts = (tables + tables.transpose(0, 2, 1)) * is_adjacent
    groups = np.arange(len(shares))
    groups[large_indices] = large_indices[
        _merge_low_contrast_pairs(counts, contrasts, shares[large_indices])
    ]
    return regions.merge_groups(np.unique(groups, return_inverse=True)[1])


def _share_to_pixels(share: float, raster: Raster) -> int:
    return max(1, round(share * raster.n_valid**0.5))


def _sample_color_differences(
    labels: np.ndarray, raster: Raster
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return both labels and the colour difference of pixel pairs two grid steps apart."""
    step = _share_to_pixels(_STEP_SHARE, raster)
    height, width = labels.shape
    grid = np.arange(0, height, step)[:, None] * width + np.arange(0, width, step)
    grid_labels = labels.take(grid)
    table = raster.drop_features().take(grid[grid_labels >= 0])
    points = choose_space(table, "auto").to_points(table)
    point_indices = np.where(
        grid_labels >= 0, np.cumsum(grid_labels >= 0).reshape(grid.shape) - 1, -1
    )
    pair_indices = np.array(
        [
            np.append(point_indices[2:], point_indices[:, 2:]),
            np.append(point_indices[:-2], point_indices[:, :-2]),
        ]
    )
    first, second = pair_indices[:, pair_indices.min(axis=0) >= 0]
    differences = compute_norms(points.take(first, axis=1) - points.take(second, axis=1))
    return grid_labels[grid_labels >= 0][first], grid_labels[grid_labels >= 0][second], differences


def _merge_low_contrast_pairs(
    counts: np.ndarray, contrasts: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Return the lowest index in each region's group. `counts` and `contrasts` are border sums."""
    groups = np.arange(len(shares))
    while counts.any():
        first, second = np.nonzero(np.triu(counts))
        # A small region needs more contrast than a large one to be perceived as separate.
        sizes = 2 / (1 / shares[first] + 1 / shares[second]) / _REFERENCE_AREA_SHARE
        costs = contrasts[first, second] / counts[first, second] * np.sqrt(sizes)
        if costs.min() > _MIN_CONTRAST:
            break
        target = first[costs.argmin()]
        source = second[costs.argmin()]
        for table in (counts, contrasts):
            table[target] = table[:, target] = table[target] + table[source]
            table[source] = table[:, source] = table[target, target] = 0
        shares[target] += shares[source]
        groups[groups == source] = target
    return groups
