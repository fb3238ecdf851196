"""Count and paint labels. The label -1 stands for no class, and is skipped."""

import numpy as np

from .jit import as_read_only, compiled

# Up to _MAX_SIMD_CLASSES, a vector comparison per class is faster than an addition per pixel.
_MAX_SIMD_CLASSES, _BLOCK_SIZE = 16, 4096


def count_labels(
    labels: np.ndarray, n_classes: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """Count flat labels, or add up their weights."""
    counters = np.zeros((4, n_classes + 1), np.int64 if weights is None else np.float64)
    if weights is None:
        _accumulate_counts(as_read_only(labels), counters)
    else:
        _accumulate_weights(as_read_only(labels), as_read_only(weights), counters)
    return counters.sum(axis=0)[1:]


def compute_shares(counts: np.ndarray, empty_share: float = np.nan) -> np.ndarray:
    """Divide counts by their sum along the last axis. With no pixel, each is `empty_share`."""
    totals = counts.sum(axis=-1, keepdims=True)
    return np.divide(counts, totals, out=np.full(counts.shape, empty_share), where=totals > 0)


@compiled
def _accumulate_counts(labels: np.ndarray, counters: np.ndarray) -> None:
    n_classes = counters.shape[1] - 1
    if n_classes <= _MAX_SIMD_CLASSES:
        for first in range(0, len(labels), _BLOCK_SIZE):
            block = labels[first : first + _BLOCK_SIZE]
            for label in range(n_classes):
                count = np.int32(0)
                for i in range(len(block)):
                    count = np.int32(count + np.int32(block[i] == np.int32(label)))
                counters[0, label + 1] += count
        return
    # Neighbours often share a label, so four counters break the dependency chain.
    for i in range(len(labels) // 4):
        for counter in range(4):
            counters[counter, np.uint64(labels[4 * i + counter] + 1)] += 1
    for i in range(len(labels) // 4 * 4, len(labels)):
        counters[0, labels[i] + 1] += 1


@compiled
def _accumulate_weights(labels: np.ndarray, weights: np.ndarray, counters: np.ndarray) -> None:
    for i in range(min(len(labels), len(weights))):
        counters[i & 3, np.uint64(labels[i] + 1)] += weights[i]


def count_cooccurrences(
    first: np.ndarray, second: np.ndarray, shape: tuple[int, int], weights: np.ndarray | None = None
) -> np.ndarray:
    """Count each pair of flat labels from `first` (rows) and `second` (columns)."""
    # An extra row and column collect the pairs with -1.
    height, width = shape[0] + 1, shape[1] + 1
    cells = np.multiply(first, width, dtype=np.int32 if height * width < 2**31 else np.int64)
    cells += second
    cells += width + 1
    return count_labels(cells, height * width, weights).reshape(height, width)[1:, 1:].copy()


def paint(labels: np.ndarray, palette: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Give each pixel its label's colour, over black or over the contiguous `out`."""
    if out is None:
        out = np.zeros((*labels.shape, palette.shape[1]), palette.dtype)
    bits = f"u{min(palette.itemsize, 8)}"  # One compiled version for each item size.
    flat = as_read_only(labels.astype(np.int32, copy=False).ravel())
    _paint_pixels(flat, as_read_only(palette).view(bits), out.reshape(len(flat), -1).view(bits))
    return out


@compiled
def _paint_pixels(labels: np.ndarray, palette: np.ndarray, pixels: np.ndarray) -> None:
    n_colors = palette.shape[1]
    for i in range(len(labels)):
        if labels[i] >= 0:
            label = np.uint32(labels[i])
            if n_colors == 3:
                first, second, third = palette[label, 0], palette[label, 1], palette[label, 2]
                pixels[i, 0], pixels[i, 1], pixels[i, 2] = first, second, third
            else:
                for channel in range(n_colors):
                    pixels[i, channel] = palette[label, channel]
