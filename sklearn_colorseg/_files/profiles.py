"""Convert the colours of a file to sRGB, through its ICC profile if it has one."""

import io
from functools import lru_cache

import imagecodecs
import numpy as np
from PIL import Image, ImageCms

from .._numeric.ranges import get_full_scale

_MODES = {1: "L", 3: "RGB", 4: "CMYK"}


def convert_to_srgb(
    array: np.ndarray, has_alpha: bool, is_cmyk: bool, profile: bytes | None
) -> np.ndarray:
    """Convert an ``(h, w, c)`` array. Grey stays grey, and alpha is left alone."""
    channel_count = array.shape[2] - has_alpha
    colors = array[..., :channel_count]
    mode = _MODES.get(channel_count)
    # Signed integers and spectral bands are measurements, which no profile describes.
    is_color = array.dtype.kind == "f" or array.dtype in (np.uint8, np.uint16)
    if not is_color or mode is None or is_cmyk != (mode == "CMYK"):
        return array

    full_scale = get_full_scale(array.dtype)
    if profile and (transform := _build_srgb_transform(profile, mode)):
        if mode == "L" and array.dtype.kind == "u":
            # Little CMS's own table for integer greys is too coarse in the shadows.
            levels = _apply_profile_high_depth(
                profile, np.linspace(0, 1, int(full_scale) + 1)[None, :, None], mode
            )
            converted = (levels[0, :, 0] * full_scale).round().astype(array.dtype).take(colors)
        elif array.dtype == np.uint8:
            converted = _apply_transform(transform, colors, mode)
        else:
            converted = _apply_profile_high_depth(profile, colors, mode)
    elif is_cmyk:
        inverted = full_scale - colors.astype(np.float32)
        converted = inverted[..., :3] * inverted[..., 3:] / full_scale
        converted = (converted if full_scale == 1 else converted.round()).astype(array.dtype)
    else:
        return array
    return np.dstack([converted[..., : min(channel_count, 3)], array[..., channel_count:]])


def is_valid_profile(profile: bytes | None) -> bool:
    try:
        return bool(profile and ImageCms.getOpenProfile(io.BytesIO(profile)))
    except ImageCms.PyCMSError:
        return False


def _apply_profile_high_depth(profile: bytes, colors: np.ndarray, mode: str) -> np.ndarray:
    """Convert uint16 values, or floats from 0 to 1, to sRGB. NaN pixels stay NaN."""
    is_float = colors.dtype.kind == "f"
    values = np.ascontiguousarray(colors, np.float32 if is_float else np.uint16)
    if is_float and mode == "CMYK":  # Little CMS counts float inks in per cent.
        values = values * 100
    converted = imagecodecs.cms_transform(
        values[..., 0] if mode == "L" else values,
        profile,
        imagecodecs.cms_profile("srgb"),
        colorspace={"L": "gray", "RGB": "rgb", "CMYK": "cmyk"}[mode],
        outcolorspace="rgb",
    )
    if is_float:
        converted = converted.clip(0, 1).astype(colors.dtype, copy=False)
        converted[np.isnan(values).any(axis=2)] = np.nan
    return converted


def _apply_transform(
    transform: ImageCms.ImageCmsTransform, colors: np.ndarray, mode: str
) -> np.ndarray:
    image = Image.frombytes(mode, colors.shape[1::-1], colors.tobytes())
    return np.asarray(ImageCms.applyTransform(image, transform))


@lru_cache(maxsize=8)
def _build_srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return a transform to sRGB, or None if `profile` is unusable or equivalent to sRGB."""
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB"
        )
    except ImageCms.PyCMSError:  # Ignore an invalid or mismatched profile, as viewers do.
        return None
    if mode == "CMYK":
        return transform
    # Most profiles are variants of sRGB. Applying those would only
    # add rounding errors, at several times the cost of a fit.
    levels = np.arange(0, 256, 15, dtype=np.uint8)
    probe = np.stack(np.meshgrid(*[levels] * len(mode)), axis=-1).reshape(1, -1, len(mode))
    max_difference = np.abs(_apply_transform(transform, probe, mode).astype(int) - probe).max()
    return transform if max_difference > 1 else None
