"""An image larger than memory, held as a dask array."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import batched, pairwise, product
from typing import Any

import numpy as np
from joblib import parallel_config

from .._numeric.ranges import DataRange
from .images import (
    Alpha,
    check_image_array,
    check_is_alpha,
    check_mask_shape,
    check_weights,
    read_array,
)
from .raster import ImageMetadata, Raster
from .source import Tile, make_tile
from .tiled import TiledImage, apply_steps

FAN_IN = 16
"""The number of tiles' results that are merged at a time."""
_MIN_TILE_SIDE = 1024


def is_dask_array(value: Any) -> bool:
    # A caller that holds a dask array has imported dask, so no import is needed here.
    module = sys.modules.get("dask.array")
    return module is not None and isinstance(value, module.Array)


class ChunkedImage(TiledImage):
    """A lazy ``(h, w, c)`` image whose chunks hold whole pixels."""

    def __init__(
        self, array: Any, mask: Any, alpha: Alpha, white: float | None, metadata: ImageMetadata
    ) -> None:
        import dask.array as da

        check_image_array(array)
        image = da.atleast_3d(array).rechunk({2: -1})
        if mask is not None:
            check_mask_shape(mask, image.shape)
            mask = da.broadcast_to(da.asarray(mask)[..., None], image.shape)
            image = da.ma.masked_array(image, mask.rechunk(image.chunks))
        self._array = image
        self.shape = image.shape[:2]
        self._has_channel_axis = array.ndim == 3
        self._is_alpha_guessed = alpha == "auto" and image.shape[2] == 4
        self._has_alpha = self._is_alpha_guessed if alpha == "auto" else bool(alpha)
        height, width = (side * -(-_MIN_TILE_SIDE // side) for side in image.chunksize[:2])
        self.tile_shape = height, width
        pixel = np.ones((1, 1, image.shape[2]), image.dtype)
        self.prototype = replace(read_array(pixel, None, self._has_alpha, white), metadata=metadata)

    def load(self, n_jobs: int | None = None) -> Raster:
        raise ValueError(
            "This needs the whole image in memory, and a dask array must be a single image. "
            "Call .compute() first."
        )

    def check_alpha(self) -> None:
        if self._is_alpha_guessed:  # A single chunk may be unrepresentative.
            check_is_alpha(self.thumbnail.data[..., 3], self._array.dtype)

    def reduce_tiles[Result](
        self,
        function: Callable[[Tile, Raster, np.ndarray | None], Result],
        merge: Callable[[list[Result], tuple[int, int]], Result],
        weights: Any,
        stage: str,
        halo_width: int = 0,
        n_jobs: int | None = None,
    ) -> Iterator[Result]:
        import dask
        import dask.array as da

        padded, _, tiles = self._add_halo(halo_width)
        if weights is not None and not is_dask_array(weights):
            weights = da.from_array(weights, name=False)  # With no name, dask hashes nothing.
        sizes = tuple(len(t.rows) for t in tiles[:, 0]), tuple(len(t.columns) for t in tiles[0])
        weight_chunks = (
            [None] * tiles.size if weights is None else weights.rechunk(sizes).to_delayed().flat
        )
        process = dask.delayed(
            self._create_task(lambda t, r, w: function(t, r, w if w is None else check_weights(w)))
        )
        tasks = zip(padded.to_delayed().flat, tiles.flat, weight_chunks, strict=True)
        parts = [process(chunk, dask.delayed(tile, traverse=False), w) for chunk, tile, w in tasks]
        while len(parts) > 1:
            parts = [
                dask.delayed(merge)(list(group), (len(parts), index)) if group[1:] else group[0]
                for index, group in enumerate(batched(parts, FAN_IN, strict=False))
            ]
        yield parts[0].compute()

    def map_pixels(
        self, function: Callable[[Raster], np.ndarray], halo_width: int, like: Any = None
    ) -> Any:
        import dask.array as da

        padded, depth, tiles = self._add_halo(halo_width)
        process = self._create_task(lambda tile, raster: function(raster))
        meta = da.utils.meta_from_array(self._array if like is None else like)
        channels = padded.chunks[2:] if like is None else [(size,) for size in like.shape[2:]]
        result = padded.map_blocks(
            lambda chunk, block_id: process(chunk, tiles[block_id[:2]]),
            dtype=meta.dtype,
            meta=meta,
            **{"chunks": (*padded.chunks[:2], *channels)} if channels else {"drop_axis": 2},
        )
        if any(depth.values()):  # The overlap has merged chunks that are narrower than itself.
            result = da.overlap.trim_internal(result, depth, "none")
            result = result.rechunk((*self._array.chunks[:2], *channels))
        return result[..., 0] if like is None and not self._has_channel_axis else result

    def _look_up_classes(self, labels: Any, classes: np.ndarray) -> Any:
        """Stores keep no mask, so where pixels may be missing they are -1 or an empty string."""
        from dask.array.utils import meta_from_array

        is_masked = np.ma.isMaskedArray(meta_from_array(self._array))
        if is_masked or self._has_alpha or self._array.dtype.kind == "f":
            nodata = np.array("" if classes.dtype.kind in "OSU" else np.int32(-1))
            classes = np.concatenate([classes, np.broadcast_to(nodata, (1, *classes.shape[1:]))])
        labels = labels[..., None] if classes.ndim > 1 else labels
        return labels.map_blocks(
            lambda chunk: classes[chunk.reshape(chunk.shape[:2])],
            chunks=(*labels.chunks[:2], *classes.shape[1:]),
            dtype=classes.dtype,
            meta=np.empty((0,) * labels.ndim, classes.dtype),
        )

    def _read(self, rows: range, columns: range, data_range: DataRange) -> Raster:
        window = self._array[rows.start : rows.stop, columns.start : columns.stop].compute()
        raster = read_array(window, alpha=self._has_alpha, data_range=data_range, n_jobs=1)
        return replace(raster, metadata=self.prototype.metadata)

    def _add_halo(self, halo_width: int) -> tuple[Any, dict[int, int], np.ndarray]:
        """Return the overlapping chunks, their overlap on each axis, and a grid of their tiles."""
        from dask.array.overlap import overlap

        halo_width += self._step_halo_width
        depth = {
            axis: min(halo_width, size) * (self._array.numblocks[axis] > 1)
            for axis, size in enumerate(self.shape)
        }
        padded = overlap(self._array, depth, "none") if any(depth.values()) else self._array
        spans = []
        for axis, sizes in enumerate(padded.chunks[:2]):
            # Each border between two chunks has added the depth to both.
            borders = np.cumsum(sizes[:-1]) - depth[axis] * np.arange(1, 2 * len(sizes) - 1, 2)
            spans.append([range(*ends) for ends in pairwise([0, *borders, self.shape[axis]])])
        tiles = np.empty(padded.numblocks[:2], object)
        for index, (rows, columns) in enumerate(product(*spans)):
            tile = make_tile(rows, columns, self.shape, halo_width)
            tiles[divmod(index, tiles.shape[1])] = tile._replace(key=(0, index))
        return padded, depth, tiles

    def _create_task(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Wrap a function of a tile and its raster for a worker, without the array's graph."""
        read = partial(read_array, alpha=self._has_alpha, data_range=self.data_range)
        steps = self._steps

        def process_chunk(chunk: np.ndarray, tile: Tile, *arguments: Any) -> Any:
            with parallel_config(n_jobs=1):  # Dask runs the chunks in parallel.
                return function(tile, apply_steps(steps, read(chunk), tile), *arguments)

        return process_chunk
