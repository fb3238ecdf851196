"""Images that are read one tile at a time: large files, and the base of dask arrays."""

import logging
import os
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import batched

import numpy as np

from .._files.decoding import read_full_image, read_window
from .._files.geotiff import TILE_SIZE
from .._files.image import DecodedImage, ImageFile, Reader, get_source_name
from .._numeric.ranges import DataRange
from .._numeric.threads import count_threads, map_on_threads
from .images import read_decoded
from .raster import Raster
from .source import ImageSource, Tile, get_grid_step, split_into_tiles

MAX_IN_MEMORY_BYTES = 2**27
"""A file with more bytes of pixels, at four or more for each pixel, is read in windows."""
_WINDOW_SIDE = 2048
_MAX_BYTES_IN_FLIGHT = 2**27

_logger = logging.getLogger(__name__)

type Steps = tuple[Callable[[Raster], Raster], ...]


class TiledImage(ImageSource):
    """One image that need not fit in memory."""

    is_tiled = True
    tile_shape: tuple[int, int]
    _steps: Steps = ()
    """The functions of `transform`, which apply to each tile as it is read."""
    _step_halo_width = 0
    _thumbnail_source: TiledImage | None = None

    def _read(self, rows: range, columns: range, data_range: DataRange) -> Raster:
        raise NotImplementedError

    @cached_property
    def data_range(self) -> DataRange:  # type: ignore[override]
        """The range of the whole image. Unless it is declared, this reads every tile once."""
        is_declared = self.prototype.data_range.source == "declared"
        return DataRange.combine([(self.prototype if is_declared else self.thumbnail).data_range])

    @cached_property
    def thumbnail(self) -> Raster:
        if self._thumbnail_source:
            return self._thumbnail_source.thumbnail
        step = get_grid_step(self.shape)
        shape = [-(-side // step) for side in self.shape]
        data = np.empty((*shape, self.prototype.data.shape[2]), self.prototype.data.dtype)
        valid = np.ones(shape, bool)

        def copy_pixels(tile: Tile, raster: Raster) -> None:
            source, target = tile.subsample(step)
            data[target] = raster.data[tile.core][source]
            valid[target] = True if raster.valid is None else raster.valid[tile.core][source]

        list(self.map_tiles(copy_pixels, "scan", data_range=self.prototype.data_range))
        valid_mask = None if valid.all() else valid
        result = replace(self.prototype, data=data, valid=valid_mask, input_mask=None)
        is_known = self._steps or result.data_range.source == "declared"
        return result if is_known else result.infer_range()

    def transform(
        self, function: Callable[[Raster], Raster], halo_width: int | None, is_masking: bool = False
    ) -> ImageSource:
        if halo_width is None:
            return function(self.load())
        prototype = function(replace(self.prototype, data_range=self.data_range))
        image = copy(self)
        vars(image).pop("thumbnail", None)
        image.prototype = prototype
        image._steps += (function,)
        image._step_halo_width += halo_width
        image._thumbnail_source = None if is_masking else self
        return image

    def map_tiles[Result](
        self,
        function: Callable[[Tile, Raster], Result],
        stage: str,
        halo_width: int = 0,
        n_jobs: int | None = None,
        data_range: DataRange | None = None,
    ) -> Iterator[Result]:
        tiles = split_into_tiles(self.shape, self.tile_shape, halo_width + self._step_halo_width)
        data_range = data_range or self.data_range
        tile_bytes = self.tile_shape[0] * self.tile_shape[1] * max(self.prototype.data.nbytes, 4)
        batch_size = max(1, min(_MAX_BYTES_IN_FLIGHT // tile_bytes, count_threads(n_jobs)))
        name = os.path.basename(self.prototype.metadata.name)

        def process_tile(tile: Tile) -> Result:
            raster = self._read(tile.padded_rows, tile.padded_columns, data_range)
            return function(tile, apply_steps(self._steps, raster, tile))

        for index, batch in enumerate(batched(tiles, batch_size, strict=False)):
            yield from map_on_threads(process_tile, batch, n_jobs)
            progress = index * batch_size + len(batch), len(tiles)
            _logger.debug("%s %s", stage, name, extra={"progress": progress})


def apply_steps(steps: Steps, raster: Raster, tile: Tile | None = None) -> Raster:
    """Transform a tile with its halo, or a whole image."""
    if tile:
        raster = replace(raster, origin=(tile.padded_rows.start, tile.padded_columns.start))
    for step in steps:
        raster = step(raster)
    return raster


class WindowedImage(TiledImage):
    """A large file, which stays on disk."""

    def __init__(self, reader: Reader, file: ImageFile, corner: DecodedImage) -> None:
        self._reader = reader
        self._file = file
        self.shape = reader.shape
        self.prototype = read_decoded(corner, get_source_name(file))
        # A tile covers at least one block, because a block (such as a strip) is decoded whole.
        width = _round_up_to_tile(max(_WINDOW_SIDE, reader.block_shape[1]))
        height = _round_up_to_tile(max(_WINDOW_SIDE**2 // width, reader.block_shape[0]))
        self.tile_shape = height, width

    def load(self, n_jobs: int | None = None) -> Raster:
        decoded = read_full_image(self._reader, self._file, False, n_jobs)
        raster = read_decoded(decoded, get_source_name(self._file), n_jobs=n_jobs)
        return apply_steps(self._steps, raster)

    def prefetch(self, n_jobs: int | None = None) -> Raster:
        return self.load(n_jobs)

    def _read(self, rows: range, columns: range, data_range: DataRange) -> Raster:
        decoded = read_window(self._reader, self._file, rows, columns)
        return read_decoded(decoded, get_source_name(self._file), data_range=data_range, n_jobs=1)


def read_corner_if_large(reader: Reader, file: ImageFile, is_mask: bool) -> DecodedImage | None:
    """Return the first pixel of a file that is to be read in windows, or else None."""
    image_bytes, block_bytes = (
        h * w * max(reader.pixel_bytes, 4) for h, w in (reader.shape, reader.block_shape)
    )
    if not block_bytes <= MAX_IN_MEMORY_BYTES < image_bytes:
        return None
    corner = read_window(reader, file, range(1), range(1), is_mask)
    return corner if corner.orientation in (None, 1) else None


def _round_up_to_tile(size: int) -> int:
    return -(-size // TILE_SIZE) * TILE_SIZE
