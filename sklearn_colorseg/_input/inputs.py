"""Detect the layout of an input, validate it and read it."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import check_array

from .._files.animation import read_animation
from .._files.decoding import open_reader, read_full_image
from .._files.image import (
    DEFAULT_MAX_PIXELS,
    Reader,
    as_image_file,
    check_pixel_count,
    get_source_name,
    prefix_errors_with_name,
)
from .._files.listing import find_photographs
from .._numeric.ranges import DataRange
from .chunked import is_dask_array
from .data_arrays import find_band_dimension, is_data_array, is_data_frame, is_grey, move_bands_last
from .files import read_collection
from .images import check_weights, is_file_or_pillow, read_array, read_decoded
from .pixels import Layout, Pixels, read_image, split_flat
from .raster import ImageMetadata, Raster, get_compiled_dtype
from .tiled import WindowedImage, read_corner_if_large

MAX_WINDOWED_PIXELS = 1000 * DEFAULT_MAX_PIXELS
MAX_IMPLICIT_CHANNELS = 32

Weights = Sequence[np.ndarray | None]
"""Flat weights for each raster, or None where all pixels have equal weight."""


def open_file(
    source: Any,
    n_jobs: int | None = None,
    allows_frames: bool = False,
    reader: Reader | None = None,
) -> Pixels:
    """Read a file into memory or, if it is large and supports windowed reads, only its header."""
    file = as_image_file(source)
    reader = reader or open_reader(file)
    name = get_source_name(file)
    if allows_frames and not file.bands and (animation := read_animation(file, reader)):
        has_alpha = animation.frames.shape[3] == 4
        metadata = ImageMetadata(name, animation.info)
        frames = [read_array(f, None, has_alpha, file.data_range) for f in animation.frames]
        stack = _join_images([replace(frame, metadata=metadata) for frame in frames], "stack")
        return replace(stack, timing=animation.timing)
    with prefix_errors_with_name(file):
        check_pixel_count(reader.shape, file.max_pixels, MAX_WINDOWED_PIXELS)
    if corner := read_corner_if_large(reader, file, is_mask=False):
        return Pixels((WindowedImage(reader, file, corner),), "image")
    decoded = read_full_image(reader, file, False, n_jobs)
    return Pixels((read_decoded(decoded, name, n_jobs=n_jobs),), "image")


def read_input(X: Any, n_jobs: int | None = None, allows_windows: bool = False) -> Pixels:
    """Read a table, an image, a stack or a collection. A dask array stays lazy."""
    X = expand_paths(X)
    X = open_file(X, n_jobs) if is_file_or_pillow(X) else X
    if isinstance(X, Pixels):
        is_loaded = allows_windows or not X.is_tiled
        return X if is_loaded else replace(X, images=(X.images[0].prefetch(n_jobs),))
    if is_collection(X):
        return _join_images(read_collection(X, lambda x: read_one_image(x, n_jobs)), "collection")
    if is_data_array(X) and X.ndim == 4 and len(X):
        dimension = move_bands_last(X).dims[0]
        images = [read_one_image(image, n_jobs) for image in X.transpose(dimension, ...)]
        return replace(_join_images(images, "stack"), stack_dimension=dimension)
    if is_data_array(X) and (is_grey(X) or (X.ndim == 3 and find_band_dimension(X))):
        return read_image(X, n_jobs=n_jobs)
    if is_data_frame(X) or hasattr(X, "toarray"):
        return _read_table(X)
    X = X if is_dask_array(X) or (is_data_array(X) and X.ndim == 3) else np.asanyarray(X)
    if X.shape == (0,):
        raise ValueError("X is empty: it holds no image and no pixel.")
    _check_last_axis(X.shape)
    if X.ndim == 3:
        return read_image(X, n_jobs=n_jobs)
    if is_dask_array(X):
        raise ValueError(f"A dask array must be one image of shape (h, w, c); got {X.shape}.")
    if X.ndim < 3:
        return _read_table(X)
    if X.ndim > 4 or not len(X):
        raise ValueError(
            f"An array of shape {X.shape} is empty or has too many axes. Give a "
            "table (n, c), an image (h, w, c) or a stack (n, h, w, c)."
        )
    return _join_images([read_one_image(image, n_jobs) for image in X], "stack")


def read_pixels(X: Any, n_jobs: int | None = None) -> Pixels:
    """Read any input into memory, for code that passes over it several times."""
    pixels = read_input(read_files(X), n_jobs)
    return replace(pixels, images=tuple(pixels.rasters))


def read_one_image(image: Any, n_jobs: int | None = None) -> Raster:
    pixels = read_input(image, n_jobs)
    if pixels.layout != "image":
        raise ValueError(
            f"Each item of a list must be one image; got a {pixels.layout} of shape "
            f"{np.shape(image)}. Give a grey image as image[..., None]."
        )
    return pixels.images[0].load(n_jobs)


def is_directory(value: Any) -> bool:
    return isinstance(value, str | os.PathLike) and os.path.isdir(value)


def expand_paths(X: Any) -> Any:
    """List the photographs of a directory, or the items of an iterable that is no array."""
    if is_directory(X):
        if not (paths := find_photographs(X)):
            raise ValueError(f"The directory {X} holds no image files.")
        return paths
    is_array = isinstance(X, str | bytes | list | tuple) or hasattr(X, "shape")
    return X if is_array or not isinstance(X, Iterable) else list(X)


def read_files(X: Any) -> Any:
    """Decode any files in `X`, so that several calls need not each do it.

    Arrays stay as they are, because a user's own pipeline step may expect them.
    """
    if is_collection(X := expand_paths(X)):
        return [read_files(image) for image in X]
    return read_input(X) if is_file_or_pillow(X) or isinstance(X, Pixels) else X


def split_images(X: Any) -> tuple[list[Any], Layout]:
    """List the images of an input, without reading those that are still files."""
    if is_collection(X := expand_paths(X)):
        return list(X), "collection"
    if is_file_or_pillow(X) or (isinstance(X, np.ndarray) and X.ndim == 3):
        return [X], "image"
    pixels = read_input(X, allows_windows=True)
    require_images(pixels, "Working image by image")
    if isinstance(X, np.ndarray):
        return list(X), pixels.layout
    return [Pixels((image,), "image") for image in pixels.images], pixels.layout


def require_images(pixels: Pixels, operation: str) -> None:
    """Raise ValueError for a table, because `operation` needs neighbouring pixels."""
    if pixels.layout == "table":
        raise ValueError(
            f"{operation} needs an image, because a table of shape {pixels.shape} has no "
            "neighbours. Pass an (h, w, c) array, or Pixels.from_image(grey) for a "
            "grey (h, w) array."
        )


def _split_weights(values: Any, pixels: Pixels) -> list[np.ndarray]:
    """Split weights, flat or in the labels' layout, into one flat array for each raster."""
    shapes = pixels.image_shapes
    if pixels.layout in ("stack", "collection") and len(values) == len(shapes):
        parts = [np.asarray(part) for part in values]
    else:
        parts = [np.asarray(values)]
    if len(parts) == 1 and parts[0].shape == (len(pixels),):
        return split_flat(parts[0], pixels)
    actual_shapes = [part.shape for part in parts]
    if actual_shapes != shapes or pixels.layout == "table":
        expected = [(len(pixels),)] if pixels.layout == "table" else shapes
        raise ValueError(
            "sample_weight must have one value for each pixel, so the shape "
            f"{', '.join(map(str, expected[:3]))}; got {', '.join(map(str, actual_shapes[:3]))}."
        )
    return [part.ravel() for part in parts]


