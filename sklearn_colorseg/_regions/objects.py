"""Turn classes into objects: merge small components, split touching ones, and tabulate them."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from scipy import ndimage

from .._input.areas import PixelArea
from .._numeric.labels import remap_labels, to_keys
from .._prediction.binding import Segmentation
from .._validation import ParameterError, ParameterName
from .components import Regions, label_connected_components, measure_properties, measure_shapes
from .merging import merge_small_components

_MIN_NECK_DEPTH = 0.12
"""Two round lobes are split if their neck is narrower than the smaller lobe by this share."""
_MIN_RADIUS = 2.5
_MIN_ROUNDNESS = 0.25
"""The minimum share of a component's area that its lobes' inscribed circles must cover."""


def resolve_min_area(min_size: Any, pixel_count: Any, auto_share: float = 0.0) -> float:
    """Resolve the parameter `min_size` to a number of pixels."""
    if isinstance(min_size, str) and min_size == "auto":
        return auto_share * pixel_count
    is_count = (
        isinstance(min_size, Integral) and not isinstance(min_size, bool) and int(min_size) >= 0
    )
    if not (is_count or (isinstance(min_size, float | np.floating) and 0 <= min_size < 1)):
        raise ParameterError(
            ParameterName("min_size"),
            " must be an integer count of pixels, a share from 0 to below 1, or 'auto'; "
            f"got {min_size!r}.",
        )
    return float(min_size) * (1 if is_count else pixel_count)


def find_objects(result: Segmentation, min_area: float, split: bool) -> Regions:
    regions = label_connected_components(result.labels, result.raster)
    if (regions.areas < min_area).any():
        classes = remap_labels(regions.labels, merge_small_components(regions, min_area))
        # Relabel, because components of one class may now be adjacent.
        regions = label_connected_components(classes, result.raster)
    if not split or not len(regions.areas):
        return regions
    split_labels = regions.labels.copy()
    parent_regions = list(range(len(regions.areas)))
    for index, box in enumerate(ndimage.find_objects(regions.labels + 1)):
        is_inside = regions.labels[box] == index
        # A component that touches three sides of the image is treated as background.
        touched_side_counts = [
            (span.start == 0) + (span.stop == size)
            for span, size in zip(box, split_labels.shape, strict=True)
        ]
        if regions.areas[index] > 2 * np.pi * _MIN_RADIUS**2 and sum(touched_side_counts) < 3:
            basins = _split_round_objects(is_inside)
            if basins.max() > 1:
                split_labels[box][is_inside] = len(parent_regions) + basins[is_inside] - 1
                parent_regions += [index] * basins.max()
    separated = label_connected_components(split_labels, result.raster)
    return separated._replace(classes=regions.classes[np.array(parent_regions)[separated.classes]])


def _split_round_objects(mask: np.ndarray) -> np.ndarray:
    """Label the watershed basins of the distance transform from 1, if they are round."""
    from skimage.morphology import h_maxima
    from skimage.segmentation import watershed

    filled = ndimage.binary_fill_holes(np.pad(mask, 1))  # Specular highlights leave holes.
    if np.count_nonzero(filled) > 1.5 * np.count_nonzero(mask):
        filled = np.pad(mask, 1)
    distances = ndimage.gaussian_filter(ndimage.distance_transform_edt(filled), 1.0)
    # The logarithm makes the depth of a neck relative to the size of its lobes.
    peaks = h_maxima(np.log(distances.clip(_MIN_RADIUS)), -np.log1p(-_MIN_NECK_DEPTH))
    markers, count = ndimage.label(peaks, np.ones((3, 3)))
    if count < 2:
        return mask.astype(int)
    basins = watershed(-distances, markers, connectivity=2, mask=filled)
    radii = ndimage.maximum(distances, basins, np.arange(1, count + 1))
    is_round = np.pi * np.sum(np.square(radii)) >= _MIN_ROUNDNESS * np.count_nonzero(filled)
    return basins[1:-1, 1:-1] if is_round else mask.astype(int)


def tabulate_regions(
    regions: Regions,
    result: Segmentation,
    image_index: int,
    pixel_area: PixelArea | None,
    properties: Sequence[str] = (),
) -> dict[str, list[Any]]:
    count = len(regions.areas)
    lengths, widths, touches_border = measure_shapes(regions, result.raster)
    areas = regions.areas
    scales = np.ones(count)
    if pixel_area:
        scales = pixel_area.interpolate(*regions.centroids.T + 0.5)
        areas = areas * scales
    columns = {
        "image": np.full(count, image_index),
        "region": np.arange(count),
        "class": regions.classes if result.names is None else result.names[regions.classes],
        "area": areas,
        **({"area_unit": np.full(count, f"{pixel_area.unit}²")} if pixel_area else {}),
        "centroid_row": regions.centroids[:, 0],
        "centroid_column": regions.centroids[:, 1],
        "color": regions.colors,
        "length": lengths * np.sqrt(scales),
        "width": widths * np.sqrt(scales),
        "touches_border": touches_border,
    }
    if extra_properties := [name for name in properties if name not in columns]:
        columns |= measure_properties(regions, result.raster, extra_properties)
    return {name: to_keys(column) for name, column in columns.items()}
