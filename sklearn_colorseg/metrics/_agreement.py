"""Agreement between labels and true masks."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._input.inputs import read_files, read_pixels
from .._masks.alignment import check_mask_shape
from .._masks.inputs import list_masks, read_masks
from .._masks.mask import Mask
from .._masks.reading import read_mask
from .._numeric.labels import compute_ious
from .._numeric.threads import map_on_threads
from .._prediction.binding import add_file_options
from .._prediction.outputs import count_confusion


def adjusted_rand(masks: Any, labels: Any) -> float:
    """Return the adjusted Rand index, as a mean over images.

    Parameters
    ----------
    masks : array, path or list of them
        The true classes of each image: boolean, 0/255, integers or colours. Negative and
        masked values mean unknown, and are skipped.
    labels : array or list of arrays
        What ``predict`` returned. Pixels labelled -1 are skipped.

    Returns
    -------
    float
        1 for the same partition under any numbering, and about 0 for chance.

    Examples
    --------
    >>> from sklearn_colorseg.metrics import adjusted_rand
    >>> adjusted_rand([[0, 0], [255, 255]], [[1, 1], [0, -1]])
    1.0
    """
    return _average_over_images(_compute_adjusted_rand, _pair_labels(masks, labels))


def matched_iou(masks: Any, labels: Any) -> float:
    """Return the mean intersection over union of the true classes, after matching.

    In each image, classes are paired one to one with the true ones so that the result is
    greatest. An unmatched true class scores 0.

    Parameters
    ----------
    masks : array, path or list of them
        As in :func:`adjusted_rand`.
    labels : array or list of arrays
        What ``predict`` returned.

    Returns
    -------
    float
        From 0 to 1, as a mean over images.

    Examples
    --------
    >>> from sklearn_colorseg.metrics import matched_iou
    >>> matched_iou([0, 0, 0, 0, 1, 1], [7, 7, 7, 5, 2, 2])
    0.875
    """
    return _average_over_images(_compute_matched_iou, _pair_labels(masks, labels))


def adjusted_rand_scorer(estimator: Any, X: Any, y: Any) -> float:
    """Score an estimator by :func:`adjusted_rand`.

    Parameters
    ----------
    estimator : estimator
        A fitted estimator or pipeline with ``predict``.
    X : image, stack or collection
        The pixels.
    y : array, path or list of them
        The masks.

    Returns
    -------
    float
        Higher is better.
    """
    return _average_over_images(_compute_adjusted_rand, _pair_predictions(estimator, X, y))


def matched_iou_scorer(estimator: Any, X: Any, y: Any) -> float:
    """Score an estimator by :func:`matched_iou`.

    Parameters
    ----------
    estimator : estimator
        A fitted estimator or pipeline with ``predict``.
    X : image, stack or collection
        The pixels.
    y : array, path or list of them
        The masks.

    Returns
    -------
    float
        Higher is better.
    """
    return _average_over_images(_compute_matched_iou, _pair_predictions(estimator, X, y))


def _pair_predictions(estimator: Any, X: Any, y: Any) -> list[tuple[Mask, Any]]:
    """Pair each image's mask with its prediction, which may be flat or colour-coded."""
    X = read_files(add_file_options(estimator, X))
    pixels = read_pixels(X)
    masks = read_masks(y, pixels)
    labels = estimator.predict(X)
    if pixels.layout == "table":
        return [(masks[0], np.asanyarray(labels)[:, None])]
    if isinstance(labels, np.ndarray) and labels.shape == (len(pixels),):
        labels = pixels.to_image(np.where(pixels.mask, -1, labels))
    return list(zip(masks, [labels] if pixels.layout == "image" else labels, strict=True))


def _pair_labels(masks: Any, labels: Any) -> list[tuple[Mask, Any]]:
    if np.ndim(labels[0]) == 0:  # The rows of a table.
        return _pair_labels(np.asanyarray(masks)[:, None], np.asanyarray(labels)[:, None])
    labels = labels if np.ndim(labels[0]) == 2 else [labels]
    opened = map_on_threads(read_mask, list_masks(masks, list(map(np.shape, labels))), None)
    return [(check_mask_shape(m, np.shape(p)), p) for m, p in zip(opened, labels, strict=True)]


def _average_over_images(
    metric: Callable[[np.ndarray], float], pairs: list[tuple[Mask, Any]]
) -> float:
    tables = map_on_threads(lambda pair: count_confusion(pair[0], *_encode(pair[1])), pairs, None)
    scores = [metric(t[t.any(axis=1)][:, t.any(axis=0)].astype(float)) for t in tables if t.any()]
    if not scores:
        raise ValueError("There is nothing to score: every pixel is masked or unknown.")
    return float(np.mean(scores))


def _encode(labels: Any) -> tuple[np.ndarray, int]:
    """Return class indices and the class count. Small int32 labels are used unchanged."""
    is_plain = type(labels) is np.ndarray and labels.dtype == np.int32 and labels.ndim == 2
    if is_plain and labels.min() >= -1 and (count := int(labels.max()) + 1) <= 2**16:
        return labels, count
    mask = read_mask(labels)
    return mask.codes, len(mask.values)


def _compute_adjusted_rand(table: np.ndarray) -> float:
    def count_pairs(counts: np.ndarray) -> float:
        return float(np.sum(counts * (counts - 1)))

    true_pairs = count_pairs(table.sum(axis=1))
    predicted_pairs = count_pairs(table.sum(axis=0))
    if count_pairs(table) == true_pairs == predicted_pairs:
        return 1.0
    expected_pairs = true_pairs * predicted_pairs / count_pairs(table.sum())
    return (count_pairs(table) - expected_pairs) / (
        (true_pairs + predicted_pairs) / 2 - expected_pairs
    )


def _compute_matched_iou(table: np.ndarray) -> float:
    from scipy.optimize import linear_sum_assignment

    iou = compute_ious(table)
    return float(iou[linear_sum_assignment(iou, maximize=True)].sum() / len(table))
