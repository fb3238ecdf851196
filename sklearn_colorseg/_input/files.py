"""A collection of images that is too large for memory, and is decoded one file at a time."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from .frames import DataArrayLayout
from .raster import Raster

MAX_CACHED_BYTES = 2**27
"""Decoded files are cached up to this total size, so a small collection is read only once."""


class ImageDescriptor(NamedTuple):
    """The properties of an image that are available without decoding it again."""

    shape: tuple[int, int]
    n_valid: int
    prototype: Raster
    """A few of its pixels, with its dtype, channels and range."""


class FileRasters(Sequence[Raster]):
    """Rasters that are decoded on access. Iterate over them, since a list holds all in memory."""

    def __init__(self, images: Iterable[Any], read: Callable[[Any], Raster]) -> None:
        self._read, decoded_bytes = read, 0
        self._items: list[Any] = []
        self.descriptors: list[ImageDescriptor] = []
        for image in images:
            raster = read(image)
            self.descriptors.append(
                ImageDescriptor(raster.shape, raster.n_valid, raster.sample_evenly(64))
            )
            is_file = isinstance(image, str | os.PathLike)
            decoded_bytes += raster.data.nbytes * is_file
            is_evicted = is_file and self._items and decoded_bytes > MAX_CACHED_BYTES
            self._items.append(image if is_evicted else raster)

    def to_tuple_if_cached(self) -> Sequence[Raster]:
        """Return plain rasters if all are in memory."""
        return tuple(self._items) if all(isinstance(i, Raster) for i in self._items) else self

    @cached_property
    def frames(self) -> list[DataArrayLayout | None]:
        return [item.frame if isinstance(item, Raster) else None for item in self._items]

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        item = self._items[index]
        if isinstance(item, Raster):
            return item
        raster, (shape, _, prototype) = self._read(item), self.descriptors[index]
        if (raster.shape, raster.n_colors, raster.dtype) != (
            shape,
            prototype.n_colors,
            prototype.dtype,
        ):
            raise ValueError(f"{item} changed while it was being read.")
        return raster


class _LazySequence(Sequence[Any]):
    def __init__(self, compute: Callable[[int], Any], length: int) -> None:
        self._compute, self._indices = compute, range(length)

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: Any) -> Any:
        return self._compute(self._indices[index])


def map_rasters(function: Callable[..., Any], rasters: Sequence[Raster], *others: Any) -> Any:
    """Return a sequence like ``map``'s. For files, each result is recomputed on access."""
    results = _LazySequence(
        lambda index: function(rasters[index], *(o[index] for o in others)), len(rasters)
    )
    return results if isinstance(rasters, FileRasters) else list(results)


def get_descriptors(rasters: Sequence[Raster]) -> list[ImageDescriptor]:
    if isinstance(rasters, FileRasters):
        return rasters.descriptors
    return [ImageDescriptor(raster.shape, raster.n_valid, raster) for raster in rasters]


def get_lazy_rasters(rasters: Sequence[Raster]) -> Iterator[Raster]:
    """Yield what aligning a mask needs: each raster's metadata, and its pixels if it is rotated."""
    for index, prototype in enumerate(get_prototypes(rasters)):
        is_needed = isinstance(rasters, FileRasters) and rasters.frames[index] is not None
        yield (
            rasters[index]
            if is_needed or prototype.metadata.orientation not in (None, 1)
            else prototype
        )


def get_prototypes(rasters: Sequence[Raster]) -> Sequence[Raster]:
    """Return rasters with the same dtypes and ranges, without reading any file again."""
    return (
        [image.prototype for image in rasters.descriptors]
        if isinstance(rasters, FileRasters)
        else rasters
    )
