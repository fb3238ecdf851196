"""The rules for bands that all readers share: selection, alpha, nodata and bit depth."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from .._numeric.ranges import get_full_scale
from .image import DecodedImage, ImageFile, Reader, RefusedError

_MAX_ALPHA_SAMPLE_BLOCKS = 24


def is_alpha_band(values: np.ndarray, opaque: float, max_partial_fraction: float = 0.5) -> bool:
    """Distinguish alpha from a spectral band, whose values are rarely 0 or `opaque`."""
    visible_count = np.count_nonzero(values > 0)
    # Lossy compression leaves opaque pixels slightly under the full value.
    partial_count = visible_count - np.count_nonzero(values >= max(0.97 * opaque, 1e-30))
    # A cut-out with a wide shadow has many partial values, but also an opaque part.
    is_soft_cutout = 2 * partial_count <= values.size and partial_count <= 0.9 * visible_count
    return bool(partial_count <= max_partial_fraction * visible_count or is_soft_cutout)


def resolve_alpha_tag(reader: Reader, file: ImageFile, band_count: int, index: int) -> bool:
    """Return whether the band at `index`, which is tagged as alpha, is transparency.

    GDAL gives that tag to the fourth of any four 8-bit bands. `reader` must still return
    the band at `index`, and the check reads a sample of its blocks.
    """
    if index + 1 in (file.bands or ()) or file.alpha is not None:
        return bool(file.alpha) and index + 1 not in (file.bands or ())
    block_shape = [min(max(side, 64), 1024) for side in reader.block_shape]
    grid_shape = [-(-size // side) for size, side in zip(reader.shape, block_shape, strict=True)]
    samples = []
    for block in np.random.default_rng(0).permutation(grid_shape[0] * grid_shape[1]).tolist():
        spans = zip(divmod(block, grid_shape[1]), block_shape, reader.shape, strict=True)
        rows, columns = (range(size)[i * side : (i + 1) * side] for i, side, size in spans)
        window = reader.read(rows, columns)
        band = np.ma.compressed(window.to_masked_array()[..., index])
        if band.any():
            samples.append(band)
        if len(samples) == _MAX_ALPHA_SAMPLE_BLOCKS:
            break
    # Without a georeference the tag is rarely GDAL's default, so allow more partial alpha.
    max_partial_fraction = 0.5 if window.georeference else 0.9
    if not samples or is_alpha_band(
        values := np.concatenate(samples), values.max(), max_partial_fraction
    ):
        return True
    if window.georeference or file.bands:  # Assume a spectral band, without an error.
        return False
    raise RefusedError(
        f"has band {index + 1} tagged as alpha, but little of it is opaque, so it may be a band "
        f"such as near infrared. For a band, pass --bands "
        f"{','.join(map(str, range(1, band_count + 1)))} or Pixels.from_image(path, alpha=False). "
        "For transparency, save it as PNG or pass Pixels.from_image(path, alpha=True)."
    )


def find_nodata(planes: Iterable[Any], nodata: float, stored_dtype: np.dtype) -> Any:
    """Flag the missing pixels of `planes`, which may be NumPy or dask arrays.

    A valid pixel may be 0 or saturated in one band, so such a value must be in all bands.
    Any other value, such as -9999, is a sentinel, and masks the pixel if it is in any band.
    """
    limits = np.iinfo(stored_dtype) if stored_dtype.kind in "ui" else None
    is_limit = limits is not None and (limits.bits == 8 or nodata in (limits.min, limits.max))
    matches = (_match_value(plane, nodata) for plane in planes)
    return reduce(np.logical_and if nodata == 0 or is_limit else np.logical_or, matches)


def _match_value(plane: Any, value: float) -> Any:
    if np.isnan(value) or plane.dtype.kind != "f":
        return np.isnan(plane) if np.isnan(value) else plane == value
    # The lowest float32 is often written with too few digits, or rounded past itself.
    limit = float(np.finfo(plane.dtype).max)
    is_extreme = np.isfinite(value) and abs(float(value)) > limit * (1 - 1e-5)
    return plane == plane.dtype.type(np.copysign(limit, value) if is_extreme else value)


def mask_nodata(
    samples: np.ndarray,
    file: ImageFile,
    alpha_index: int | None,
    band_values: Sequence[float | None] = (),
) -> np.ndarray | None:
    """Flag the pixels that match ``file.nodata``, or the nodata value that a band declares."""
    indices = [index for index in range(samples.shape[2]) if index != alpha_index]
    selected = [index for index in indices if index + 1 in (file.bands or ())] or indices
    # repr groups the bands whose value is NaN, which is not equal to itself.
    groups = [
        (value, [index for index in indices if repr(band_values[index]) == key])
        for key, value in {repr(value): value for value in band_values}.items()
    ]
    # A nodata value of 0 must be in all bands that declare it, including unselected ones.
    return combine_masks(
        find_nodata(
            (samples[..., i] for i in group if i in selected or not value), value, samples.dtype
        )
        for value, group in (*groups, (file.nodata, indices))
        if value is not None and set(group) & set(selected)
    )


def combine_masks(masks: Iterable[np.ndarray | None]) -> np.ndarray | None:
    """Return the union of `masks`, or None if it is empty."""
    nonempty = [mask for mask in masks if mask is not None and mask.any()]
    return reduce(np.logical_or, nonempty) if nonempty else None


def select_bands(
    image: DecodedImage, bands: Sequence[int] | None, alpha_index: int | None
) -> DecodedImage:
    """Keep `bands`, which are counted from 1, and put any alpha last."""
    band_count = image.array.shape[2]
    if bands is not None and max(bands) > band_count:
        raise RefusedError(f"has no band {max(bands)}: it has {band_count}, counted from 1.")
    order = [i for i in range(band_count) if i != alpha_index]
    order = order if bands is None else [band - 1 for band in bands]
    has_alpha = alpha_index is not None and alpha_index not in order
    order += [alpha_index or 0] * has_alpha
    if order == list(range(band_count)):
        return image._replace(has_alpha=has_alpha)
    info = image.info | {"icc_profile": None}  # It describes the bands in their stored order.
    array = image.array.take(order, axis=2)
    return image._replace(array=array, has_alpha=has_alpha, info=info, is_cmyk=False)


def expand_depth(image: DecodedImage, bit_count: int, is_mask: bool) -> DecodedImage:
    """Handle unsigned samples that have fewer bits than their dtype.

    Samples under 8 bits, and those with a profile, are scaled to the dtype's range. Other
    samples keep their values, and `white` is set to ``2**bit_count - 1``.
    """
    array = image.array
    white = 2**bit_count - 1
    full_scale = get_full_scale(array.dtype)
    if (
        array.dtype.kind != "u"
        or white >= full_scale
        or bit_count > 16
        or (is_mask and bit_count > 1)
    ):
        return image
    levels = np.linspace(0, full_scale, white + 1).round().astype(array.dtype)
    if bit_count < 8 or image.info.get("icc_profile"):
        return image._replace(array=levels.take(array, mode="clip"))
    if image.has_alpha:  # Alpha always has the dtype's range.
        array[..., -1] = levels.take(array[..., -1], mode="clip")
    return image._replace(white=white)


def unpremultiply(array: np.ndarray) -> None:
    """Divide the colours by the last channel, in place."""
    alpha = array[..., -1:]
    full_scale = get_full_scale(array.dtype)
    straight = array[..., :-1] * (np.float32(full_scale) / np.where(alpha > 0, alpha, full_scale))
    array[..., :-1] = straight if full_scale == 1 else straight.round().clip(0, full_scale)
