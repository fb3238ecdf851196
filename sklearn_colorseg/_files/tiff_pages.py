"""Find the pages of a TIFF that hold its image, and read any window of their samples."""

import math
import re
from itertools import product
from typing import Any

import numpy as np
from tifffile import COMPRESSION, TIFF, TiffFile, TiffPage, TiffPageSeries

from .._numeric.threads import map_on_threads
from .image import RefusedError, check_frame_count, translate_decoder_errors
from .pillow import is_lossy_webp

JPEG_COMPRESSIONS = (6, 7, 33007, 34892)

_AUXILIARY_SERIES_NAME = re.compile(
    r"(label|macro|thumbnail|overview|preview)( image)?", re.IGNORECASE
)
_CONTIGUOUS_BLOCK_PIXELS = 2**16


def find_image_pages(tiff: TiffFile, allows_pages: bool) -> list[Any]:
    """Return the pages of the image, without masks, thumbnails and a slide's labels.

    With `allows_pages`, pages of one size are bands, unless they are a time series.
    """
    with translate_decoder_errors():
        # tifffile only logs that a file ends before the page of a mask or a channel.
        tiff.filehandle.seek(tiff.pages.next_page_offset)
        if any(tiff.filehandle.read(tiff.tiff.offsetsize)):
            raise OSError("a page is missing")
        candidates = [series for series in tiff.series if not series.keyframe.is_mask]
    if not candidates:
        raise RefusedError("is damaged or truncated: it has no page.")
    images = [
        series
        for series in candidates
        if not (series.keyframe.is_reduced or _AUXILIARY_SERIES_NAME.fullmatch(series.name or ""))
    ] or candidates
    main = max(images, key=lambda series: math.prod(_get_page_shape(series.keyframe)))
    images = [s for s in images if s is main or not _is_thumbnail(s.keyframe, main.keyframe)]
    layouts = {(series.keyframe.shape, series.dtype) for series in images}
    if not (allows_pages and len(layouts) == 1 and all("T" not in s.axes for s in images)):
        check_frame_count(sum(map(_count_frames, images)))
    with translate_decoder_errors():
        pages = [page for series in images for page in series]
    if any(page is None for page in pages):
        raise RefusedError("lacks some of its channels, which belong in other files.")
    if sum(series.size for series in images) != len(pages) * main.keyframe.size:
        raise RefusedError("has fewer pages than channels. Save it as OME-TIFF.")
    return pages


def _get_page_shape(page: TiffPage) -> tuple[int, int]:
    return page.imagelength, page.imagewidth


def _is_thumbnail(page: TiffPage, main: TiffPage) -> bool:
    """Detect a thumbnail by size and aspect ratio, since not every program flags it."""
    height, width = _get_page_shape(page)
    full_height, full_width = _get_page_shape(main)
    aspect_error = abs(height * full_width - width * full_height)
    return 2 * width <= full_width + 1 and aspect_error <= full_width + full_height


def _count_frames(series: TiffPageSeries) -> int:
    sizes = zip(series.axes, series.shape, strict=True)
    return math.prod(size for axis, size in sizes if axis not in "YXSCE")


