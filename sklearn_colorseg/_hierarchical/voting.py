"""Label each pixel by its own colour and by the colours around it: equation 4."""

import numpy as np

from .._numeric.jit import compiled, subroutine
from .._numeric.planes import (
    BLOCK_SIZE,
    Source,
    allocate_aligned,
    allocate_scratch,
    read_block,
    set_masked_labels,
)
from .._numeric.simd import SIMD_WIDTH
from .._numeric.windows import Sweep, Windows, begin_row, finish_row, plan_sweeps, store_memberships
from ..histogram import ring_weights
from .gaussians import PINNED_ENERGY, Gaussians, compute_affinities

_NO_DISTANCES = np.empty((0, 0), np.float32)


def label_rows(
    source: Source,
    shape: tuple[int, int],
    rows: slice,
    classes: Gaussians,
    spatial_weight: float,
    radius: int,
    neighborhood: str,
    labels: np.ndarray,
    distances: np.ndarray = _NO_DISTANCES,
) -> None:
    """Write the flat labels of the strip `rows` and, if it is given, each class's distances."""
    n_classes = len(classes.means)
    flat, planes = allocate_scratch(source)
    scratch = (
        flat,
        planes,
        allocate_aligned(len(planes), SIMD_WIDTH),
        allocate_aligned(n_classes + 1, BLOCK_SIZE),
    )
    weights = None if neighborhood == "tent" else ring_weights(radius, neighborhood)
    theta = float(spatial_weight)
    for windows, sweep in plan_sweeps(
        shape, rows, n_classes, radius * bool(spatial_weight), weights
    ):
        grid = labels.reshape(-1, sweep.width)
        results = grid, distances.reshape(len(distances), *grid.shape)
        _label_sweep(source, classes, theta, windows, sweep, scratch, results)


@compiled
def _label_sweep(
    source: Source,
    classes: Gaussians,
    spatial_weight: float,
    windows: Windows,
    sweep: Sweep,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    results: tuple[np.ndarray, np.ndarray],
) -> None:
    flat, planes, buffer, affinities = scratch
    for step in range(sweep.first_step, sweep.last_step):
        start, stop, at = begin_row(windows, sweep, step)
        for pixel in range(start, stop, BLOCK_SIZE):
            count, index = min(BLOCK_SIZE, stop - pixel), sweep.first_pixel + pixel
            read_block(source, index, count, flat, planes)
            compute_affinities(classes, planes, count, buffer, affinities)
            store_memberships(
                windows, step, at + pixel - start, affinities, source.valid[index:], count
            )
        if finish_row(windows, step, sweep.right - sweep.left):
            y = step - 2 * windows.halo_width
            left, right = sweep.left, sweep.right
            _assign_nearest_classes(classes, spatial_weight, windows, results, y, left, right)
            index = sweep.first_pixel + (sweep.top + y) * sweep.width + left
            set_masked_labels(source.valid, index, results[0][y, left:right])


@subroutine
def _assign_nearest_classes(
    classes: Gaussians,
    spatial_weight: float,
    windows: Windows,
    results: tuple[np.ndarray, np.ndarray],
    y: int,
    left: int,
    right: int,
) -> None:
    """Give each pixel of a row the class of least θ ds + (1 - θ) dc.

    dc is 1 minus the pixel's membership, and ds is 1 minus the mean membership around it.
    """
    labels = results[0][y, left:right]
    theta, min_distances, one = np.float32(spatial_weight), windows.scales, np.float32(1)
    for x in range(len(labels)):
        min_distances[x], labels[x] = np.inf, 0
    for label in range(len(classes.means)):
        memberships, neighbor_means = windows.means[0, label], windows.means[-1, label]
        # A pinned class takes the pixels of its own colour, regardless of their neighbours.
        is_pinned = classes.offsets[label] <= np.float32(PINNED_ENERGY)
        pin_threshold = np.float32(0.9 if is_pinned else 2)
        distances = windows.sums[0].view(np.float32)  # That buffer is free now.
        for x in range(len(labels)):
            combined = theta * (one - neighbor_means[x]) + (one - theta) * (one - memberships[x])
            distances[x] = -one if memberships[x] > pin_threshold else combined
        for x in range(len(labels) if len(results[1]) else 0):
            results[1][label, y, left + x] = distances[x]
        for x in range(len(labels)):
            distance = distances[x]
            labels[x] += np.int32(distance < min_distances[x]) * (np.int32(label) - labels[x])
            min_distances[x] = min(min_distances[x], distance)
