"""Mean memberships in the window around each pixel, row after row.

Sums are in integers. They are exact, so a result cannot depend on where a strip, a panel
or a tile begins.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .jit import subroutine

_RING_BYTES = 2**22
# A kernel cannot be interrupted, so one call does about this many additions at most.
_WORK_PER_CALL = 2**30


class Windows(NamedTuple):
    """The running sums for a panel of columns. Its rows include the halo on both sides."""

    halo_width: int
    """The radius of the window."""
    weights: np.ndarray
    """Those of a window of any form. Empty for a tent, which needs no list of them."""
    levels: int
    ring: np.ndarray
    """The memberships of the latest rows, as integers that add up to `levels`."""
    slopes: np.ndarray
    columns: np.ndarray
    """The memberships summed down each column, with a tent's weights."""
    sums: np.ndarray
    scales: np.ndarray
    means: np.ndarray
    """Shape (2, n_classes, width): a row's own memberships and, with a radius, the window's."""


class Sweep(NamedTuple):
    """One call's part of a panel. Each step reads a row, `halo_width` below the one it decides."""

    height: int
    width: int
    top: int
    left: int
    right: int
    first_pixel: int
    """The flat index in the source of the first pixel of row 0."""
    first_step: int
    last_step: int


def plan_sweeps(
    shape: tuple[int, int],
    rows: slice,
    n_classes: int,
    halo_width: int,
    weights: np.ndarray | None = None,
) -> Iterator[tuple[Windows, Sweep]]:
    """Cover some rows of an image, with a tent that reaches `halo_width` or with `weights`."""
    first_pixel = 0
    if not halo_width:  # With no neighbours the rows are one run, however narrow the image is.
        first_pixel = rows.start * shape[1]
        shape = (1, (rows.stop - rows.start) * shape[1])
        rows = slice(0, 1)
    height, width = shape
    n_rows = rows.stop - rows.start
    listed = np.empty((0, 0), np.int32) if weights is None else weights.astype(np.int32)
    levels = min(2**15 - 1, (2**31 - 1) // (2 * (int(listed.sum()) or (halo_width + 1) ** 4)))
    depth = 2 * halo_width + 3
    n_steps = n_rows + 2 * halo_width
    panel_width = min(
        width, max(8 * halo_width, 64, min(8192, _RING_BYTES // (2 * n_classes * depth)))
    )
    pitch = panel_width + 2 * halo_width
    stride = max(1, _WORK_PER_CALL // (max(listed.size, 32) * n_classes * panel_width))
    for left in range(0, width, panel_width):
        windows = Windows(
            halo_width,
            listed,
            levels,
            np.zeros((depth, n_classes, pitch), np.uint16),
            np.zeros((n_classes, pitch), np.int32),
            np.zeros((n_classes, pitch + 2 * halo_width + 2), np.int32),
            np.empty((n_classes, pitch), np.int32),
            np.empty(panel_width, np.float32),
            np.empty((1 + bool(halo_width), n_classes, panel_width), np.float32),
        )
        for step in range(0, n_steps, stride):
            right = min(left + panel_width, width)
            last = min(step + stride, n_steps)
            yield windows, Sweep(height, width, rows.start, left, right, first_pixel, step, last)


@subroutine
def begin_row(windows: Windows, sweep: Sweep, step: int) -> tuple[int, int, int]:
    """Return the flat range of pixels that a step reads, and where it goes in the ring."""
    y, newest = sweep.top - windows.halo_width + step, windows.ring[step % len(windows.ring)]
    if not 0 <= y < sweep.height:
        for label in range(len(newest)):
            for x in range(newest.shape[1]):
                newest[label, x] = 0
        return 0, 0, 0
    left, right = (
        sweep.left - windows.halo_width,
        min(sweep.right + windows.halo_width, sweep.width),
    )
    return y * sweep.width + max(left, 0), y * sweep.width + right, max(-left, 0)


@subroutine
def store_memberships(
    windows: Windows, step: int, at: int, affinities: np.ndarray, valid: np.ndarray, count: int
) -> None:
    """Put some pixels' `affinities`, over their sum in the last row, into the ring."""
    newest = windows.ring[step % len(windows.ring)]
    scales = affinities[len(newest)]
    for i in range(count):
        scales[i] = np.float32(windows.levels) / scales[i]
    for i in range(count if len(valid) else 0):
        scales[i] *= np.float32(valid[i])
    for label in range(len(newest)):
        values, memberships = affinities[label], newest[label, at:]
        for i in range(count):
            memberships[i] = np.int32(values[i] * scales[i] + np.float32(0.5))


@subroutine
def finish_row(windows: Windows, step: int, count: int) -> bool:
    """Move the window down, and say whether `means` now holds a row to decide."""
    halo_width, ring, is_ready = windows.halo_width, windows.ring, step >= 2 * windows.halo_width
    if halo_width and not len(windows.weights):
        _sum_down(windows, step)
    if halo_width and is_ready:
        if len(windows.weights):
            _sum_listed(windows, step, count)
        else:
            _sum_across(windows, count)
        _normalize(windows, count)
    scale = np.float32(1 / windows.levels)
    for label in range(ring.shape[1] if is_ready else 0):
        own, means = (
            ring[(step - halo_width) % len(ring), label, halo_width:],
            windows.means[0, label],
        )
        for x in range(count):
            means[x] = np.float32(own[x]) * scale
    return is_ready


@subroutine
def _sum_down(windows: Windows, step: int) -> None:
    """Move a tent down a row. A tent is a box of boxes, so two running sums give it."""
    ring, radius = windows.ring, windows.halo_width
    for label in range(ring.shape[1]):
        entering = ring[step % len(ring), label]
        peak = ring[(step - radius - 1) % len(ring), label]
        leaving = ring[(step - 2 * radius - 2) % len(ring), label]
        slopes, sums = windows.slopes[label], windows.columns[label, 2 * radius + 2 :]
        for x in range(len(entering)):
            slopes[x] += np.int32(entering[x]) + np.int32(leaving[x]) - 2 * np.int32(peak[x])
            sums[x] += slopes[x]


@subroutine
def _sum_across(windows: Windows, count: int) -> None:
    radius = windows.halo_width
    for label in range(len(windows.sums)):
        # The row begins with zeros, from which the sums build up.
        leaving, sums = windows.columns[label], windows.sums[label]
        peak, entering = leaving[radius + 1 :], leaving[2 * radius + 2 :]
        for x in range(count + 2 * radius):
            sums[x] = entering[x] + leaving[x] - 2 * peak[x]
        slope = total = 0
        for x in range(count + 2 * radius):
            slope += sums[x]
            total += slope
            sums[x] = total


@subroutine
def _sum_listed(windows: Windows, step: int, count: int) -> None:
    ring, size = windows.ring, len(windows.weights)
    for label in range(len(windows.sums)):
        sums = windows.sums[label, size - 1 :]
        for x in range(count):
            sums[x] = 0
        for down in range(size):
            for across in range(size):
                weight = windows.weights[down, across]
                memberships = ring[(step - down) % len(ring), label, across:]
                for x in range(count):
                    sums[x] += weight * np.int32(memberships[x])


@subroutine
def _normalize(windows: Windows, count: int) -> None:
    """Turn sums into means, whatever is masked or off the edge."""
    scales, first = windows.scales, 2 * windows.halo_width
    for x in range(count):
        scales[x] = 1e-6
    for label in range(len(windows.sums)):
        sums = windows.sums[label, first:]
        for x in range(count):
            scales[x] += np.float32(sums[x])
    for x in range(count):
        scales[x] = np.float32(1) / scales[x]
    for label in range(len(windows.sums)):
        sums, means = windows.sums[label, first:], windows.means[1, label]
        for x in range(count):
            means[x] = np.float32(sums[x]) * scales[x]
