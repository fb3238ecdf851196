"""Ordered dithering: find the entries that average to a colour, and arrange them in a pattern.

A mix grows by Wolfe's method for the nearest point of a polytope. The next entry is the
one nearest to a probe, a point offset from the colour along the residual. A short probe finds
near entries, which give a low-contrast (local) mix. It lengthens only if those do not converge.
"""

from typing import NamedTuple

import numpy as np

from .._numeric.jit import compiled, subroutine
from .._numeric.nearest import assign, find_winners, pad_neurons
from .._numeric.planes import BLOCK_SIZE, allocate_aligned
from .._numeric.rows import deduplicate_columns

# In 8-bit levels. A mix within this error of its colour has converged.
_CONVERGENCE_LEVELS = 0.25
# In 8-bit levels. A local mix with a larger error is blended with a wide one.
_MAX_LOCAL_ERROR = 6.0
# Inside the palette's convex hull the error is at most the mix's variance over twice the
# probe's length. For RGB and this length that is under one level.
_MAX_PROBE_LENGTH = 2.0**15
_INITIAL_PROBE_LENGTH = 0.5
"""As a fraction of the nearest entry's spacing."""
_MAX_ENTRIES, _MAX_ITERATIONS = 8, 32


def _build_bayer_thresholds() -> np.ndarray:
    ranks = np.zeros((1, 1))
    for _ in range(4):
        ranks = np.block([[4 * ranks, 4 * ranks + 2], [4 * ranks + 3, 4 * ranks + 1]])
    return ((ranks + 0.5) / ranks.size).astype(np.float32)


_THRESHOLDS = _build_bayer_thresholds()


class _Mixes(NamedTuple):
    """For each colour, its entries in ascending order, their weights and their count."""

    entries: np.ndarray
    weights: np.ndarray
    sizes: np.ndarray
    max_errors: np.ndarray
    """The largest absolute difference between mix and colour in any channel."""


class _Workspace(NamedTuple):
    """Buffers for a block of colours."""

    unfinished: np.ndarray
    residuals: np.ndarray
    """Each colour minus its mix."""
    probes: np.ndarray
    winners: np.ndarray
    equations: np.ndarray


def apply_ordered_dither(
    planes: np.ndarray,
    centers: np.ndarray,
    spacing: np.ndarray,
    level_size: float,
    strength: float,
    origin: tuple[int, int],
    labels: np.ndarray,
) -> None:
    """Label a strip whose first pixel is at `origin`. This overwrites `planes`."""
    count = deduplicate_columns(planes, labels.ravel())
    neurons = pad_neurons(centers)
    nearest = assign(planes, count, centers)[0]
    if strength < 1:
        planes[:, :count] += (1 - strength) * (neurons[:, nearest] - planes[:, :count])

    lengths = _INITIAL_PROBE_LENGTH * spacing[nearest]
    local = _compute_mixes(planes, centers, nearest, lengths, 0.0, level_size)
    inexact = np.flatnonzero(local.max_errors > _MAX_LOCAL_ERROR * level_size)
    wide = _compute_mixes(
        planes.take(inexact, 1),
        centers,
        nearest[inexact],
        2 * lengths[inexact],
        _MAX_PROBE_LENGTH * level_size,
        level_size,
    )
    wide_fractions = np.zeros(count, np.float32)
    wide_rows = np.zeros(count, np.int64)
    min_fractions = 1 - _MAX_LOCAL_ERROR * level_size / local.max_errors[inexact]
    # Outside the palette's convex hull a wide mix is barely closer, and only adds speckle.
    wide_fractions[inexact] = min_fractions * (wide.max_errors <= local.max_errors[inexact] / 6)
    wide_rows[inexact] = np.arange(len(inexact))
    thresholds = np.roll(_THRESHOLDS, (-origin[0], -origin[1]), (0, 1))
    _select_entries(local, wide, wide_fractions, wide_rows, thresholds, labels)


def _compute_mixes(
    planes: np.ndarray,
    centers: np.ndarray,
    nearest: np.ndarray,
    lengths: np.ndarray,
    max_length: float,
    level_size: float,
) -> _Mixes:
    """Mix each colour, starting from its nearest entry and a probe of the given length."""
    count = len(nearest)
    max_entries = min(len(planes) + 1, _MAX_ENTRIES)
    mixes = _Mixes(
        np.zeros((count, max_entries), np.uint16),
        np.ones((count, max_entries), np.float32),
        np.ones(count, np.int64),
        np.zeros(count, np.float32),
    )
    mixes.entries[:, 0] = nearest
    workspace = _Workspace(
        np.empty(BLOCK_SIZE, np.int64),
        np.empty((BLOCK_SIZE, len(planes))),
        allocate_aligned(len(planes), BLOCK_SIZE),
        allocate_aligned(2, BLOCK_SIZE),
        np.empty((max_entries, max_entries)),
    )
    neurons = pad_neurons(centers)
    _find_mixes(
        planes,
        neurons,
        lengths.copy(),
        max_length,
        _CONVERGENCE_LEVELS * level_size,
        workspace,
        mixes,
    )
    return mixes


