"""Mean memberships in the windows around each pixel, row after row.

Sums are in integers. They are exact, so a result cannot depend on where a strip, a panel
or a tile begins.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .jit import inlined, subroutine
from .planes import BLOCK_SIZE, Source, read_block, set_masked_labels

_RING_BYTES = 2**22
# A kernel cannot be interrupted, so one call does about this many additions at most.
_WORK_PER_CALL = 2**30


class Windows(NamedTuple):
    """The running sums for a panel of columns. Its rows include the halo on both sides."""

    halo_width: int
    n_classes: int
    """The rows of memberships. Any further rows hold other values from 0 to 1."""
    radii: np.ndarray
    weights: np.ndarray
    """Those of a single window of any form. Empty for tents, which need no list of them."""
    levels: int
    ring: np.ndarray
    """The memberships of the latest rows, as integers that add up to `levels`."""
    slopes: np.ndarray
    columns: np.ndarray
    """The memberships summed down each column, with a tent's weights."""
    sums: np.ndarray
    scales: np.ndarray
    means: np.ndarray
    """Shape (1 + n_windows, n_planes, width): a row's own memberships, then each window's."""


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
    radii: Sequence[int],
    weights: np.ndarray | None = None,
    n_others: int = 0,
) -> Iterator[tuple[Windows, Sweep]]:
    """Cover some rows of an image, with tents of some `radii` or one window of `weights`."""
    first_pixel = 0
    if not radii:  # With no neighbours the rows are one run, however narrow the image is.
        first_pixel = rows.start * shape[1]
        shape = (1, (rows.stop - rows.start) * shape[1])
        rows = slice(0, 1)
    height, width = shape
    halo_width = max(radii, default=0)
    n_rows = rows.stop - rows.start
    listed = np.empty((0, 0), np.int32) if weights is None else weights.astype(np.int32)
    levels = min(2**15 - 1, (2**31 - 1) // (2 * (int(listed.sum()) or (halo_width + 1) ** 4)))
    depth = 2 * halo_width + 3
    n_steps = n_rows + 2 * halo_width
    n_planes = n_classes + n_others
    panel_width = min(
        width, max(8 * halo_width, 64, min(8192, _RING_BYTES // (2 * n_planes * depth)))
    )
    pitch = panel_width + 2 * halo_width
    stride = max(1, _WORK_PER_CALL // (max(listed.size, 32) * n_planes * panel_width))
    for left in range(0, width, panel_width):
        windows = Windows(
            halo_width,
            n_classes,
            np.array(radii, np.int64),
            listed,
            levels,
            np.zeros((depth, n_planes, pitch), np.uint16),
            np.zeros((len(radii), n_planes, pitch), np.int32),
            np.zeros((len(radii), n_planes, pitch + 2 * halo_width + 2), np.int32),
            np.empty((n_planes, pitch), np.int32),
            np.empty(panel_width, np.float32),
            np.empty((1 + len(radii), n_planes, panel_width), np.float32),
        )
        for step in range(0, n_steps, stride):
            right = min(left + panel_width, width)
            last = min(step + stride, n_steps)
            yield windows, Sweep(height, width, rows.start, left, right, first_pixel, step, last)


@inlined
def sweep_rows(
    source: Source,
    model: Any,
    parameters: Any,
    windows: Windows,
    sweep: Sweep,
    scratch: Any,
    results: Any,
    find_affinities: Any,
    choose_labels: Any,
) -> None:
    """The row loop of the clusterer and the classifier, which pass their two subroutines.

    ``results[0]`` holds the labels.
    """
    flat, planes, buffer, affinities = scratch
    for step in range(sweep.first_step, sweep.last_step):
        start, stop, at = _begin_row(windows, sweep, step)
        for pixel in range(start, stop, BLOCK_SIZE):
            count, index = min(BLOCK_SIZE, stop - pixel), sweep.first_pixel + pixel
            read_block(source, index, count, flat, planes)
            find_affinities(model, planes, count, buffer, affinities)
            _store_memberships(
                windows, step, at + pixel - start, affinities, source.valid[index:], count
            )
        if _finish_row(windows, step, sweep.right - sweep.left):
            y = step - 2 * windows.halo_width
            choose_labels(model, parameters, windows, results, y, sweep.left, sweep.right)
            index = sweep.first_pixel + (sweep.top + y) * sweep.width + sweep.left
            set_masked_labels(source.valid, index, results[0][y, sweep.left : sweep.right])


@subroutine
def _begin_row(windows: Windows, sweep: Sweep, step: int) -> tuple[int, int, int]:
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
def _store_memberships(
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
def _finish_row(windows: Windows, step: int, count: int) -> bool:
    """Move every window down, and say whether `means` now holds a row to decide."""
    halo_width, ring, is_ready = windows.halo_width, windows.ring, step >= 2 * windows.halo_width
    for which in range(len(windows.radii)):
        radius = windows.radii[which]
        if not len(windows.weights):
            _sum_down(windows, which, step - halo_width + radius)
        if is_ready:
            if len(windows.weights):
                _sum_listed(windows, step, count)
            else:
                _sum_across(windows, which, count)
            _normalize(windows, which, count)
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
def _sum_down(windows: Windows, which: int, step: int) -> None:
    """Move a tent down a row. A tent is a box of boxes, so two running sums give it."""
    ring, radius = windows.ring, windows.radii[which]
    for label in range(ring.shape[1] if step >= 0 else 0):
        entering = ring[step % len(ring), label]
        peak = ring[(step - radius - 1) % len(ring), label]
        leaving = ring[(step - 2 * radius - 2) % len(ring), label]
        slopes, sums = windows.slopes[which, label], windows.columns[which, label, 2 * radius + 2 :]
        for x in range(len(entering)):
            slopes[x] += np.int32(entering[x]) + np.int32(leaving[x]) - 2 * np.int32(peak[x])
            sums[x] += slopes[x]


@subroutine
def _sum_across(windows: Windows, which: int, count: int) -> None:
    radius = windows.radii[which]
    for label in range(len(windows.sums)):
        # The row begins with zeros, from which the sums build up.
        leaving, sums = windows.columns[which, label], windows.sums[label]
        peak, entering = leaving[radius + 1 :], leaving[2 * radius + 2 :]
        for x in range(count + windows.halo_width + radius):
            sums[x] = entering[x] + leaving[x] - 2 * peak[x]
        slope = total = 0
        for x in range(count + windows.halo_width + radius):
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
def _normalize(windows: Windows, which: int, count: int) -> None:
    """Turn sums into means, whatever is masked or off the edge."""
    scales, first = windows.scales, windows.halo_width + windows.radii[which]
    for x in range(count):
        scales[x] = 1e-6
    for label in range(windows.n_classes):
        sums = windows.sums[label, first:]
        for x in range(count):
            scales[x] += np.float32(sums[x])
    for x in range(count):
        scales[x] = np.float32(1) / scales[x]
    for label in range(len(windows.sums)):
        sums, means = windows.sums[label, first:], windows.means[1 + which, label]
        for x in range(count):
            means[x] = np.float32(sums[x]) * scales[x]
