"""Write an indexed PNG, still or animated, in few bytes.

Pillow offers only zlib, whose streams are 5 to 10% longer than libdeflate's, and it merges
equal frames.
"""

import struct
from fractions import Fraction
from typing import Any

import imagecodecs
import numpy as np

from .animation import Timing, find_bounding_box
from .png_chunks import PNG_SIGNATURE, pack_chunks

# Pairs of a maximum pixel count and a libdeflate level. High levels are slow on large images.
_COMPRESSION_LEVELS = ((2**12, 12), (2**16, 10), (np.inf, 9))
_FAST_LEVEL = 6


def encode_indexed_png(
    frames: np.ndarray,
    entries: np.ndarray,
    info: dict[Any, Any],
    timing: Timing | None = None,
    is_fast: bool = False,
) -> bytes:
    """Encode ``(n, h, w)`` indices into RGBA entries. `info` is the source's metadata."""
    level = next(level for max_pixels, level in _COMPRESSION_LEVELS if frames.size <= max_pixels)
    level = _FAST_LEVEL if is_fast else level
    min_depth = next(depth for depth in (1, 2, 4, 8) if len(entries) <= 2**depth)
    # Bit packing hides unaligned repeats from deflate, so 8 bits can be smaller for drawings.
    depths = sorted({min_depth, 8}) if frames.size <= 2**18 and not is_fast else [min_depth]
    return min((_encode_at_depth(frames, entries, info, timing, d, level) for d in depths), key=len)


def _encode_at_depth(
    frames: np.ndarray,
    entries: np.ndarray,
    info: dict[Any, Any],
    timing: Timing | None,
    depth: int,
    level: int,
) -> bytes:
    header = struct.pack(">IIBBBBB", frames.shape[2], frames.shape[1], depth, 3, 0, 0, 0)
    chunks = [(b"IHDR", header), *build_metadata_chunks(info), (b"PLTE", entries[:, :3].tobytes())]
    if alphas := entries[:, 3].tobytes().rstrip(b"\xff"):
        chunks.append((b"tRNS", alphas))
    if timing:
        chunks.append((b"acTL", struct.pack(">II", len(frames), timing.play_count)))
    for index, frame in enumerate(frames):
        rows, columns = find_bounding_box(frame != frames[index - 1]) if index else np.s_[0:, 0:]
        region = frame[rows, columns]
        if timing:
            control = max(0, 2 * index - 1), *region.shape[::-1], columns.start, rows.start
            delay = _convert_to_delay_fraction(timing.durations[index])
            # The last two fields are APNG_DISPOSE_OP_NONE and APNG_BLEND_OP_SOURCE.
            chunks.append((b"fcTL", struct.pack(">5I2H2B", *control, *delay, 0, 0)))
        stream = bytes(
            imagecodecs.deflate_encode(_pack_scanlines(region, depth).tobytes(), level=level)
        )
        chunks.append(
            (b"fdAT", struct.pack(">I", 2 * index) + stream) if index else (b"IDAT", stream)
        )
    return PNG_SIGNATURE + pack_chunks([*chunks, (b"IEND", b"")])


def _pack_scanlines(indices: np.ndarray, depth: int) -> np.ndarray:
    """Pack the rows with filter type 0 (none), since filters do not help on palette indices."""
    pixels_per_byte = 8 // depth
    lines = np.zeros((len(indices), 1 + -(-indices.shape[1] // pixels_per_byte)), np.uint8)
    for offset in range(pixels_per_byte):
        region = indices[:, offset::pixels_per_byte]
        lines[:, 1 : 1 + region.shape[1]] |= region << (8 - depth * (offset + 1))
    return lines


def _convert_to_delay_fraction(milliseconds: float) -> tuple[int, int]:
    """Return the delay in seconds, as a 16-bit numerator and denominator."""
    seconds = Fraction(milliseconds / 1000)
    return seconds.limit_denominator(int(65535 / max(milliseconds / 1000, 1))).as_integer_ratio()


def build_metadata_chunks(info: dict[Any, Any]) -> list[tuple[bytes, bytes]]:
    """Return chunks that preserve the source's resolution, cICP, gamma and primaries."""
    chunks = [(b"cICP", info["cicp"])] if "cicp" in info else []
    if all(0 < value < 5e7 for value in info.get("dpi") or [0]):
        chunks.append((b"pHYs", struct.pack(">IIB", *(round(v / 0.0254) for v in info["dpi"]), 1)))
    if "srgb" not in info and not info.get("icc_profile"):  # A profile has made the colours sRGB.
        for name, key in ((b"gAMA", "gamma"), (b"cHRM", "chromaticity")):
            if key in info:
                values = [round(value * 100_000) for value in np.atleast_1d(info[key])]
                chunks.append((name, struct.pack(f">{len(values)}I", *values)))
    return chunks
