"""An image larger than memory, held as a dask array."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._numeric.ranges import DataRange
from .frames import DataArrayLayout
from .images import Alpha, check_image_array, check_is_alpha, check_mask_shape, read_array
from .raster import ImageMetadata, Raster
from .tiled import TiledImage

_MIN_TILE_SIDE = 1024


def is_dask_array(value: Any) -> bool:
    # A caller that holds a dask array has imported dask, so no import is needed here.
    module = sys.modules.get("dask.array")
    return module is not None and isinstance(value, module.Array)


class ChunkedImage(TiledImage):
    """A lazy ``(h, w, c)`` image whose chunks hold whole pixels."""

    def __init__(
        self,
        array: Any,
        mask: Any = None,
        alpha: Alpha = "auto",
        white: float | None = None,
        frame: DataArrayLayout | None = None,
    ) -> None:
        import dask.array as da

        check_image_array(array)
        image = da.atleast_3d(array).rechunk({2: -1})
        if mask is not None:
            check_mask_shape(mask, image.shape)
            mask = da.broadcast_to(da.asarray(mask)[..., None], image.shape)
            image = da.ma.masked_array(image, mask.rechunk(image.chunks))
        self.array, self.shape, self.frame = image, image.shape[:2], frame
        self.has_channel_axis = array.ndim == 3
        self._is_alpha_guessed = alpha == "auto" and image.shape[2] == 4
        self.has_alpha = self._is_alpha_guessed if alpha == "auto" else bool(alpha)
        height, width = (side * -(-_MIN_TILE_SIDE // side) for side in image.chunksize[:2])
        self.tile_shape = height, width
        pixel = np.ones((1, 1, image.shape[2]), image.dtype)
        prototype = read_array(pixel, alpha=self.has_alpha, data_range=white)
        self.prototype = replace(
            prototype, metadata=ImageMetadata(georeference=frame.georeference if frame else None)
        )

    @property
    def may_have_nodata(self) -> bool:
        from dask.array.utils import meta_from_array

        is_masked = np.ma.isMaskedArray(meta_from_array(self.array))
        return self.has_alpha or is_masked or self.array.dtype.kind == "f"

    def check_alpha(self) -> None:
        if self._is_alpha_guessed:  # A single chunk may be unrepresentative.
            check_is_alpha(self.thumbnail.data[..., 3], self.array.dtype)

    def get_chunk_reader(self) -> Callable[[np.ndarray], Raster]:
        """Return the function that turns a computed chunk into a raster. It can be pickled."""
        # Dask runs the chunks in parallel, so each takes one thread.
        return partial(read_array, alpha=self.has_alpha, data_range=self.data_range, n_jobs=1)

    def read(self, rows: range, columns: range, data_range: DataRange) -> Raster:
        window = self.array[rows.start : rows.stop, columns.start : columns.stop].compute()
        return read_array(window, alpha=self.has_alpha, data_range=data_range, n_jobs=1)
