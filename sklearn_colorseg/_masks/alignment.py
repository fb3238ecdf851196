"""Put a mask on its image's pixel grid: by coordinates, by georeference or by EXIF orientation."""

import os
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from .._files.decoding import apply_orientation
from .._files.georeference import are_grids_different, resample_codes
from .._input.data_arrays import DataArrayLayout
from .._input.raster import Raster
from .._input.source import ImageSource
from .mask import Mask, Runs

# The ratio by which a mask must explain the colours better in the stored orientation than in
# the upright one. Between these values the orientation is ambiguous.
_AMBIGUOUS_RATIO, _CERTAIN_RATIO = 1.25, 2.0
_CHANCE_RATIO = 4.0
"""The same against its best shifted copy. Rectangles at random positions stay below this."""
_MIN_EXPLAINED_SHARE = 0.01
_SHIFTS_PER_AXIS = 7


def align_mask(mask: Mask, image: ImageSource) -> Mask:
    """Return `mask` with the shape of `image`. Pixels that it does not reach are unknown."""
    metadata = image.prototype.metadata
    with suppress(OSError):
        if os.path.samefile(mask.name, metadata.name):
            raise ValueError(f"{mask.name} cannot be its own mask. Pass a file of its classes.")
    source = mask.georeference
    target = metadata.georeference
    layout = metadata.data_array_layout
    is_reprojected = source and target and source.crs != target.crs
    if layout and set(layout.spatial_dims) == set(mask.coordinates or ()) and not is_reprojected:
        mask = _align_coordinates(mask, layout)
    elif source and target and source.transform is not None and target.transform is not None:
        if mask.shape != image.shape or are_grids_different(source, target):
            grids = mask.read, source, mask.shape, target
            columns = range(image.shape[1])
            mask = mask.resample(image.shape, lambda rows: resample_codes(*grids, rows, columns))
    elif metadata.orientation in range(2, 9):
        rotated = apply_orientation(mask.codes, metadata.orientation)
        if rotated.shape == image.shape and _fits_stored_pixels(mask, rotated, image.load()):
            mask = replace(mask, runs=Runs.from_codes(rotated), is_upright=True)
    return check_mask_shape(mask, image.shape)


def check_mask_shape(mask: Mask, shape: tuple[int, ...]) -> Mask:
    if mask.shape != shape:
        raise ValueError(
            f"{mask.name} has shape {mask.shape}, but the image has {shape} pixels. Give each "
            "image a mask of its own size, in the same order."
        )
    return mask


def _align_coordinates(mask: Mask, layout: DataArrayLayout) -> Mask:
    coordinates: Any = mask.coordinates
    if list(coordinates) != layout.spatial_dims:
        mask = replace(mask, runs=Runs.from_codes(mask.codes.T))
    indices = list(map(np.arange, mask.shape))
    for axis, dim in enumerate(layout.spatial_dims):
        if dim in layout.coords and (index := coordinates[dim]) is not None:
            tolerance = np.abs(np.diff(index.values)).max(initial=0) * 0.501
            values = layout.coords[dim].values
            indices[axis] = index.get_indexer(values, "nearest", tolerance=tolerance)
            if indices[axis].max() < 0:
                raise ValueError(f"The mask's {dim} coordinates lie outside the image's.")
    row_indices, column_indices = indices

    def read_rows(rows: range) -> np.ndarray:
        codes = mask.read(row_indices[rows].clip(0), range(mask.shape[1]))[:, column_indices]
        return np.where((row_indices[rows, None] < 0) | (column_indices < 0), -1, codes)

    return mask.resample((len(row_indices), len(column_indices)), read_rows)


def _fits_stored_pixels(mask: Mask, rotated: np.ndarray, image: Raster) -> bool:
    """Return whether a mask was drawn before the EXIF orientation was applied to its image.

    A region that follows no edge may match the colours by chance, but so do shifted copies of it.
    """
    if mask.shape != image.shape or mask.is_upright:
        return mask.shape != image.shape
    grid = (np.s_[:: 1 + int(image.size**0.5) // 128],) * 2
    image = image.crop(grid)
    upright_score, stored_score = (_explain_variance(c[grid], image) for c in (mask.codes, rotated))
    if stored_score < max(_AMBIGUOUS_RATIO * upright_score, _MIN_EXPLAINED_SHARE):
        return False
    steps = (np.arange(1, _SHIFTS_PER_AXIS) * size // _SHIFTS_PER_AXIS for size in image.shape)
    shifted = (np.roll(rotated[grid], shift, (0, 1)) for shift in product(*steps))
    chance_score = max(_explain_variance(codes, image) for codes in shifted)
    if (
        chance_score
        < stored_score
        <= max(_CERTAIN_RATIO * upright_score, _CHANCE_RATIO * chance_score)
    ):
        raise ValueError(
            f"{image.metadata.name} has the EXIF orientation {image.metadata.orientation}, and its "
            "mask may be of the stored pixels or of the upright image. Save both upright, with no "
            "EXIF orientation."
        )
    return stored_score > chance_score


def _explain_variance(codes: np.ndarray, image: Raster) -> float:
    """Return the mean share of each colour component's variance that lies between classes."""
    is_known = (codes.ravel() >= 0) & ~image.is_masked
    labels = codes.ravel()[is_known]
    colors = image.colors[is_known].astype(np.float64)
    if not len(labels):
        return 0.0
    components = np.linalg.svd(colors - colors.mean(axis=0), full_matrices=False)
    sums = [np.bincount(labels, axis) for axis in components.U.T[components.S > 1e-6]]
    return float(np.sum(np.square(sums) / np.bincount(labels).clip(1))) / len(sums) if sums else 0
