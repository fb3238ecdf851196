"""Use scikit-learn's classification metrics on masks."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._prediction.outputs import compare_with_masks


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
    classes, confusion = compare_with_masks(estimator, X, y)
    # A colour becomes a string, because scikit-learn reads rows of numbers as several targets.
    labels = np.array([str(name) if isinstance(name, tuple) else name for name in classes])
    rows, columns = np.nonzero(confusion)
    return sign * float(
        metric(labels[rows], labels[columns], sample_weight=confusion[rows, columns])
    )
