"""Find an image's distinct colours, stopping early at a limit."""

from functools import partial

import numpy as np

from .._numeric.jit import as_read_only, compiled, subroutine
from .._numeric.threads import map_on_threads, split_rows
from .raster import Raster, flatten_valid_mask

_SHORT_RUN, _LONG_RUN = 16, 256


def find_distinct_rows(raster: Raster, limit: int, n_jobs: int | None) -> np.ndarray:
    """Return the flat index of one valid pixel of each colour, up to `limit` colours."""
    if not raster.size:
        return np.empty(0, np.int64)
    scan = partial(_scan_rows, raster, min(limit, raster.size))
    # A photograph has enough colours in its first rows, and needs no threads.
    first, *others = split_rows(*raster.shape)
    pixel_indices = scan(first)
    if len(pixel_indices) < limit and others:
        pixel_indices = np.concatenate([pixel_indices, *map_on_threads(scan, others, n_jobs)])
        pixel_indices = pixel_indices[
            _scan_rows(raster.take(pixel_indices), limit, slice(0, len(pixel_indices)))
        ]
    return pixel_indices


def _scan_rows(raster: Raster, limit: int, rows: slice) -> np.ndarray:
    pixel_indices = np.empty(limit, np.int64)
    count = _scan_pixels(
        as_read_only(raster.data.reshape(-1).view(np.uint8)),
        raster.data.shape[2] * raster.data.itemsize,
        raster.n_colors * raster.data.itemsize,
        flatten_valid_mask(raster.valid),
        rows.start * raster.shape[1],
        rows.stop * raster.shape[1],
        np.full(1 << (8 * limit).bit_length(), -1),
        pixel_indices,
    )
    return pixel_indices[:count]


@subroutine
def _are_equal(raw: np.ndarray, first: int, second: int, size: int) -> bool:
    left, right, difference = raw[first:], raw[second:], np.uint8(0)
    for i in range(size):
        difference = np.uint8(difference | left[i] ^ right[i])
    return difference == 0


@compiled
def _scan_pixels(
    raw: np.ndarray,
    pixel_size: int,
    color_size: int,
    valid: np.ndarray,
    start: int,
    stop: int,
    slots: np.ndarray,
    pixel_indices: np.ndarray,
) -> int:
    count, run_stop = 0, start
    while run_stop < stop:
        # Graphics are mostly runs of one colour, which one vectorised comparison detects.
        run_start, is_constant = run_stop, False
        for length in (_LONG_RUN, _SHORT_RUN):
            if not is_constant and (run_start - start) % length == 0:
                run_stop = min(run_start + length, stop)
                size = (run_stop - run_start - 1) * pixel_size
                is_constant = _are_equal(
                    raw, run_start * pixel_size, (run_start + 1) * pixel_size, size
                )
        for pixel in range(run_start, run_stop):
            if len(valid) and not valid[pixel]:
                continue
            slot = _find_slot(raw, pixel, pixel_size, color_size, slots)
            if slots[slot] < 0:
                slots[slot] = pixel_indices[count] = pixel
                count += 1
                if count == len(pixel_indices):
                    return count
            if is_constant:
                break
    return count


@subroutine
def _find_slot(
    raw: np.ndarray, pixel: int, pixel_size: int, color_size: int, slots: np.ndarray
) -> int:
    """Return the slot of a pixel's colour in an open-addressed hash table, or a free slot."""
    hash_value, color = np.uint64(0), raw[pixel * pixel_size :]
    for i in range(color_size):
        hash_value = (hash_value + color[i]) * np.uint64(0x9E3779B97F4A7C15)
    slot_mask = len(slots) - 1
    slot = int(np.int64(hash_value >> np.uint64(32))) & slot_mask
    while slots[slot] >= 0 and not _are_equal(
        raw, slots[slot] * pixel_size, pixel * pixel_size, color_size
    ):
        slot = (slot + 1) & slot_mask
    return slot
