"""Collections that are too large for memory, whose files are decoded again at each use."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .raster import Raster
from .source import ImageSource

MAX_CACHED_BYTES = 2**27
"""Decoded files are cached up to this total size, so a small collection is read only once."""


class EvictedImage(ImageSource):
    """A file that was decoded once, of which only the properties are kept."""

    def __init__(self, path: Any, raster: Raster, read: Callable[[Any], Raster]) -> None:
        self._path = path
        self._read = read
        self.shape = raster.shape
        self.n_valid = raster.n_valid
        self.data_range = raster.data_range
        self.prototype = raster.sample_evenly(64)

    def load(self, n_jobs: int | None = None) -> Raster:
        raster = self._read(self._path)
        expected = self.shape, self.prototype.n_colors, self.prototype.dtype
        if (raster.shape, raster.n_colors, raster.dtype) != expected:
            raise ValueError(f"{self._path} changed while it was being read.")
        return raster


def read_collection(items: Iterable[Any], read: Callable[[Any], Raster]) -> list[ImageSource]:
    images: list[ImageSource] = []
    decoded_bytes = 0
    for item in items:
        raster = read(item)
        is_file = isinstance(item, str | os.PathLike)
        decoded_bytes += raster.data.nbytes * is_file
        is_evicted = is_file and images and decoded_bytes > MAX_CACHED_BYTES
        images.append(EvictedImage(item, raster, read) if is_evicted else raster)
    return images


def map_rasters(function: Callable[[Any], Any], images: Sequence[Any]) -> Sequence[Any]:
    """Return a sequence like ``map``'s. It is lazy unless all `images` are in memory."""
    is_in_memory = not isinstance(images, _LazyMap) and all(isinstance(i, Raster) for i in images)
    return list(map(function, images)) if is_in_memory else _LazyMap(function, images)


class _LazyMap[Item](Sequence[Item]):
    """Each access computes its item again, so few are in memory at a time."""

    def __init__(self, function: Callable[[Any], Item], arguments: Sequence[Any]) -> None:
        self._function = function
        self._arguments = arguments

    def __len__(self) -> int:
        return len(self._arguments)

    def __getitem__(self, index: Any) -> Any:
        return self._function(self._arguments[index])
