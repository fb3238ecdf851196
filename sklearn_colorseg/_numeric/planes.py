"""Read runs of pixels as float32 planes, one row for each channel.

All compiled code reads its pixels here. The dtype is a run-time branch over raw bytes, so a
function is compiled once for all inputs, and no image is ever converted as a whole.
"""

from typing import NamedTuple

import numpy as np

from .conversions import convert_planes
from .jit import compiled, subroutine

BLOCK_SIZE = 512
"""The most pixels read at once. Their planes stay in the first-level cache."""

LIMIT = 2.0**48
"""No value in a plane is further from zero, or NaN. Squared distances are then finite."""


class Source(NamedTuple):
    """A raster, and how to bring its values to a working space."""

    raw: np.ndarray
    item_size: int
    stride: int
    n_colors: int
    is_grey_space: bool
    """Whether a colour conversion is to give lightness only."""
    is_rgb8: bool
    """Whether each pixel is three bytes that need no rescaling, and at most one more."""
    offsets: np.ndarray
    """What to subtract from each value in a block of interleaved pixels."""
    wide_offsets: np.ndarray
    """The same in float64, for float64 pixels. Others need only the faster float32."""
    scale: float
    snap: float
    """Adding and subtracting this rounds away the error of a change of dtype."""
    conversion: np.ndarray
    features: np.ndarray
    feature_scale: float
    valid: np.ndarray


@subroutine
def _rescale(values: np.ndarray, offsets: np.ndarray, source: Source, flat: np.ndarray) -> None:
    precision = offsets.dtype.type
    scale, snap = precision(source.scale), np.float32(source.snap)
    for i in range(len(values)):
        flat[i] = np.float32(precision(values[i]) * scale - offsets[i]) + snap - snap


@subroutine
def _bounded(value: np.float32) -> np.float32:
    value = value if value > np.float32(-LIMIT) else np.float32(-LIMIT)
    return value if value < np.float32(LIMIT) else np.float32(LIMIT)


@subroutine
def _separate(flat: np.ndarray, count: int, source: Source, planes: np.ndarray) -> None:
    first, second, third = planes[0], planes[1], planes[2]
    # A constant stride turns the reads into vector shuffles.
    if source.n_colors == 3 and source.stride == 3:
        for i in range(count):
            first[i], second[i], third[i] = (flat[3 * i], flat[3 * i + 1], flat[3 * i + 2])
    elif source.n_colors == 3 and source.stride == 4:
        for i in range(count):
            first[i], second[i], third[i] = (flat[4 * i], flat[4 * i + 1], flat[4 * i + 2])
    elif source.stride == 1:
        for i in range(count):
            first[i] = flat[i]
    else:
        stride = np.uint64(source.stride)
        for channel in range(source.n_colors):
            plane, values = planes[channel], flat[channel:]
            for i in range(count):
                plane[i] = values[np.uint64(i) * stride]


@subroutine
def read_block(
    source: Source, start: int, count: int, flat: np.ndarray, planes: np.ndarray
) -> None:
    """Fill ``planes[:, :count]`` from the pixel `start` on, using `flat` as scratch."""
    pixel_size = source.stride * source.item_size
    raw = source.raw[start * pixel_size : (start + count) * pixel_size]
    if source.is_rgb8:  # The commonest pixels are parted as bytes, which takes fewer shuffles.
        first, second, third = planes[0], planes[1], planes[2]
        for i in range(count if source.stride == 3 else 0):
            first[i], second[i], third[i] = raw[3 * i], raw[3 * i + 1], raw[3 * i + 2]
        for i in range(count if source.stride == 4 else 0):
            first[i], second[i], third[i] = raw[4 * i], raw[4 * i + 1], raw[4 * i + 2]
    elif source.item_size == 1:
        _rescale(raw, source.offsets, source, flat)
    elif source.item_size == 2:
        _rescale(raw.view(np.uint16), source.offsets, source, flat)
    elif source.item_size == 4:
        _rescale(raw.view(np.float32), source.offsets, source, flat)
    else:
        _rescale(raw.view(np.float64), source.wide_offsets, source, flat)
    if source.item_size >= 4:  # Masked pixels may hold anything.
        for i in range(count * source.stride):
            flat[i] = _bounded(flat[i])
    if not source.is_rgb8:
        _separate(flat, count, source, planes)

    for i in range(count if source.n_colors == 1 and len(source.conversion) else 0):
        planes[1, i] = planes[2, i] = planes[0, i]
    if len(source.conversion):
        convert_planes(planes, count, source.conversion)
        for i in range(count if source.is_grey_space else 0):
            planes[1, i] = planes[2, i] = 0

    scale = np.float32(source.feature_scale)
    for feature in range(len(source.features)):
        plane, values = planes[source.n_colors + feature], source.features[feature, start:]
        for i in range(count):
            plane[i] = _bounded(values[i] * scale)


def allocate_scratch(source: Source) -> tuple[np.ndarray, np.ndarray]:
    """Allocate the two buffers of `read_block`. Spare planes stay zero."""
    n_planes = max(3, source.n_colors + len(source.features))
    return allocate_aligned(1, BLOCK_SIZE * source.stride)[0], allocate_aligned(
        n_planes, BLOCK_SIZE
    )


def allocate_aligned(n_rows: int, n_columns: int) -> np.ndarray:
    """Allocate float32 planes on a cache line, so that no vector straddles two."""
    size = n_rows * n_columns
    buffer = np.zeros(size + 16, np.float32)
    skip = -buffer.__array_interface__["data"][0] % 64 // 4
    return buffer[skip : skip + size].reshape(n_rows, n_columns)


@compiled
def read_run(
    source: Source, start: int, stop: int, flat: np.ndarray, block: np.ndarray, planes: np.ndarray
) -> None:
    """Fill the first columns of `planes` with the pixels from `start` to `stop`."""
    for first in range(start, stop, BLOCK_SIZE):
        count = min(BLOCK_SIZE, stop - first)
        read_block(source, first, count, flat, block)
        for channel in range(len(planes)):
            plane, values = planes[channel, first - start :], block[channel]
            for i in range(count):
                plane[i] = values[i]


@subroutine
def set_masked_labels(valid: np.ndarray, start: int, labels: np.ndarray) -> None:
    """Turn the labels of the masked pixels, from `start` on, into -1."""
    flags = valid[start:]
    for i in range(len(labels) if len(valid) else 0):
        labels[i] |= np.int32(flags[i]) - 1
