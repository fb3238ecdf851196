"""Split classes to get more than one for each peak kernel."""

import numpy as np

from .._numeric.moments import compute_class_moments

_N_BINS = 64


def split_widest_classes(
    points: np.ndarray, weights: np.ndarray, labels: np.ndarray, n_classes: int
) -> np.ndarray:
    """Split the widest class on its principal axis, until there are `n_classes` if possible."""
    labels, count = labels.copy(), int(labels.max()) + 1
    class_moments = list(zip(*compute_class_moments(points, labels, weights, count), strict=True))
    # The square root of the weight lets rare colours get classes too.
    widths = [np.sqrt(weight) * covariance.trace() for weight, _, covariance in class_moments]
    while len(class_moments) < n_classes and max(widths) > 0:
        widest = widths.index(max(widths))
        members = np.flatnonzero(labels == widest)
        covariance = class_moments[widest][2]
        member_points = points.take(members, axis=1)
        axis = np.linalg.eigh(covariance)[1][:, -1]
        is_above = _apply_otsu_threshold(
            np.einsum("i,in->n", axis, member_points), weights[members]
        )
        halves = compute_class_moments(member_points, is_above, weights[members], 2)
        widths[widest] = 0
        if halves.weights.all():
            labels[members[is_above]] = len(class_moments)
            class_moments[widest], upper_half = zip(*halves, strict=True)
            class_moments.append(upper_half)
            widths[widest], width = np.sqrt(halves.weights) * halves.covariances.trace(0, 1, 2)
            widths.append(width)
    return labels


def _apply_otsu_threshold(projections: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return a mask of the values above Otsu's threshold, which can isolate a few outliers."""
    low = projections[weights > 0].min()
    high = projections[weights > 0].max()
    bins = ((projections.clip(low, high) - low) / (high - low or 1) * (_N_BINS - 0.5)).astype(int)
    counts = np.bincount(bins, weights, _N_BINS)
    cumulative = counts.cumsum()
    moment = (counts * np.arange(_N_BINS)).cumsum()
    sizes = np.maximum(cumulative * (cumulative[-1] - cumulative), 1e-300)
    return bins > np.argmax(((moment[-1] * cumulative - moment * cumulative[-1]) ** 2 / sizes)[:-1])
