"""Read the frames of an animation, and find the region that each frame changes."""

import io
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from .._numeric.ranges import get_full_scale, round_to
from .decoding import apply_orientation, decode, open_reader, orient_resolution
from .forking import delay_forks
from .gif_blocks import split_gif_blocks
from .image import (
    ImageFile,
    Reader,
    as_image_file,
    check_pixel_count,
    prefix_errors_with_name,
    translate_decoder_errors,
)
from .pillow import PillowReader, get_orientation, open_with_metadata, open_with_pillow
from .png_chunks import PNG_SIGNATURE, iterate_chunks, pack_chunks

_DISPOSE_NONE, _DISPOSE_BACKGROUND, _DISPOSE_PREVIOUS = range(3)
"""Frame disposal methods, with the values of APNG's dispose_op."""
# Early encoders wrote 4 for "restore to previous", and browsers play it so.
_GIF_DISPOSALS = {2: _DISPOSE_BACKGROUND, 3: _DISPOSE_PREVIOUS, 4: _DISPOSE_PREVIOUS}


class _Frame(NamedTuple):
    pixels: np.ndarray
    """Shape (h, w, 4)."""
    left: int
    top: int
    duration: float
    disposal: int = _DISPOSE_NONE
    is_blended: bool = False


class Timing(NamedTuple):
    """The frame durations and play count of an animation."""

    durations: Sequence[float]
    """In milliseconds, for each frame."""
    play_count: int
    """0 means an infinite loop."""
    is_from_gif: bool = False


class Animation(NamedTuple):
    """Full-size frames after blending and disposal."""

    frames: np.ndarray
    """Shape (n, h, w, 3), or (n, h, w, 4) if any pixel is not opaque."""
    timing: Timing
    info: dict[Any, Any]


def read_animation(source: Any, reader: Reader | None = None) -> Animation | None:
    """Read an animated GIF, PNG or WebP. Return None for any other image."""
    file = as_image_file(source)
    reader = reader or open_reader(file)
    if not isinstance(reader, PillowReader) or reader.frame_count == 1:
        return None
    header = reader.image
    height, width = reader.shape
    split_frames = {"PNG": _split_png, "GIF": _split_gif, "WEBP": _split_webp}.get(header.format)
    if split_frames is None or isinstance(file.path, Image.Image):
        return None
    with delay_forks(), prefix_errors_with_name(file):
        check_pixel_count((height * reader.frame_count, width), file.max_pixels)
        content = Path(file).read_bytes()
        with translate_decoder_errors():
            header = open_with_metadata(content)
            orientation = get_orientation(header)
            stored, durations = _composite_frames(split_frames(content, file), reader.shape)
    info = orient_resolution(header.info, orientation)
    frames = np.stack([apply_orientation(frame, orientation) for frame in stored])
    play_count = info.get("loop", 1)
    if header.format == "GIF" and info.get("loop"):  # GIF counts the repeats only.
        play_count += 1
    if frames[..., 3].min() == get_full_scale(frames.dtype):
        frames = np.ascontiguousarray(frames[..., :3])
    return Animation(frames, Timing(durations, play_count, header.format == "GIF"), info)


def _composite_frames(
    frames: Iterator[_Frame], shape: tuple[int, int]
) -> tuple[list[np.ndarray], list[float]]:
    """Draw each frame on a transparent canvas, as browsers do.

    Pillow averages the alpha of blended frames, and drops it if the first frame has none.
    """
    composited: list[np.ndarray] = []
    durations = []
    for pixels, left, top, duration, disposal, is_blended in frames:
        if not composited:
            canvas = np.zeros((*shape, 4), pixels.dtype)
        region = canvas[top : top + pixels.shape[0], left : left + pixels.shape[1]]
        pixels = pixels[: region.shape[0], : region.shape[1]]
        previous = region.copy()
        region[...] = _composite_over(pixels, previous) if is_blended else pixels
        composited.append(canvas.copy())
        durations.append(duration)
        if disposal != _DISPOSE_NONE:
            region[...] = previous if disposal == _DISPOSE_PREVIOUS else 0
    return composited, durations


