"""The weight, mean and covariance of each class of some points."""

from typing import Any, NamedTuple

import numpy as np

from .jit import as_read_only, compiled, inlined


class Moments(NamedTuple):
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray


def compute_class_moments(
    points: np.ndarray, labels: np.ndarray, weights: np.ndarray, n_classes: int
) -> Moments:
    """Compute each class's moments. `points` has one column per point, and labels start at 0."""
    n_axes = len(points)
    moments = Moments(
        np.zeros(n_classes), np.zeros((n_classes, n_axes)), np.zeros((n_classes, n_axes, n_axes))
    )
    _compute_moments(
        as_read_only(points.astype(np.result_type(points.dtype, np.float32), copy=False)),
        as_read_only(labels.astype(np.intp, copy=False)),
        as_read_only(weights.astype(np.float64, copy=False)),
        (*moments, np.zeros((n_classes, n_axes)), np.empty(n_axes)),
    )
    return moments


def compute_mean_colors(
    colors: np.ndarray, labels: np.ndarray, weights: np.ndarray | None, n_classes: int
) -> np.ndarray:
    """Return the weighted mean of each class's rows, or zeros if it has none."""
    weights = np.ones(len(labels)) if weights is None else weights
    # With a sum under 1, no weighted colour overflows. Scaling by a power of two is exact.
    weights = np.ldexp(weights, -np.frexp(weights.sum())[1])
    return compute_class_moments(colors.T, labels, weights, n_classes).means


def compute_covariance(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return compute_class_moments(points, np.zeros(len(weights), np.intp), weights, 1).covariances[0]


def transform(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Compute ``matrix @ points`` in float32, without waking the threads of BLAS."""
    return np.einsum("ij,jn->in", matrix.astype(np.float32), points)


def compute_norms(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("in,in->n", vectors, vectors))


@compiled
def _compute_moments(
    points: np.ndarray, labels: np.ndarray, weights: np.ndarray, accumulators: Any
) -> None:
    if len(points) == 3:  # A constant unrolls the inner loops.
        _accumulate_points(points, 3, labels, weights, accumulators)
    else:
        _accumulate_points(points, len(points), labels, weights, accumulators)
    totals, means, covariances, shifts, _ = accumulators
    for label in range(len(totals)):
        total, shift = totals[label] if totals[label] > 0 else 1.0, shifts[label]
        for axis in range(len(points)):
            shift[axis] /= total
            means[label, axis] += shift[axis]
            for other in range(axis + 1):
                value = covariances[label, axis, other] / total - shift[axis] * shift[other]
                covariances[label, axis, other] = covariances[label, other, axis] = value


@inlined
def _accumulate_points(
    points: np.ndarray, n_axes: int, labels: np.ndarray, weights: np.ndarray, accumulators: Any
) -> None:
    totals, origins, products, sums, differences = accumulators
    for i in range(len(labels)):
        label, weight = np.uint64(labels[i]), weights[i]
        if totals[label] == 0 and weight > 0:
            # With one of its points as the origin, a constant class has exactly zero variance.
            for axis in range(n_axes):
                origins[label, axis] = points[axis, i]
        totals[label] += weight
        for axis in range(n_axes):
            differences[axis] = points[axis, i] - origins[label, axis]
            weighted = weight * differences[axis]
            sums[label, axis] += weighted
            for other in range(axis + 1):
                products[label, axis, other] += weighted * differences[other]
