"""Use scikit-learn's classification metrics on masks."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._base.segmenter import get_final_step, segment
from .._input.class_names import apply_names
from .._input.inputs import read_files, read_pixels
from .._input.masks import count_overlaps, read_masks, to_keys


def make_pixel_scorer(
    metric: Callable[..., float], *, greater_is_better: bool = True, **options: Any
) -> Callable[[Any, Any, Any], float]:
    """Make a scorer for searches from a classification metric, over all labelled pixels.

    Parameters
    ----------
    metric : callable
        A function of true and predicted labels that takes ``sample_weight``, such as
        ``f1_score``. It gets each pair of labels once, with its pixel count as the weight.
    greater_is_better : bool, default=True
        False negates the metric, as for a loss.
    **options : dict
        Passed to `metric`.

    Returns
    -------
    callable
        A scorer of an estimator that predicts masks, its images and their true masks.

    Examples
    --------
    >>> from sklearn.metrics import f1_score
    >>> from sklearn_colorseg import PixelClassifier
    >>> from sklearn_colorseg.datasets import make_seedlings
    >>> from sklearn_colorseg.metrics import make_pixel_scorer
    >>> scorer, classifier = make_pixel_scorer(f1_score, average="macro"), PixelClassifier()
    >>> scorer(classifier.fit(*make_seedlings()), *make_seedlings(random_state=1)) > 0.95
    True
    """
    return partial(_score_pixels, partial(metric, **options), 1 if greater_is_better else -1)


def _score_pixels(metric: Callable[..., float], sign: int, estimator: Any, X: Any, y: Any) -> float:
    X, names = read_files(X), getattr(get_final_step(estimator)[0], "names", None)
    rows = []
    for result, mask in zip(segment(estimator, X), read_masks(y, read_pixels(X)), strict=True):
        truth = apply_names(mask, names)
        predicted = (
            list(range(len(result.palette))) if result.names is None else to_keys(result.names)
        )
        table, true = (
            count_overlaps(truth, result.labels.ravel(), len(predicted)),
            to_keys(truth.classes),
        )
        rows += [(true[i], predicted[j], table[i, j]) for i, j in np.argwhere(table)]
    if not rows:
        raise ValueError("There is nothing to score: every pixel is masked or unknown.")
    # A colour becomes a string, because scikit-learn reads rows of numbers as several targets.
    true, predicted, counts = (
        [str(value) if isinstance(value, tuple) else value for value in column]
        for column in zip(*rows, strict=True)
    )
    return sign * float(metric(true, predicted, sample_weight=counts))
