"""What estimators and scorers compute from bound models: masks, shares and confusion matrices."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._input.inputs import is_collection, read_files, read_pixels, read_weights
from .._input.pixels import Pixels, restore_layout
from .._masks.classes import invert_names, label_truth
from .._masks.inputs import read_masks
from .._masks.mask import Mask
from .._numeric.labels import compute_ious, compute_shares, count_cooccurrences
from .binding import BoundModel, add_file_options, bind_model, get_final_step, segment

_MAX_CONFUSION_CELLS = 2**26


def predict_masks(models: Iterable[BoundModel], like: Pixels) -> Any:
    """Return each pixel's class or, for a model without names, its label."""
    masks = [
        bound.image.map_labels(bound.label_tile, bound.halo_width, bound.template.names)
        for bound in models
    ]
    return restore_layout(masks, like)


def tabulate_shares(model: Any, X: Any) -> dict[Any, list[float]]:
    """Tabulate each class's share of each image. Files are read one at a time."""
    X = add_file_options(model, X)
    rows = [
        (bound.template.classes, compute_shares(bound.count_pixels()))
        for image in (X if is_collection(X) else [X])
        for bound in bind_model(model, image)
    ]
    return dict(zip(rows[0][0], np.transpose([row for _, row in rows]).tolist(), strict=True))


def count_confusion(
    truth: Mask, labels: np.ndarray, label_count: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """Count the pixels of each true class (rows) that have each label (columns)."""
    if (len(truth.values) + 1) * (label_count + 1) > _MAX_CONFUSION_CELLS:
        raise ValueError(
            f"A mask with {len(truth.values)} distinct values looks like a photograph, and "
            "not a mask. Check the order of the arguments."
        )
    shape = len(truth.values), label_count
    return count_cooccurrences(truth.codes.ravel(), labels.ravel(), shape, weights)


def compare_with_masks(
    model: Any, X: Any, y: Any, sample_weight: Any = None
) -> tuple[list[Any], np.ndarray]:
    """Return a model's classes, and their confusion matrix over all labelled pixels."""
    X = read_files(add_file_options(model, X))
    results = segment(model, X, "score")
    pixels = read_pixels(X)
    named_values = invert_names(get_final_step(model))
    # A fold of a search may lack a class that has a name.
    classes = list(
        dict.fromkeys([*max((r.classes for r in results), key=len), *dict(named_values)])
    )
    masks = read_masks(y, pixels, named_values, has_minus_one=-1 in classes)
    confusion = np.zeros((len(classes),) * 2)
    for result, mask, weights in zip(
        results, masks, read_weights(sample_weight, pixels), strict=True
    ):
        truth = label_truth(mask, classes, named_values)
        confusion += count_confusion(truth, result.labels, len(classes), weights)
    if not confusion.any():
        raise ValueError("There is nothing to score. The masks label no pixel that is not masked.")
    return classes, confusion


def compute_mean_iou(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    confusion = compare_with_masks(model, X, y, sample_weight)[1]
    return float(np.nanmean(compute_ious(confusion).diagonal()))
