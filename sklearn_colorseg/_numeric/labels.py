"""Count and paint labels. The label -1 stands for no class, and is skipped."""

from typing import Any

import numpy as np

from .jit import as_read_only, compiled
from .threads import split_rows

MAX_LABELS = 256
"""The most classes of a classifier."""
MIN_CLASS_SHARE = 0.001
"""A class under this share of an image may be stray pixels."""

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
    height = shape[0] + 1
    width = shape[1] + 1
    cells = np.multiply(first, width, dtype=np.int32 if height * width < 2**31 else np.int64)
    cells += second
    cells += width + 1
    return count_labels(cells, height * width, weights).reshape(height, width)[1:, 1:].copy()


def compute_ious(confusion: np.ndarray) -> np.ndarray:
    """Return the intersection over union of each row and column of confusion matrices.

    Two empty classes get NaN.
    """
    unions = confusion.sum(axis=-1, keepdims=True) + confusion.sum(axis=-2, keepdims=True)
    return np.asarray(confusion / np.where(unions, unions - confusion, np.nan))


def remap_labels(labels: np.ndarray, new_labels: Any) -> np.ndarray:
    """Return ``new_labels[labels]`` as int32, in which -1 stays -1."""
    return np.append(new_labels, -1).astype(np.int32)[labels]


def labels_to_mask(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Give each label its value in `classes`. Where there is a -1, the result is masked."""
    mask = np.empty(labels.shape + classes.shape[1:], classes.dtype)
    for rows in split_rows(len(labels), labels[0].size, max_pixels=2**17):  # Indices take 8 bytes.
        classes.take(labels[rows], axis=0, out=mask[rows], mode="wrap")
    if labels.min() >= 0:
        return mask
    is_masked = (labels < 0).reshape(labels.shape + (1,) * (classes.ndim - 1))
    return np.ma.masked_array(mask, np.broadcast_to(is_masked, mask.shape).copy())


def to_keys(classes: np.ndarray) -> list[Any]:
    """List classes as hashable Python values. A colour is a tuple."""
    return [tuple(key) if isinstance(key, list) else key for key in classes.tolist()]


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
