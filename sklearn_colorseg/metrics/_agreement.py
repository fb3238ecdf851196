"""Agreement between labels and true masks."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._input.inputs import read_files, read_pixels
from .._input.masks import compute_ious, count_overlaps, encode_mask, list_masks
from .._input.raster import Raster
from .._numeric.threads import map_on_threads

_Prediction = tuple[tuple[int, ...], Any, Raster | None]
"""An image's shape, its labels, and the image itself if it is known."""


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
    return _average_over_images(_compute_adjusted_rand, masks, _split_labels(labels))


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
    return _average_over_images(_compute_matched_iou, masks, _split_labels(labels))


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
    return _average_over_images(_compute_adjusted_rand, y, _predict_per_image(estimator, X))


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
    return _average_over_images(_compute_matched_iou, y, _predict_per_image(estimator, X))


def _predict_per_image(estimator: Any, X: Any) -> list[_Prediction]:
    """Pair each image's shape with its prediction, which may be flat or colour-coded."""
    X = read_files(X)
    pixels, labels = read_pixels(X), estimator.predict(X)
    if pixels.layout == "table":
        return [((len(pixels),), labels, None)]
    if isinstance(labels, np.ndarray) and labels.shape == (len(pixels),):
        labels = pixels.to_image(np.where(pixels.mask, -1, labels))
    return list(
        zip(
            pixels.image_shapes,
            [labels] if pixels.layout == "image" else labels,
            pixels.rasters,
            strict=True,
        )
    )


def _split_labels(labels: Any) -> list[_Prediction]:
    is_collection = np.ndim(labels[0]) == 2
    return [(np.shape(part), part, None) for part in (labels if is_collection else [labels])]


def _average_over_images(
    metric: Callable[[np.ndarray], float], masks: Any, predictions: list[_Prediction]
) -> float:
    if masks is None:
        raise ValueError("This score needs masks: call fit(images, masks).")

    def score_image(task: tuple[Any, _Prediction]) -> float | None:
        mask, (shape, labels, image) = task
        table = count_overlaps(encode_mask(mask, shape, image), *_encode_labels(labels, shape))
        table = table[table.any(axis=1)][:, table.any(axis=0)]
        return metric(table.astype(float)) if table.size else None

    tasks = zip(list_masks(masks, [shape for shape, *_ in predictions]), predictions, strict=True)
    scores = [score for score in map_on_threads(score_image, tasks, None) if score is not None]
    if not scores:
        raise ValueError("There is nothing to score: every pixel is masked or unknown.")
    return float(np.mean(scores))


def _encode_labels(labels: Any, shape: tuple[int, ...]) -> tuple[np.ndarray, int]:
    """Return flat class indices and the class count. Small int32 labels are used unchanged."""
    if type(labels) is np.ndarray and (labels.dtype, labels.shape) == (np.int32, shape):
        count = int(labels.max()) + 1
        if labels.min() >= -1 and count <= 2**16:
            return labels.ravel(), count
    classes, codes = encode_mask(labels, shape)
    return codes, len(classes)


def _compute_adjusted_rand(table: np.ndarray) -> float:
    def count_pairs(counts: np.ndarray) -> float:
        return float(np.sum(counts * (counts - 1)))

    true_pairs, predicted_pairs = count_pairs(table.sum(axis=1)), count_pairs(table.sum(axis=0))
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