def read_weights(sample_weight: Any, pixels: Pixels) -> Weights:
    if sample_weight is None:
        return [None] * len(pixels.images)
    if pixels.is_tiled:  # These stay lazy, and are checked tile by tile.
        if np.shape(sample_weight) != (shape := pixels.images[0].shape):
            raise ValueError(
                f"sample_weight must have the shape {shape}; got {np.shape(sample_weight)}."
            )
        return [sample_weight if is_dask_array(sample_weight) else np.asarray(sample_weight)]
    if np.isscalar(sample_weight):
        sample_weight = np.full(len(pixels), sample_weight)
    return [check_weights(part) for part in _split_weights(sample_weight, pixels)]


def is_collection(X: Any) -> bool:
    if isinstance(X, list | tuple):
        if len(X) > 1 and all(isinstance(item, str) and len(item) == 1 for item in X):
            raise ValueError(
                "A search has split a path into characters. Pass [path] with "
                "cv=SameImageSplit(), or a list of paths."
            )
    # Paths also come as a pandas column or an array of strings.
    elif getattr(X, "ndim", 0) != 1 or X.dtype.kind not in "OU":
        return False
    first = next(iter(X), None)
    return is_file_or_pillow(first) or isinstance(first, Pixels) or getattr(first, "ndim", 0) >= 2


def _join_images(images: Sequence[Any], layout: Layout) -> Pixels:
    first = images[0].prototype
    for index, raster in enumerate(image.prototype for image in images):
        if (raster.n_colors, raster.n_channels) != (first.n_colors, first.n_channels):
            raise ValueError(
                f"Image {index} has {raster.n_channels} channels, but image 0 has "
                f"{first.n_channels}. Images that share a model need the same "
                "channels: convert them, or fit each on its own with PerImage."
            )
    if layout == "stack":  # All frames of a stack share one data range, even dark ones.
        data_range = DataRange.combine([raster.data_range for raster in images])
        images = [replace(raster, data_range=data_range) for raster in images]
    return Pixels(images, layout)


def _check_last_axis(shape: tuple[int, ...]) -> None:
    if len(shape) >= 2 and shape[-1] > MAX_IMPLICIT_CHANNELS:
        raise ValueError(
            f"An array of shape {shape} is ambiguous: its last axis is longer than "
            f"{MAX_IMPLICIT_CHANNELS}, so it may not hold channels. For a grey image or a "
            "grey stack, pass X[..., None]. For channels first, pass "
            "numpy.moveaxis(X, -3, -1). For a hyperspectral image, pass "
            "Pixels.from_image(X). For a wide table, pass a DataFrame."
        )


def _read_table(X: Any) -> Pixels:
    valid = input_mask = None
    if np.ma.is_masked(X) and X.ndim == 2:
        input_mask = np.ma.getmaskarray(X)[:, None]
        valid = np.asarray(~input_mask.any(axis=2))
        X = np.where(input_mask[:, 0] & ~np.isfinite(X.data), 0, X.data).astype(X.dtype)
    # Skip check_array for a numeric ndarray, because it costs as much as a fit.
    if not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "buif"):
        X = check_array(X, input_name="X")
    data = np.ascontiguousarray(X, dtype=get_compiled_dtype(X.dtype))
    extent = None
    if data.dtype.kind == "f":
        valid_rows = data if valid is None or not valid.any() else data[valid[:, 0]]
        extent = float(valid_rows.min()), float(valid_rows.max())
        if not np.isfinite(extent).all():
            check_array(X, input_name="X")
    raster = Raster(data[:, None], X.shape[1], DataRange(X.dtype, None), extent, valid, input_mask)
    colors = data[:0] if X.dtype == np.uint8 else raster.sample_evenly(2**13).colors
    data_range = DataRange.infer(colors, X.dtype, is_table=True)
    return Pixels((replace(raster, data_range=data_range),), "table")
