"""The parts of an image that get a row each, and the region outside which nothing counts."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._files.decoding import open_reader, read_window
from .._files.georeference import Georeference, are_grids_different, resample_codes
from .._files.image import DecodedImage, as_image_file, prefix_errors_with_name
from .._files.masks import MaskImage, MaskOptions, clean_mask, read_mask_file, separate_background
from .._input.images import is_file_or_pillow
from .._input.pixels import Data, Pixels, get_prototype
from .._input.raster import Raster
from .._input.tiled import Tile, TiledImage, read_corner_if_large, split_into_tiles
from .._numeric.ranges import DataRange
from .._validation import ParameterError, ParameterName
from ._polygons import Polygons, read_polygons
from ._runs import Runs, encode_runs

type ReadCodes = Callable[[range, range], np.ndarray]

_SCAN_TILE = (2048, 2048)


class Zones(NamedTuple):
    """The zones of one image."""

    names: list[Any]
    find_runs: Callable[[Tile], Runs]
    """Returns a tile's runs, whose codes are indices in `names`."""


class ZoneMask:
    """A mask in which black, 0 or transparent is outside. A large file is read in windows."""

    def __init__(self, source: Any, is_binary: bool) -> None:
        self._is_binary = is_binary
        self._mask: MaskImage | None = None
        options = MaskOptions(is_exact=not is_binary)
        if not is_file_or_pillow(source):
            array = np.atleast_3d(np.ma.filled(source, 0))
            array = array.astype(np.uint8) if array.dtype == bool else array
            self._mask = clean_mask(DecodedImage(array, False, {}), "The mask", options)
        else:
            self._file = as_image_file(source, alpha=True)
            self._reader = open_reader(self._file, is_mask=True)
            if not read_corner_if_large(self._reader, self._file, is_mask=True):
                self._mask = read_mask_file(source, options)
        if self._mask is not None and is_binary:
            if len(self._mask.values) > 1 and not self._mask.match("black").any():
                raise ValueError(
                    f"The region {self._mask.name} must be black or transparent outside."
                )
            self._mask = separate_background(self._mask, "black")
        first = self._mask or self._read_window(range(1), range(1))
        self.name, self._georeference = first.name, first.georeference
        self._shape = self._mask.shape if self._mask else self._reader.shape
        tiles = split_into_tiles(self._shape, _SCAN_TILE)
        parts = [self._mask] if self._mask else (self._read_window(*tile[:2]) for tile in tiles)
        self.numbers = np.unique(
            np.concatenate([self._get_numbers(m)[m.counts > 0] for m in parts])
        )
        self.numbers = self.numbers[self.numbers > 0]
        if not len(self.numbers):
            raise ValueError(f"{self.name} is empty. Paint or number what is to be measured.")
        self._codes = None if self._mask is None else self._to_codes(self._mask)

    def align(self, image: Data) -> ReadCodes:
        """Return what reads a window of the image's grid, as indices in `numbers` or -1."""
        shape, source, target = (
            get_shape(image),
            self._georeference,
            get_prototype(image).metadata.georeference,
        )
        if source and target and source.transform is not None and target.transform is not None:
            if shape != self._shape or are_grids_different(source, target):
                return partial(resample_codes, self._read_codes, source, self._shape, target)
        elif shape != self._shape:
            raise ValueError(
                f"The image has {shape[1]} x {shape[0]} pixels, but {self.name} has "
                f"{self._shape[1]} x {self._shape[0]}. Draw it on an image of the same size."
            )
        return self._read_codes

    def _read_codes(self, rows: range, columns: range) -> np.ndarray:
        if self._codes is None:
            return self._to_codes(self._read_window(rows, columns))
        return self._codes[rows.start : rows.stop, columns.start : columns.stop]

    def _read_window(self, rows: range, columns: range) -> MaskImage:
        image = read_window(self._reader, self._file, rows, columns, is_mask=True)
        with prefix_errors_with_name(self._file):
            return clean_mask(image, str(self._file), MaskOptions(is_exact=True))

    def _get_numbers(self, mask: MaskImage) -> np.ndarray:
        """Return each class's number: its palette index, its grey value or 0xRRGGBB."""
        numbers = mask.pack_values() if mask.indices is None else mask.indices
        is_inside = mask.values.any(axis=1)
        return is_inside.astype(np.int64) if self._is_binary else numbers * is_inside

    def _to_codes(self, mask: MaskImage) -> np.ndarray:
        numbers = self._get_numbers(mask)
        return mask.relabel(
            np.where(numbers > 0, np.searchsorted(self.numbers, numbers), -1), mask.values
        ).codes


