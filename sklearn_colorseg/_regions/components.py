"""Split classes into their connected components, and measure them."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from skimage.measure import label, regionprops_table

from .._input.raster import Raster
from .._numeric.jit import as_read_only, compiled
from .._numeric.labels import remap_labels


class Regions(NamedTuple):
    """Regions, numbered in raster order of their first pixels."""

    labels: np.ndarray
    """Shape (h, w). Pixels with no class have -1."""
    classes: np.ndarray
    areas: np.ndarray
    centroids: np.ndarray
    colors: np.ndarray

    def merge_groups(self, groups: np.ndarray) -> Regions:
        """Merge regions by their consecutive `groups`. Each takes its largest region's class."""
        areas = np.bincount(groups, self.areas)
        columns = np.hstack([self.centroids, self.colors]).T
        means = np.column_stack([np.bincount(groups, self.areas * c) / areas for c in columns])
        labels = remap_labels(self.labels, groups)
        classes = self.classes[find_group_argmins(groups, -self.areas)]
        return Regions(labels, classes, areas.astype(np.int64), means[:, :2], means[:, 2:])


def label_connected_components(classes: np.ndarray, raster: Raster) -> Regions:
    """Label the components of `classes`. 8-connectivity keeps thin diagonal stems whole."""
    labels, count = label(classes, background=-1, return_num=True, connectivity=2)
    labels = np.subtract(labels, 1, dtype=np.int32)
    # regionprops would loop in Python, over what may be a million components.
    component_classes = np.zeros(count, np.int32)
    sums = np.zeros((count, 3 + raster.n_colors))
    classes = as_read_only(classes.astype(np.int32, copy=False))
    _accumulate_pixel_sums(
        as_read_only(labels), classes, as_read_only(raster.data), component_classes, sums
    )
    means = sums[:, 1:] / sums[:, :1]
    return Regions(
        labels, component_classes, sums[:, 0].astype(np.int64), means[:, :2], means[:, 2:]
    )


def measure_shapes(regions: Regions, raster: Raster) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the axes of each region's ellipse, as regionprops does, and if it is on the border."""
    labels = regions.labels
    moments = np.zeros((len(regions.areas), 3))
    _accumulate_moments(as_read_only(labels), as_read_only(regions.centroids), moments)
    row_variance, covariance, column_variance = moments.T / regions.areas
    mean = (row_variance + column_variance) / 2
    spread = np.hypot((row_variance - column_variance) / 2, covariance)
    touches_border = np.zeros(len(moments) + 1, bool)
    touches_border[np.concatenate([labels[[0, -1]].ravel(), labels[:, [0, -1]].ravel()])] = True
    if raster.valid is not None:  # A boundary with masked pixels counts as a border too.
        touches_border[labels[ndimage.binary_dilation(~raster.valid)]] = True
    return 4 * np.sqrt(mean + spread), 4 * np.sqrt((mean - spread).clip(0)), touches_border[:-1]


@compiled
def _accumulate_moments(labels: np.ndarray, centroids: np.ndarray, moments: np.ndarray) -> None:
    for row in range(labels.shape[0]):
        for column in range(labels.shape[1]):
            if labels[row, column] >= 0:
                component = np.uint32(labels[row, column])
                row_offset, column_offset = (
                    row - centroids[component, 0],
                    column - centroids[component, 1],
                )
                moments[component, 0] += row_offset * row_offset
                moments[component, 1] += row_offset * column_offset
                moments[component, 2] += column_offset * column_offset


def measure_properties(regions: Regions, raster: Raster, names: list[str]) -> dict[str, np.ndarray]:
    colors = raster.data[..., : raster.n_colors]
    try:
        return dict(regionprops_table(regions.labels + 1, colors, names))
    except (AttributeError, KeyError) as error:
        raise ValueError(
            f"properties must be names that skimage.measure.regionprops knows; got {names}."
        ) from error


def find_group_argmins(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the index of the minimum value in each group that occurs."""
    order = np.lexsort((values, groups))
    return order[np.diff(groups[order], prepend=-1) > 0]


@compiled
def _accumulate_pixel_sums(
    labels: np.ndarray,
    classes: np.ndarray,
    colors: np.ndarray,
    component_classes: np.ndarray,
    sums: np.ndarray,
) -> None:
    for row in range(labels.shape[0]):
        for column in range(labels.shape[1]):
            if labels[row, column] >= 0:
                component = np.uint32(labels[row, column])
                component_classes[component] = classes[row, column]
                sums[component, 0] += 1
                sums[component, 1] += row
                sums[component, 2] += column
                for channel in range(sums.shape[1] - 3):
                    sums[component, 3 + channel] += colors[row, column, channel]