class PageSamples:
    """The stored values of pages with one layout, with each page's samples as further bands."""

    def __init__(self, pages: list[Any]) -> None:
        self._pages = pages
        pages[0].parent.filehandle.set_lock(True)
        self._keyframe = keyframe = pages[0].keyframe
        if keyframe.dtype is None or keyframe.dtype.kind not in "buif":
            raise RefusedError("holds samples that are not real numbers.")
        if keyframe.compression not in TIFF.DECOMPRESSORS:
            name = getattr(keyframe.compression, "name", keyframe.compression)
            raise RefusedError(
                f"has the compression {name}, which tifffile cannot read. Save the file with "
                "Deflate or LZW."
            )
        self.shape = (*_get_page_shape(keyframe), len(pages) * keyframe.samplesperpixel)
        self.dtype = np.dtype(
            np.uint8 if keyframe.dtype.kind == "b" else keyframe.dtype
        ).newbyteorder("=")
        self._plane_count = keyframe.shaped[0]
        self._interleaved_count = keyframe.shaped[-1]
        with translate_decoder_errors():
            # Uncompressed, contiguous rows can be read in blocks of any size.
            self._is_contiguous = (
                not keyframe.is_tiled
                and not keyframe.is_subsampled
                and keyframe.is_final
                and all(min(page.databytecounts) > 0 and page.is_contiguous for page in pages)
            )
            self.block_shape = (keyframe.tilelength, keyframe.tilewidth)
            """The height and width of the smallest block that can be decoded."""
            if not keyframe.is_tiled:
                row_count = _CONTIGUOUS_BLOCK_PIXELS // keyframe.imagewidth + 1
                self.block_shape = (
                    row_count if self._is_contiguous else keyframe.rowsperstrip,
                    keyframe.imagewidth,
                )
            self.grid_shape = (
                -(-self.shape[0] // self.block_shape[0]),
                -(-self.shape[1] // self.block_shape[1]),
            )
            self._decode = keyframe.decode

    @property
    def is_lossy(self) -> bool:
        if self._keyframe.compression != COMPRESSION.WEBP:
            return self._keyframe.compression in JPEG_COMPRESSIONS
        page = self._pages[0]
        first = int(np.argmax(np.array(page.databytecounts) > 0))
        return is_lossy_webp(self._read_encoded_block(page, first))

    def read(self, rows: range, columns: range, n_jobs: int | None = 1) -> np.ndarray:
        """Return a window, of shape (h, w, bands)."""
        window = np.empty((len(rows), len(columns), self.shape[2]), self.dtype)
        height, width = self.block_shape
        planes = list(product(self._pages, range(self._plane_count)))

        def copy_block(block_index: tuple[int, int]) -> None:
            block_y, window_y = _find_overlap(block_index[0] * height, height, rows)
            block_x, window_x = _find_overlap(block_index[1] * width, width, columns)
            for plane_index, (page, plane) in enumerate(planes):
                bands = slice(
                    plane_index * self._interleaved_count,
                    (plane_index + 1) * self._interleaved_count,
                )
                with translate_decoder_errors():
                    block = self._read_block(page, plane, *block_index)
                    values = 0 if block is None else block[block_y, block_x]
                    window[window_y, window_x, bands] = values

        block_indices = product(
            range(rows.start // height, -(-rows.stop // height)),
            range(columns.start // width, -(-columns.stop // width)),
        )
        map_on_threads(copy_block, list(block_indices), n_jobs)
        return window

    def _read_block(self, page: Any, plane: int, row: int, column: int) -> np.ndarray | None:
        """Decode a tile or strip. A sparse file leaves out the empty ones."""
        keyframe = self._keyframe
        height, width = self.block_shape
        if self._is_contiguous:
            row_bytes = width * self._interleaved_count * self.dtype.itemsize
            start = page.dataoffsets[0] + (plane * self.shape[0] + row * height) * row_bytes
            row_count = min(height, self.shape[0] - row * height)
            content = self._read_bytes(page, start, row_count * row_bytes)
            stored_dtype = self.dtype.newbyteorder(page.parent.byteorder)
            return np.frombuffer(content, stored_dtype).reshape(row_count, width, -1)

        index = (plane * self.grid_shape[0] + row) * self.grid_shape[1] + column
        content = self._read_encoded_block(page, index)
        if not content:
            return None
        tables = {"jpegtables": page.jpegtables, "jpegheader": keyframe.jpegheader}
        return self._decode(content, index, **tables)[0][0]

    def _read_encoded_block(self, page: Any, index: int) -> bytes:
        start = page.dataoffsets[index]
        size = page.databytecounts[index]
        return self._read_bytes(page, start, size) if start else b""

    def _read_bytes(self, page: Any, start: int, size: int) -> bytes:
        file = page.parent.filehandle
        with self._pages[0].parent.filehandle.lock:
            if file.closed:  # An OME-TIFF's channel may be stored in another file.
                file.open()
            if start + size > file.size:
                raise RefusedError("is damaged or truncated: its pixels end after the file does.")
            file.seek(start)
            return file.read(size)


def _find_overlap(start: int, size: int, window: range) -> tuple[slice, slice]:
    """Return the intersection of a block and `window`, as a slice of each."""
    low = max(start, window.start)
    high = min(start + size, window.stop)
    return slice(low - start, high - start), slice(low - window.start, high - window.start)
