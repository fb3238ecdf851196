"""Choose the rows on which a wrapped estimator trains."""

from typing import Any, NamedTuple

import numpy as np

from .._input.pixels import Pixels
from .._input.sampling import find_golden_stride
from .._masks.classes import label_truth, merge_masks
from .._masks.inputs import read_masks
from .._numeric.labels import to_keys

_MIN_CLASS_SHARE = 0.01


class RowSelection(NamedTuple):
    """Flat pixel indices for each raster and, for a classifier, their indices in `classes`."""

    pixel_indices: list[np.ndarray]
    codes: tuple[np.ndarray, ...] = ()
    classes: np.ndarray | None = None

    def get_targets(self) -> tuple[np.ndarray, ...]:
        """Return y, if there is one: the masks' own values, or indices for their colours."""
        if self.classes is None:
            return ()
        codes = np.concatenate(self.codes)
        return (self.classes[codes] if self.classes.ndim == 1 else codes,)


def select_labeled_rows(
    y: Any, pixels: Pixels, pixel_indices: list[np.ndarray], classes: np.ndarray | None = None
) -> RowSelection:
    """Select those of `pixel_indices` that the masks `y` label."""
    keys = [] if classes is None else to_keys(classes)
    masks = read_masks(y, pixels, is_training=True, has_minus_one=-1 in keys)
    masks = [label_truth(mask, keys, ()) for mask in masks] if keys else merge_masks(masks)
    codes = [mask.codes.take(indices) for mask, indices in zip(masks, pixel_indices, strict=True)]
    pixel_indices = [indices[part >= 0] for indices, part in zip(pixel_indices, codes, strict=True)]
    codes = [part[part >= 0] for part in codes]
    if not len(present := np.unique(np.concatenate(codes))):
        raise ValueError("The masks label no pixel: all of them are masked or unknown.")
    if classes is None:  # Drop labels that occur only on masked pixels.
        classes = masks[0].classes[present]
        codes = [np.searchsorted(present, part) for part in codes]
    return RowSelection(pixel_indices, tuple(codes), classes)


def subsample_rows(selection: RowSelection, size: int) -> RowSelection:
    """Keep about `size` rows, stratified by class, with a minimum count for rare classes."""
    ends = np.cumsum([len(pixel_indices) for pixel_indices in selection.pixel_indices])
    if ends[-1] <= size:
        return selection
    codes = np.concatenate(selection.codes) if selection.codes else np.zeros(ends[-1], np.intp)
    counts = np.bincount(codes)
    min_count = max(1, size * min(_MIN_CLASS_SHARE, 1 / len(counts)))
    target_counts = np.minimum(np.maximum(counts * (size / ends[-1]), min_count).round(), counts)
    is_kept = np.zeros(ends[-1], bool)
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(counts[:-1]))
    for members, count in zip(groups, target_counts.astype(int), strict=True):
        is_kept[members[np.arange(count) * find_golden_stride(len(members)) % len(members)]] = True
    keep_masks = np.split(is_kept, ends[:-1])
    return RowSelection(
        [
            pixel_indices[kept]
            for pixel_indices, kept in zip(selection.pixel_indices, keep_masks, strict=True)
        ],
        tuple(part[kept] for part, kept in zip(selection.codes, keep_masks, strict=False)),
        selection.classes,
    )