@compiled
def _find_mixes(
    planes: np.ndarray,
    neurons: np.ndarray,
    lengths: np.ndarray,
    max_length: float,
    tolerance: float,
    workspace: _Workspace,
    mixes: _Mixes,
) -> None:
    unfinished, residuals, probes, winners, equations = workspace
    entries, weights, sizes, max_errors = mixes
    for block_start in range(0, len(lengths), BLOCK_SIZE):
        count = min(BLOCK_SIZE, len(lengths) - block_start)
        for i in range(count):
            unfinished[i] = block_start + i
        for _ in range(_MAX_ITERATIONS):
            n_active, count = count, 0
            for color in unfinished[:n_active]:
                squared_norm = max_error = 0.0
                for channel in range(len(planes)):
                    residual = np.float64(planes[channel, color])
                    for i in range(sizes[color]):
                        residual -= weights[color, i] * np.float64(
                            neurons[channel, entries[color, i]]
                        )
                    residuals[count, channel] = residual
                    squared_norm, max_error = (
                        squared_norm + residual * residual,
                        max(max_error, abs(residual)),
                    )
                max_errors[color] = max_error
                if max_error > tolerance and lengths[color] > 0:
                    scale = lengths[color] / np.sqrt(squared_norm)
                    for channel in range(len(planes)):
                        probes[channel, count] = (
                            planes[channel, color] + scale * residuals[count, channel]
                        )
                    unfinished[count] = color
                    count += 1
            find_winners(probes, 0, count, neurons, neurons.shape[1], winners)
            for i in range(count):
                color, entry, improvement = unfinished[i], int(winners[0, i]), 0.0
                for channel in range(len(planes)):
                    residual = residuals[i, channel]
                    improvement += residual * (
                        neurons[channel, entry] - planes[channel, color] + residual
                    )
                if improvement > max_errors[color] ** 2 / 64 and sizes[color] < entries.shape[1]:
                    _add_entry(planes, color, neurons, entry, equations, mixes)
                else:
                    lengths[color] *= 8 if lengths[color] < max_length else 0


@subroutine
def _add_entry(
    planes: np.ndarray,
    color: int,
    neurons: np.ndarray,
    entry: int,
    equations: np.ndarray,
    mixes: _Mixes,
) -> None:
    """Add `entry` and move the weights towards the optimum, dropping entries that reach 0."""
    entries, weights, size = mixes.entries[color], mixes.weights[color], mixes.sizes[color]
    index = size
    while index and entries[index - 1] > entry:
        entries[index], weights[index] = entries[index - 1], weights[index - 1]
        index -= 1
    entries[index], weights[index] = entry, 0
    size += 1
    while True:
        _solve_weights(planes, color, neurons, entries[:size], equations)
        step, dropped = 1.0, size
        for i in range(size):
            optimum = equations[i, 0]
            if optimum < 0 and weights[i] < step * (weights[i] - optimum):
                step, dropped = weights[i] / (weights[i] - optimum), i
        for i in range(size):
            weights[i] += step * (equations[i, 0] - weights[i])
        if dropped == size:
            break
        size -= 1
        for i in range(dropped, size):
            entries[i], weights[i] = entries[i + 1], weights[i + 1]
    mixes.sizes[color] = size


@subroutine
def _solve_weights(
    planes: np.ndarray, color: int, neurons: np.ndarray, entries: np.ndarray, equations: np.ndarray
) -> None:
    """Write the least-squares weights, of any sign and with sum 1, to column 0."""
    size = len(entries)
    # Least squares in the offsets from the first entry, with the right-hand side in column 0.
    for i in range(1, size):
        for j in range(size):
            total = 0.0
            for channel in range(len(planes)):
                base = np.float64(neurons[channel, entries[0]])
                other = neurons[channel, entries[j]] if j else planes[channel, color]
                total += (neurons[channel, entries[i]] - base) * (other - base)
            equations[i, j] = total
        equations[i, i] = equations[i, i] * (1 + 1e-9) + 1e-30  # Entries may be collinear.
    for pivot in range(1, size):
        inverse = 1 / equations[pivot, pivot]
        for j in range(size):
            equations[pivot, j] *= inverse
        for i in range(1, size):
            factor = equations[i, pivot] * (i != pivot)
            for j in range(size):
                equations[i, j] -= factor * equations[pivot, j]
    equations[0, 0] = 1
    for i in range(1, size):
        equations[0, 0] -= equations[i, 0]


@compiled
def _select_entries(
    local: _Mixes,
    wide: _Mixes,
    wide_fractions: np.ndarray,
    wide_rows: np.ndarray,
    thresholds: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Replace each colour index in `labels` by the entry that its Bayer threshold selects."""
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            color, threshold = labels[y, x], thresholds[y & 15, x & 15]
            wide_fraction = wide_fractions[color]
            if threshold < wide_fraction:
                labels[y, x] = _select_entry(wide, wide_rows[color], threshold / wide_fraction)
            else:
                labels[y, x] = _select_entry(
                    local, color, (threshold - wide_fraction) / (1 - wide_fraction)
                )


@subroutine
def _select_entry(mixes: _Mixes, color: int, threshold: float) -> int:
    chosen = 0
    for i in range(mixes.sizes[color] - 1):
        threshold -= mixes.weights[color, i]
        chosen += threshold > 0
    return mixes.entries[color, chosen]
