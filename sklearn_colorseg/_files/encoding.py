"""Encode a result as a file that keeps its colours, labels and transparency."""

import io
from typing import Any

import imagecodecs
import numpy as np
from PIL import Image

from .._numeric.labels import paint
from .._numeric.ranges import round_to
from .animation import Timing
from .gif import encode_animated_gif
from .image import OUTPUT_FORMATS
from .indexed import build_indexed_image, to_rgba8
from .png import build_metadata_chunks, encode_indexed_png
from .png_chunks import insert_chunks


def encode(
    labels: np.ndarray,
    palette: np.ndarray,
    has_alpha: bool,
    alpha: np.ndarray | None,
    suffix: str,
    source_info: dict[Any, Any],
    preserve_indices: bool,
    timing: Timing | None = None,
    given_entries: np.ndarray | None = None,
    software: str | None = None,
) -> bytes:
    """Return an indexed file or, if a palette cannot represent the result, a truecolour PNG.

    `palette` is 8-bit or runs from 0 to 1, and its last column may be alpha. Otherwise `alpha`
    is None or per-pixel, in 8 or 16 bits. With `timing`, `labels` is a stack of frames.
    """
    file_format = OUTPUT_FORMATS[suffix.lower()]
    entries = to_rgba8(palette, has_alpha)
    original_alpha = alpha
    if alpha is not None and alpha.dtype != np.uint8:
        alpha = round_to(alpha / np.float32(257), np.dtype(np.uint8))
    # Use 16 bits if rounding to 8 bits would merge palette entries.
    needs_16_bits = palette.shape[1] - has_alpha in (1, 3) and palette.dtype != np.uint8
    needs_16_bits = needs_16_bits and _count_colors(entries) < _count_colors(palette)
    indexed = (
        build_indexed_image(labels, entries, alpha)
        if preserve_indices or not needs_16_bits or timing
        else None
    )

    if indexed and given_entries is not None:
        indexed = indexed.reindex(given_entries)
    elif indexed and file_format == "PNG" and not preserve_indices:
        indexed = indexed.sort_opaque_last()

    if timing and (indexed is None or file_format not in ("PNG", "GIF")):
        raise ValueError(
            "An animation must be a .png or .gif of at most 256 colours and levels of "
            f"transparency; got {suffix} and {len(palette)} colours."
        )
    if file_format != "PNG" and not (
        indexed and (indexed.is_opaque or (file_format == "GIF" and indexed.is_cutout))
    ):
        raise ValueError(
            f"{file_format} cannot hold this result's colours, depth or transparency. Use .png."
        )
    if indexed is None:
        if needs_16_bits:
            pixels_16_bit = paint(labels, round_to(65535 * palette, np.dtype(np.uint16)))
            pixels_16_bit = (
                pixels_16_bit
                if original_alpha is None
                else np.dstack([pixels_16_bit, original_alpha])
            )
            content = bytes(imagecodecs.png_encode(pixels_16_bit))
        else:
            pixels = paint(labels, entries if has_alpha else entries[:, :3])
            pixels = pixels if alpha is None else np.dstack([pixels, alpha])
            content = _encode_with_pillow(Image.fromarray(pixels), "PNG")
        return insert_chunks(content, build_metadata_chunks(source_info))
    if file_format == "PNG":
        indices, entries = indexed
        frames = indices if timing else indices[None]
        return encode_indexed_png(frames, entries, source_info, timing, is_fast=preserve_indices)
    return (
        encode_animated_gif(*indexed, timing)
        if timing
        else _encode_with_pillow(indexed.to_pillow(), file_format, software)
    )


def _encode_with_pillow(image: Image.Image, file_format: str, software: str | None = None) -> bytes:
    buffer = io.BytesIO()
    # Optimising a GIF would renumber its palette.
    image.save(buffer, file_format, optimize=False, **{"software": software} if software else {})
    return buffer.getvalue()


def _count_colors(palette: np.ndarray) -> int:
    return len(np.unique(palette, axis=0))
