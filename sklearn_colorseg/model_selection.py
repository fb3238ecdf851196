"""Helpers for scikit-learn's searches."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from ._classifier.estimator import PixelClassifier, score_left_out
from ._validation import check_number

__all__ = ["SameImageSplit", "fewest_colors", "leave_one_image_out"]


class SameImageSplit(BaseCrossValidator):
    """One split that fits and scores on the same images.

    Use it to tune on a single image, given as ``[image]``, or whenever the images to be
    labelled are the training images. Its scores say nothing about other images.

    Examples
    --------
    >>> from sklearn_colorseg.model_selection import SameImageSplit
    >>> list(SameImageSplit().split(["a.png", "b.png"]))
    [(array([0, 1]), array([0, 1]))]
    """

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield every image's index, for both training and testing.

        Parameters
        ----------
        X : list or array
            The images.
        y : None
            Ignored.
        groups : None
            Ignored.

        Yields
        ------
        train, test : ndarray
            The same indices.
        """
        if isinstance(X, str):
            raise ValueError(f"A search would split a path into characters. Pass [{X!r}].")
        yield np.arange(len(X)), np.arange(len(X))

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of splits.

        Parameters
        ----------
        X : None
            Ignored.
        y : None
            Ignored.
        groups : None
            Ignored.

        Returns
        -------
        int
            Always 1.
        """
        return 1


def fewest_colors(min_psnr: float, *, metric: str = "score") -> Callable[[dict[str, Any]], int]:
    """Make a ``refit`` rule that takes the smallest `n_clusters` that reaches `min_psnr`.

    Among candidates with that number of colours it takes the best. If none reaches
    `min_psnr`, it warns and takes the best of all. A mean error overlooks small details,
    such as the lines of a chart. The quantizer's `quality` does not, and needs one fit.

    Parameters
    ----------
    min_psnr : float
        The score to reach. :class:`~sklearn_colorseg.SOFMQuantizer` scores in decibels.
    metric : str, default="score"
        The name of the PSNR's scorer, if the search has several.

    Returns
    -------
    callable
        The value for ``refit``.

    Examples
    --------
    >>> from skimage.data import coffee
    >>> from sklearn.model_selection import GridSearchCV
    >>> from sklearn_colorseg import SOFMQuantizer
    >>> from sklearn_colorseg.model_selection import SameImageSplit, fewest_colors
    >>> grid = {"n_clusters": [4, 8, 32, 64]}
    >>> search = GridSearchCV(
    ...     SOFMQuantizer(), grid, cv=SameImageSplit(), refit=fewest_colors(30)
    ... )
    >>> search.fit([coffee()]).best_params_
    {'n_clusters': 32}
    """
    check_number("min_psnr", min_psnr, 0)
    return partial(_select_fewest_colors, min_psnr, metric)


def _select_fewest_colors(min_psnr: float, metric: str, results: dict[str, Any]) -> int:
    if f"mean_test_{metric}" not in results:
        raise ValueError(f"The search has no scorer named {metric!r}. Pass its name as metric.")
    scores = np.nan_to_num(results[f"mean_test_{metric}"], nan=-np.inf)
    cluster_counts = [
        [value for name, value in params.items() if name.rpartition("__")[2] == "n_clusters"]
        for params in results["params"]
    ]
    if not all(cluster_counts):
        raise ValueError("fewest_colors needs n_clusters in every candidate of the search.")
    passing_indices = np.flatnonzero(scores >= min_psnr).tolist()
    if not passing_indices:
        warnings.warn(
            f"No candidate reaches {min_psnr} dB, so the best, at {scores.max():.1f} dB, "
            "was taken. Add larger values of n_clusters.",
            stacklevel=2,
        )
        return int(scores.argmax())
    return int(
        min(
            passing_indices,
            key=lambda candidate: (cluster_counts[candidate][0], -scores[candidate]),
        )
    )


def leave_one_image_out(
    classifier: PixelClassifier, images: Any, masks: Any, *, max_count: int = 20
) -> dict[Any, float]:
    """Estimate each class's IoU on new images, by leaving one image out of the fit at a time.

    Each image is sampled once, so this is much faster than refitting from scratch.

    Parameters
    ----------
    classifier : PixelClassifier
        Its parameters are used, and it is not changed.
    images : stack or collection
        The training images.
    masks : list
        Their masks or strokes.
    max_count : int, default=20
        How many images to leave out at most, spread evenly over the list.

    Returns
    -------
    dict
        Each class's intersection over union, over the labelled pixels of all left-out images.
        It is empty if leaving out any image leaves fewer than two classes.
    """
    check_number("max_count", max_count, 1, integer=True)
    return score_left_out(classifier, images, masks, max_count)
