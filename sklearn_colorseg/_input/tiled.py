"""Images that are read one tile at a time: large files, and the base of dask arrays."""

import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import batched
from typing import Literal, NamedTuple

import numpy as np

from .._files.decoding import read_full_image, read_window
from .._files.geotiff import TILE_SIZE
from .._files.image import DecodedImage, ImageFile, Reader, get_source_name
from .._numeric.ranges import DataRange
from .._numeric.threads import count_threads, map_on_threads
from .frames import DataArrayLayout
from .images import read_decoded
from .raster import ImageMetadata, Raster, get_grid_step

MAX_IN_MEMORY_BYTES = 2**27
"""A file with more bytes of pixels, at four or more for each pixel, is read in windows."""
_WINDOW_SIDE = 2048
_MAX_BYTES_IN_FLIGHT = 2**27

_logger = logging.getLogger(__name__)


class Tile(NamedTuple):
    """The row and column ranges of a tile, without and with its halo."""

    rows: range
    columns: range
    padded_rows: range
    padded_columns: range

    @property
    def slices(self) -> tuple[slice, slice]:
        """Selects the tile from the whole image."""
        return slice(self.rows.start, self.rows.stop), slice(self.columns.start, self.columns.stop)

    def crop_halo(self, values: np.ndarray) -> np.ndarray:
        top = self.rows.start - self.padded_rows.start
        left = self.columns.start - self.padded_columns.start
        return values[top : top + len(self.rows), left : left + len(self.columns)]

    def subsample(self, step: int) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
        """Return the slices of the tile and of ``image[::step, ::step]`` that correspond."""
        spans = self.rows, self.columns
        return (
            tuple(slice(-span.start % step, None, step) for span in spans),
            tuple(slice(-(-span.start // step), -(-span.stop // step)) for span in spans),
        )


def split_into_tiles(
    shape: tuple[int, int], tile_shape: tuple[int, int], halo_width: int = 0
) -> list[Tile]:
    """Cover an image with tiles, row by row."""
    rows, columns = (
        [
            (
                range(size)[start : start + side],
                range(size)[max(start - halo_width, 0) : start + side + halo_width],
            )
            for start in range(0, size, side)
        ]
        for size, side in zip(shape, tile_shape, strict=True)
    )
    return [Tile(row[0], column[0], row[1], column[1]) for row in rows for column in columns]


def get_whole_tile(shape: tuple[int, int]) -> Tile:
    return split_into_tiles(shape, shape)[0]


class TiledImage(ABC):
    """One image that need not fit in memory."""

    layout: Literal["image"] = "image"
    shape: tuple[int, int]
    tile_shape: tuple[int, int]
    prototype: Raster
    """One pixel, with the image's dtype, channels and metadata."""
    frame: DataArrayLayout | None = None

    @abstractmethod
    def read(self, rows: range, columns: range, data_range: DataRange) -> Raster: ...

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def n_bands(self) -> int:
        return self.prototype.n_colors

    @property
    def metadata(self) -> ImageMetadata:
        return self.prototype.metadata

    @cached_property
    def data_range(self) -> DataRange:
        """The range of the whole image. Unless it is declared, this reads every tile once."""
        is_declared = self.prototype.data_range.source == "declared"
        return DataRange.combine([(self.prototype if is_declared else self.thumbnail).data_range])

    @cached_property
    def thumbnail(self) -> Raster:
        """The pixels from which `Raster.sample_grid` would choose in the whole image."""
        step, prototype = get_grid_step(self.shape), self.prototype
        shape = [-(-side // step) for side in self.shape]
        data, valid = (
            np.empty((*shape, prototype.data.shape[2]), prototype.data.dtype),
            np.ones(shape, bool),
        )

        def copy_pixels(tile: Tile, raster: Raster) -> None:
            source, target = tile.subsample(step)
            data[target] = raster.data[source]
            valid[target] = True if raster.valid is None else raster.valid[source]

        for _ in self.map_tiles(copy_pixels, "scan", data_range=prototype.data_range):
            pass
        result = replace(
            prototype, data=data, valid=None if valid.all() else valid, input_mask=None
        )
        return result if prototype.data_range.source == "declared" else result.infer_range()

    def map_tiles[Result](
        self,
        function: Callable[[Tile, Raster], Result],
        stage: str,
        halo_width: int = 0,
        n_jobs: int | None = None,
        data_range: DataRange | None = None,
    ) -> Iterator[Result]:
        """Call `function` on each tile and its pixels with their halo, a few at a time."""
        tiles = split_into_tiles(self.shape, self.tile_shape, halo_width)
        data_range = data_range or self.data_range
        tile_bytes = self.tile_shape[0] * self.tile_shape[1] * max(self.prototype.data.nbytes, 4)
        batch_size = max(1, min(_MAX_BYTES_IN_FLIGHT // tile_bytes, count_threads(n_jobs)))

        def process_tile(tile: Tile) -> Result:
            raster = self.read(tile.padded_rows, tile.padded_columns, data_range)
            return function(tile, replace(raster, origin=(tile[2].start, tile[3].start)))

        for index, batch in enumerate(batched(tiles, batch_size, strict=False)):
            yield from map_on_threads(process_tile, batch, n_jobs)
            progress = index * batch_size + len(batch), len(tiles)
            _logger.debug(
                "%s %s", stage, os.path.basename(self.metadata.name), extra={"progress": progress}
            )


class WindowedImage(TiledImage):
    """A large file, which :func:`io.open_image` returns in place of :class:`Pixels`."""

    def __init__(self, reader: Reader, file: ImageFile, corner: DecodedImage) -> None:
        self._reader, self._file, self.shape = reader, file, reader.shape
        self.prototype = read_decoded(corner, get_source_name(file))
        # A tile covers at least one block, because a block (such as a strip) is decoded whole.
        width = _round_up_to_tile(max(_WINDOW_SIDE, reader.block_shape[1]))
        self.tile_shape = (
            _round_up_to_tile(max(_WINDOW_SIDE**2 // width, reader.block_shape[0])),
            width,
        )

    def load(self, n_jobs: int | None = None) -> Raster:
        decoded = read_full_image(self._reader, self._file, False, n_jobs)
        return read_decoded(decoded, self.metadata.name, n_jobs=n_jobs)

    def read(self, rows: range, columns: range, data_range: DataRange) -> Raster:
        decoded = read_window(self._reader, self._file, rows, columns)
        return read_decoded(decoded, self.metadata.name, data_range=data_range, n_jobs=1)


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
