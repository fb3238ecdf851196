"""The parts of an image that get a row each, and the region outside which nothing counts."""

import os
from collections.abc import Callable, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._input.images import is_file_or_pillow
from .._input.raster import Raster
from .._input.source import ImageSource, Tile
from .._masks.alignment import align_mask
from .._masks.mask import Mask
from .._masks.reading import read_mask
from .._validation import ParameterError, ParameterName
from ._polygons import Polygons, read_polygons
from ._runs import Runs, encode_runs


class Zones(NamedTuple):
    """The zones of one image."""

    names: list[Any]
    find_runs: Callable[[Tile], Runs]
    """Returns a tile's runs, whose codes are indices in `names`."""


def read_zone_mask(source: Any, is_region: bool) -> Mask:
    """Read a mask in which black, 0 or transparent is outside."""
    mask = read_mask(source)
    is_outside = mask.find_background("black") if is_region else _find_outside(mask)
    if not mask.counts[~is_outside].any():
        raise ValueError(f"{mask.name} is empty. Paint or number what is to be measured.")
    return mask


def _find_outside(mask: Mask) -> np.ndarray:
    return mask.match("black") | mask.match(0)


def align_region(region: Mask, image: ImageSource) -> Mask:
    """Return the region on the image's grid. Its pixels outside are unknown."""
    return align_mask(region, image).drop(region.match("black"))


def limit_to_region(image: ImageSource, region: Mask) -> ImageSource:
    """Mask the pixels outside an aligned region."""

    def mask_outside(raster: Raster) -> Raster:
        spans = (range(a, a + size) for a, size in zip(raster.origin, raster.shape, strict=True))
        return raster.mask_outside(region.read(*spans) >= 0)

    return image.transform(mask_outside, halo_width=0, is_masking=True)


def read_zones(zones: Any) -> tuple[int, int] | Polygons | Mask | str | None:
    """Read the parameter `zones`, and any file that it names."""
    if zones is None or (isinstance(zones, str) and zones == "objects"):
        return zones
    is_path = isinstance(zones, str | os.PathLike)
    if isinstance(zones, Mapping) or (is_path and Path(zones).suffix.lower().endswith("json")):
        return read_polygons(zones)
    if is_file_or_pillow(zones) or np.ndim(zones) >= 2:
        return read_zone_mask(zones, is_region=False)
    if np.shape(zones) != (2,) or not all(isinstance(n, Integral) and int(n) > 0 for n in zones):
        raise ParameterError(
            ParameterName("zones"),
            " must be a grid of positive numbers of rows and columns, a numbered mask, GeoJSON "
            f"or 'objects'; got {zones!r}.",
        )
    return int(zones[0]), int(zones[1])


def align_zones(zones: Any, image: ImageSource, region: Mask | None) -> Zones:
    """Put what `read_zones` returned on one image. None is one zone, the whole image."""
    if isinstance(zones, Polygons):
        return Zones(zones.names, zones.project(image.prototype.metadata.georeference).find_runs)
    if isinstance(zones, Mask):
        mask = align_mask(zones, image).drop(_find_outside(zones))
        # A zone's name is its palette index, its grey value or 0xRRGGBB.
        keys = mask.pack_values() if mask.indices is None else mask.indices
        numbers, codes = np.unique(keys, return_inverse=True)
        mask = mask.relabel(codes, numbers[:, None])
        names = [int(n) if not mask.is_text and n % 1 == 0 else n for n in numbers.tolist()]
        return Zones(names, lambda tile: encode_runs(mask.read(tile.rows, tile.columns), tile))
    if not isinstance(zones, tuple):
        zones = (1, 1)
        region = None
    box = _find_bounding_box(region) if region else tuple(map(range, image.shape))
    if zones[0] > len(box[0]) or zones[1] > len(box[1]):
        raise ValueError(
            f"A grid of {zones[0]} rows and {zones[1]} columns of zones is finer than the "
            f"{len(box[0])} by {len(box[1])} pixels that it divides. Use fewer zones."
        )
    row_edges, column_edges = (
        span.start + np.arange(count + 1) * len(span) // count
        for span, count in zip(box, zones, strict=True)
    )

    def find_runs(tile: Tile) -> Runs:
        rows = np.arange(max(box[0].start, tile.rows.start), min(box[0].stop, tile.rows.stop))
        cells = (np.searchsorted(row_edges, rows, "right") - 1)[:, None] * zones[1] + np.arange(
            zones[1]
        )
        starts, stops = (
            np.tile(edges, len(rows)) for edges in (column_edges[:-1], column_edges[1:])
        )
        return Runs(rows.repeat(zones[1]), starts, stops, cells.ravel()).clip(tile)

    return Zones(list(range(1, zones[0] * zones[1] + 1)), find_runs)


def _find_bounding_box(region: Mask) -> tuple[range, ...]:
    is_inside = region.runs.codes >= 0
    if not is_inside.any():
        return tuple(map(range, region.shape))
    starts = region.runs.starts[is_inside]
    tops, lefts = np.divmod(starts, region.shape[1])
    bottoms, rights = np.divmod(starts + region.lengths[is_inside] - 1, region.shape[1])
    # A run that continues on the next row reaches both sides.
    columns = (
        range(region.shape[1]) if (tops < bottoms).any() else range(lefts.min(), rights.max() + 1)
    )
    return range(tops[0], bottoms[-1] + 1), columns
