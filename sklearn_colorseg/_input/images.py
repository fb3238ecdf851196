"""Convert an array, a Pillow image or a file to a raster."""

import os
from dataclasses import replace
from functools import reduce
from typing import Any, Literal

import numpy as np
from PIL import Image

from .._files.bands import is_alpha_band
from .._files.decoding import decode
from .._files.image import DecodedImage, as_image_file, get_source_name
from .._numeric.ranges import DataRange, get_full_scale
from .._numeric.threads import map_on_threads, split_rows
from .raster import ImageMetadata, Raster, get_compiled_dtype, is_alpha_at_least

Alpha = bool | Literal["auto"]
MAX_WEIGHT = 1e30


def is_file_or_pillow(image: Any) -> bool:
    return isinstance(image, str | os.PathLike | Image.Image)


def read_raster(
    image: Any,
    mask: Any = None,
    alpha: Alpha = "auto",
    data_range: float | None = None,
    n_jobs: int | None = None,
) -> Raster:
    """Read an ``(h, w)`` or ``(h, w, c)`` array, a Pillow image or a path."""
    if not is_file_or_pillow(image):
        return read_array(image, mask, alpha, data_range, n_jobs)
    file = as_image_file(image, alpha=None if alpha == "auto" else alpha, data_range=data_range)
    decoded = decode(file, n_jobs=n_jobs)
    decoded = decoded if alpha == "auto" else decoded._replace(has_alpha=alpha)
    return read_decoded(decoded, get_source_name(file), mask, n_jobs=n_jobs)


def read_decoded(
    image: DecodedImage,
    name: str,
    mask: Any = None,
    data_range: DataRange | None = None,
    n_jobs: int | None = None,
) -> Raster:
    array = image.to_masked_array()
    raster = read_array(array, mask, image.has_alpha, data_range or image.white, n_jobs)
    metadata = ImageMetadata(name, image.info, image.orientation, image.georeference)
    return replace(raster, metadata=metadata)


def read_array(
    image: Any,
    mask: Any = None,
    alpha: Alpha = "auto",
    data_range: DataRange | float | None = None,
    n_jobs: int | None = None,
) -> Raster:
    """Read an array. `data_range` is its white level, or the range of its parent image."""
    array = np.asarray(image)
    check_image_array(array)
    data = np.ascontiguousarray(np.atleast_3d(array), dtype=get_compiled_dtype(array.dtype))

    input_mask = _combine_masks(image, mask, data.shape)
    valid = None if input_mask is None else ~_reduce_any_channel(input_mask, n_jobs)
    if alpha == "auto":
        alpha = data.shape[2] == 4
        if alpha:
            step = 1 + data[..., 3].size // 2**15  # A sample of rows is sufficient.
            alpha_sample = data[::step, :, 3]
            check_is_alpha(
                alpha_sample if valid is None else alpha_sample[valid[::step]], array.dtype
            )
    if alpha and data.shape[2] < 2:
        raise ValueError(
            "alpha=True needs a colour channel before the alpha channel; got 1 channel in all. "
            "Pass alpha=False."
        )
    n_colors = data.shape[2] - bool(alpha)

    if alpha:
        visible = data[..., -1] > 0 if data.dtype.kind == "f" else is_alpha_at_least(data, 1)
        valid = visible if valid is None else valid & visible
    extent = None
    if data.dtype.kind == "f":
        extent, valid = _scan_floats(data, n_colors, valid, n_jobs)
    is_inferred = data_range is None
    if not isinstance(data_range, DataRange):
        data_range = DataRange(array.dtype, data_range and float(data_range))
    raster = Raster(
        data,
        n_colors,
        data_range,
        extent,
        valid=None if valid is None or valid.all() else valid,
        input_mask=input_mask,
        has_channel_axis=array.ndim == 3,
    )
    return raster.infer_range() if is_inferred else raster


def check_image_array(array: Any) -> None:
    """Raise ValueError if the shape or dtype of `array` is invalid for an image."""
    if array.dtype.kind not in "buif":
        raise ValueError(f"An image must hold real numbers; got dtype {array.dtype}.")
    if array.ndim not in (2, 3):
        raise ValueError(f"An image must have shape (h, w) or (h, w, c); got {array.shape}.")
    if array.size == 0:
        raise ValueError(f"The image is empty: its shape is {array.shape}.")