def _composite_over(source: np.ndarray, backdrop: np.ndarray) -> np.ndarray:
    full_scale = get_full_scale(source.dtype)
    result = np.where(source[..., 3:] > 0, source, backdrop)
    is_partial = (source[..., 3] > 0) & (source[..., 3] < full_scale)
    foreground = source[is_partial] / full_scale
    background = backdrop[is_partial] / full_scale
    alpha = foreground[:, 3:] + background[:, 3:] * (1 - foreground[:, 3:])
    colors = background[:, :3] + (foreground[:, :3] - background[:, :3]) * foreground[:, 3:] / alpha
    result[is_partial] = round_to(np.hstack([colors, alpha]) * full_scale, source.dtype)
    return result


def _decode_rgba(image: Any, file: ImageFile) -> np.ndarray:
    array, has_alpha, *_ = decode(ImageFile(image, max_pixels=file.max_pixels))
    if not has_alpha:
        opaque = np.full(array.shape[:2], get_full_scale(array.dtype), array.dtype)
        array = np.dstack([array, opaque])
    return array if array.shape[2] == 4 else array[..., [0, 0, 0, 1]]


def _split_png(content: bytes, file: ImageFile) -> Iterator[_Frame]:
    """Decode each frame as a still PNG. Skip image data before the first fcTL."""
    chunks = list(iterate_chunks(content))
    frames = []
    shared_chunks = [chunk for chunk in chunks if chunk[0] in (b"iCCP", b"PLTE", b"tRNS")]
    for name, data in chunks:
        if name == b"fcTL":
            frames.append([data])
        elif frames and name in (b"IDAT", b"fdAT"):
            frames[-1].append(data[4 * (name == b"fdAT") :])
    for control, *parts in frames:
        left, top, numerator, denominator, disposal, blend = struct.unpack(">2I2H2B", control[12:])
        header = b"IHDR", control[4:12] + chunks[0][1][8:]
        frame_file = pack_chunks(
            [header, *shared_chunks, (b"IDAT", b"".join(parts)), (b"IEND", b"")]
        )
        pixels = _decode_rgba(open_with_pillow(io.BytesIO(PNG_SIGNATURE + frame_file)), file)
        yield _Frame(
            pixels, left, top, 1000 * numerator / (denominator or 100), disposal, bool(blend)
        )


def _split_gif(content: bytes, file: ImageFile) -> Iterator[_Frame]:
    """Decode each frame as a still GIF."""
    header, *blocks = split_gif_blocks(content)
    control = b""
    for block in blocks:
        if block.startswith(b"!\xf9"):
            control = block
        elif block.startswith(b","):
            frame_file = b"GIF89a" + block[5:9] + header[10:] + control + b",\0\0\0\0" + block[5:]
            pixels = _decode_rgba(open_with_pillow(io.BytesIO(frame_file + b";")), file)
            flags, delay = struct.unpack_from("<BH", control, 3) if control else (0, 0)
            disposal = _GIF_DISPOSALS.get(flags >> 2 & 7, _DISPOSE_NONE)
            left, top = struct.unpack_from("<2H", block, 1)
            yield _Frame(pixels, left, top, 10 * delay, disposal, True)
            control = b""


def _split_webp(content: bytes, file: ImageFile) -> Iterator[_Frame]:
    image = open_with_pillow(io.BytesIO(content))
    for index in range(image.n_frames):
        image.seek(index)
        frame = Image.fromarray(np.asarray(image.convert("RGBA")))  # libwebp composes the frames.
        frame.info["icc_profile"] = image.info.get("icc_profile")
        yield _Frame(_decode_rgba(frame, file), 0, 0, image.info.get("duration", 0))


def freeze_static_labels(labels: np.ndarray, frames: Sequence[np.ndarray]) -> None:
    """Copy each pixel's label from the previous frame if its colour is unchanged, in place."""
    for index in range(1, len(frames)):
        np.copyto(
            labels[index], labels[index - 1], where=(frames[index] == frames[index - 1]).all(axis=2)
        )


def find_bounding_box(is_changed: np.ndarray) -> tuple[slice, slice]:
    """Return the rows and columns that hold the true values. A box is at least 1 x 1."""
    rows, columns = (np.flatnonzero(is_changed.any(axis)).tolist() or [0] for axis in (1, 0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
