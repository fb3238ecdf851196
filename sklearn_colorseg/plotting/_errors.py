"""Compare a segmentation with a ground-truth mask, pixel by pixel."""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from .._masks.classes import list_own_values, match_classes
from .._masks.mask import Mask
from .._numeric.labels import compute_ious, to_keys
from .._prediction.outputs import count_confusion

UNKNOWN, BACKGROUND, TRUE_POSITIVE, FALSE_NEGATIVE, FALSE_POSITIVE, MISCLASSIFIED = range(-1, 5)


def classify_pixel_outcomes(
    labels: np.ndarray, n_labels: int, names: list[Any] | None, mask: Mask, background: Any
) -> np.ndarray:
    """Return the outcome code of each pixel, from `UNKNOWN` to `MISCLASSIFIED`."""
    overlap = count_confusion(mask, labels, n_labels)
    if not overlap.any():
        raise ValueError("The mask labels no pixel: all of them are masked or unknown.")
    values = to_keys(mask.classes)
    if background is None:
        background = _infer_background(values, overlap.sum(axis=1))
    elif background not in values + (names or []) and len(values) > 1:
        raise ValueError(f"background must be one of {values}; got {background!r}.")
    # Append the class that a single-class mask lacks: foreground (None) or background.
    values.append(None if background in values else background)
    matched = match_classes(mask, list_own_values(names or [], mask))
    if names and None not in matched:
        expected_indices = np.array([matched.index(n) if n in matched else -1 for n in names])
    else:
        expected_indices = _pair_by_overlap(overlap, names)
    is_background = np.array([value == background for value in values])
    expected = np.arange(len(values))[:, None]
    predicted = expected_indices
    outcomes = np.select(
        [
            is_background[expected] & is_background[predicted],
            is_background[expected],
            is_background[predicted],
        ],
        [BACKGROUND, FALSE_POSITIVE, FALSE_NEGATIVE],
        np.where(expected == predicted, TRUE_POSITIVE, MISCLASSIFIED),
    )
    outcomes = np.pad(outcomes[:-1], (0, 1), constant_values=UNKNOWN).astype(np.int8)
    return outcomes[mask.codes, labels]


def _infer_background(values: list[Any], areas: np.ndarray) -> Any:
    zero = (0,) * len(values[0]) if isinstance(values[0], tuple) else 0
    is_all_foreground = len(values) == 1 and not isinstance(values[0], str)
    return zero if zero in values or is_all_foreground else values[areas.argmax()]


def _pair_by_overlap(overlap: np.ndarray, names: list[Any] | None) -> np.ndarray:
    """Match classes to true ones as ``matched_iou`` does, and the rest by largest overlap."""
    classes = np.arange(overlap.shape[1]) if names is None else factorize_names(names)[1]
    table = np.array([np.bincount(classes, row) for row in overlap])
    expected_indices = table.argmax(axis=0) if len(table) > 1 else np.full(table.shape[1], -1)
    expected, paired = linear_sum_assignment(np.nan_to_num(compute_ious(table)), maximize=True)
    expected_indices[paired] = expected
    return np.asarray(expected_indices[classes])


def factorize_names(names: list[Any]) -> tuple[list[Any], np.ndarray]:
    """Return the distinct names, and the index of each name among them."""
    indices = {name: index for index, name in enumerate(dict.fromkeys(names))}
    return list(indices), np.array([indices[name] for name in names], np.intp)