def check_is_alpha(fourth_channel: Any, dtype: np.dtype) -> None:
    """Raise ValueError for a fourth channel that may be a spectral band."""
    if not is_alpha_band(fourth_channel, opaque := get_full_scale(dtype)):
        raise ValueError(
            f"Little of this image's fourth channel is opaque ({opaque:g}), so it may be a "
            "band and not alpha. Pass "
            "Pixels.from_image(image, alpha=False) for a band such as near infrared, "
            "or Pixels.from_image(image, alpha=True) for transparency."
        )


def check_mask_shape(mask: Any, image_shape: tuple[int, ...]) -> None:
    if np.shape(mask) != image_shape[:2]:
        raise ValueError(
            f"The mask has shape {np.shape(mask)}, but the image is {image_shape[:2]}. "
            "Give one value for each pixel, True where it is excluded."
        )


def check_weights(weights: np.ndarray) -> np.ndarray:
    weights = np.asarray(weights, dtype=np.float64).ravel()
    low = weights.min()
    high = weights.max()
    if not (low >= 0 and high < np.inf):
        raise ValueError(f"sample_weight must be finite and not negative; got {low:g} to {high:g}.")
    if high > MAX_WEIGHT:
        raise ValueError(
            f"sample_weight must be at most {MAX_WEIGHT:g}; got {high:g}. Divide it by its maximum."
        )
    # Weights below 1 / MAX_WEIGHT become 0, because dividing by their sum would overflow.
    return weights if low >= 1 / MAX_WEIGHT else np.where(weights < 1 / MAX_WEIGHT, 0, weights)


def _combine_masks(image: Any, mask: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    masks = []
    if np.ma.is_masked(image):
        masks.append(np.atleast_3d(np.ma.getmaskarray(image)))
    if mask is not None:
        check_mask_shape(mask, shape)
        masks.append(np.asarray(mask, dtype=bool)[..., None])
    return reduce(np.logical_or, masks) if masks else None


def _reduce_any_channel(flags: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Compute ``flags.any(axis=2)``, which numpy does one short row at a time."""
    height, width, n_channels = flags.shape
    result = np.empty((height, width), bool)

    def reduce_strip(rows: slice) -> None:
        flat = flags[rows].ravel()
        n_starts = len(flat) - n_channels + 1
        shifted = (flat[shift : shift + n_starts] for shift in range(n_channels))
        result[rows].ravel()[:] = reduce(np.logical_or, shifted)[::n_channels]

    map_on_threads(reduce_strip, split_rows(height, width), n_jobs)
    return result


def _scan_floats(
    data: np.ndarray, n_colors: int, valid: np.ndarray | None, n_jobs: int | None
) -> tuple[tuple[float, float] | None, np.ndarray | None]:
    """Return the range of the valid colours, and `valid` without the NaN pixels."""
    is_valid = np.ones(data.shape[:2], bool) if valid is None else valid

    def scan_strip(rows: slice) -> tuple[float, float]:
        colors = data[rows, :, :n_colors]
        if valid is None:
            low = colors.min()
            if not np.isnan(low):
                return low, colors.max()
        is_valid[rows] &= ~_reduce_any_channel(np.isnan(colors), 1)
        valid_colors = colors.reshape(-1, n_colors).compress(is_valid[rows].ravel(), axis=0)
        return valid_colors.min(initial=np.inf), valid_colors.max(initial=-np.inf)

    # A small strip stays in the CPU cache for the second pass.
    strips = split_rows(data.shape[0], data.shape[1], max_pixels=2**17)
    lows, highs = zip(*map_on_threads(scan_strip, strips, n_jobs), strict=True)
    low = float(min(lows))
    high = float(max(highs))
    if low == -np.inf or high == np.inf:
        raise ValueError(
            "The image contains infinity. Mask those pixels with "
            "numpy.ma.masked_invalid(image), or replace them."
        )
    return (low, high) if low <= high else None, is_valid