class _RegionImage(TiledImage):
    """A tiled image whose pixels outside a region are masked."""

    def __init__(self, image: TiledImage, read_codes: ReadCodes) -> None:
        self._image, self._read_codes = image, read_codes
        self.shape, self.tile_shape, self.prototype = image.shape, image.tile_shape, image.prototype
        self.data_range = image.data_range

    def read(self, rows: range, columns: range, data_range: DataRange) -> Raster:
        return _mask_outside(
            self._image.read(rows, columns, data_range), self._read_codes(rows, columns)
        )


def limit_to_region(image: Data, read_codes: ReadCodes) -> Data:
    if isinstance(image, TiledImage):
        return _RegionImage(image, read_codes)
    (raster,) = image.rasters
    return Pixels((_mask_outside(raster, read_codes(*map(range, raster.shape))),), "image")


def _mask_outside(raster: Raster, codes: np.ndarray) -> Raster:
    return replace(
        raster, valid=codes >= 0 if raster.valid is None else raster.valid & (codes >= 0)
    )


def get_shape(image: Data) -> tuple[int, int]:
    return image.shape if isinstance(image, TiledImage) else image.rasters[0].shape


def read_zones(zones: Any) -> tuple[int, int] | Polygons | ZoneMask | str | None:
    """Read the parameter `zones`, and any file that it names."""
    if zones is None or (isinstance(zones, str) and zones == "objects"):
        return zones
    is_path = isinstance(zones, str | os.PathLike)
    if isinstance(zones, Mapping) or (is_path and Path(zones).suffix.lower().endswith("json")):
        return read_polygons(zones)
    if is_file_or_pillow(zones) or np.ndim(zones) == 2:
        return ZoneMask(zones, is_binary=False)
    if np.shape(zones) != (2,) or not all(isinstance(n, Integral) and int(n) > 0 for n in zones):
        raise ParameterError(
            ParameterName("zones"),
            " must be a grid of positive numbers of rows and columns, a numbered mask, GeoJSON "
            f"or 'objects'; got {zones!r}.",
        )
    return int(zones[0]), int(zones[1])


def place_zones(zones: Any, image: Data, region: ReadCodes | None) -> Zones:
    """Put what `read_zones` returned on one image. None is one zone, the whole image."""
    shape = get_shape(image)
    if isinstance(zones, Polygons):
        georeference: Georeference | None = get_prototype(image).metadata.georeference
        return Zones(zones.names, zones.project(georeference).find_runs)
    if isinstance(zones, ZoneMask):
        read_codes = zones.align(image)
        names = [int(number) if number % 1 == 0 else number for number in zones.numbers.tolist()]
        return Zones(names, lambda tile: encode_runs(read_codes(*tile[:2]), tile))
    if not isinstance(zones, tuple):
        zones, region = (1, 1), None
    box = _find_bounding_box(region, shape) if region else tuple(map(range, shape))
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


def _find_bounding_box(region: ReadCodes, shape: tuple[int, int]) -> tuple[range, ...]:
    has_rows, has_columns = (np.zeros(size, bool) for size in shape)
    for tile in split_into_tiles(shape, _SCAN_TILE):
        is_inside, (rows, columns) = region(*tile[:2]) >= 0, tile.slices
        has_rows[rows] |= is_inside.any(axis=1)
        has_columns[columns] |= is_inside.any(axis=0)
    return tuple(
        range(int(f.argmax()), len(f) - int(f[::-1].argmax())) for f in (has_rows, has_columns)
    )
